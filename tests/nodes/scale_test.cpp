// Defaults must suit data in any units, with wild values, and with any level of noise.

#include "nodes/frames/noise_level.hpp"
#include "nodes/llc/kmeans.hpp"
#include "nodes/llc/learner.hpp"
#include "nodes/llc/neighbors.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/subspace/lambda.hpp"
#include "tests/support/certificate.hpp"
#include "tests/support/planted.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

const std::string kCodebook = R"("x": {"type": "load_vectors", "path": "x.npy"},
    "codes": {"type": "llc_infer", "input": "x", "dictionary": "model"},
    "model": {"type": "llc_update", "input": "codes", "atoms": 32})";
const std::string kSubspaces = R"("x": {"type": "load_vectors", "path": "x.npy"},
    "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model"},
    "model": {"type": "subspace_update", "input": "codes", "atoms": 32, "replay": 0})";

double lambda_of(const Matrix& rows) {
  Vectors vectors(rows.shape(0), rows.shape(1));
  vectors.values = rows;
  return subspace::lambda_for(vectors).value_or(NAN);
}

Matrix clusters(const Matrix& centres, size_t count, std::uint64_t seed) {
  Matrix samples = random_matrix(count, centres.shape(1), seed);
  for (size_t i = 0; i < count; ++i)
    add_scaled(1, row(centres, i % centres.shape(0)), row(samples, i));
  return samples;
}

TEST_CASE("lambda: hand-worked values") {
  // The vectors' variances are 4 and 28, and blank ones do not count.
  CHECK(lambda_of(Matrix{{8, 10, 12}, {0, 0, 0}, {0, 2, 10}}) == Approx(4));
  CHECK(lambda_of(Matrix{{-1.01F, 0, 1.01F}}) == 1);
  CHECK(lambda_of(Matrix{{3, 3}, {-3, -3}}) == Approx(3));
  CHECK(lambda_of(Matrix{{30000, 30001, 30000, 30001}}) == Approx(60).epsilon(1e-4));
  CHECK(std::isnan(lambda_of(zeros(3, 3))));
}

TEST_CASE_METHOD(Workspace, "lambda: left out, it follows the units, and the model records it") {
  const Matrix rows = scaled(planted_samples(orthonormal_groups(24, 40, 2, 1), 2, 3000), 1, 2);
  const std::string nodes = kSubspaces + R"(,
      "later": {"type": "subspace_infer", "input": "x", "dictionary": "model"},
      "kept": {"type": "save", "input": "later"})";
  put("x.npy", rows);
  const Output small = run(nodes);
  put("x.npy", scaled(rows, 256));
  const Output large = run(nodes);
  const double lambda = large.json("model/model.json")["coder"]["parameters"]["lambda"];
  CHECK(lambda == Approx(256 * lambda_of(rows)));
  CHECK(large.summary("codes")["unconverged"] == 0);
  CHECK(largest_difference(large.dictionary("model"), small.dictionary("model")) < 1e-5);
  const Dictionary learned{large.dictionary("model"), 2};
  const auto gap = [&](const Matrix& codes) {
    return certify(learned, scaled(rows, 256), codes, {.lambda = lambda}).worst_gap;
  };
  CHECK(gap(large.saved("kept")) <= 1e-3);
  CHECK(large.summary("codes")["worst_gap"] > 1e-2);

  Pipeline encode(read_config(large.folder / "model/encode.json", registry));
  sparseflow::run(encode, {.out = *this / "encoded"});
  CHECK(gap(Output{*this / "encoded"}.saved("encoded")) <= 1e-3);

  put("bare.npy", learned.atoms);
  const std::string bare = R"("x": {"type": "load_vectors", "path": "x.npy"},
      "atoms": {"type": "load_dictionary", "path": "bare.npy", "group_size": 2},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "atoms"},
      "kept": {"type": "save", "input": "codes"})";
  int stops = 0;
  CHECK(gap(run_in_pieces(bare, {}, stops).saved("kept")) <= 1e-3);
}

TEST_CASE("k-means: each of as many separate clusters as centres gets one") {
  const std::uint64_t seed = GENERATE(range(0, 8));
  const Matrix centres = scaled(random_matrix(60, 16, seed), 5);
  const Matrix found = llc::kmeans(clusters(centres, 2400, 100), 60, 1, Random(seed));
  const auto nearest = llc::NeighborSearch(found).nearest(centres, 1);
  for (size_t k = 0; k < 60; ++k)
    CHECK(llc::squared_distance(row(centres, k), row(found, nearest(k, 0))) < 2);
}

TEST_CASE_METHOD(Workspace,
                 "llc: on clusters it is no worse than k-means, and says how good it is") {
  const Matrix centres = scaled(random_matrix(10, 8, 1), 10);
  put("x.npy", clusters(centres, 8000, 2));
  const auto error = [&](const Output& out) {
    return llc::neighbor_error(out.dictionary("model"), clusters(centres, 3000, 3));
  };
  const Output out = run(kCodebook);
  const double of_kmeans = error(run(kCodebook, {"model.samples=0"}));
  CHECK(error(out) <= 1.02 * of_kmeans);
  CHECK(out.summary("model")["neighbor_error"] == Approx(error(out)).epsilon(0.05));
  CHECK(out.summary("model")["start_neighbor_error"] == Approx(of_kmeans).epsilon(0.05));
}

TEST_CASE_METHOD(Workspace, "wild values: one spoils neither learner") {
  const Matrix clean = unit_rows(planted_samples(orthonormal_groups(24, 40, 2, 1), 2, 20000));
  const Matrix held_out = rows_of(clean, 0, 1000);
  const auto scores = [&](const Matrix& rows) {
    put("x.npy", rows);
    return std::pair(llc::neighbor_error(run(kCodebook).dictionary("model"), held_out),
                     held_out_energy(run(kSubspaces).dictionary("model"), held_out, 0.15));
  };
  Matrix wild = clean;
  wild(GENERATE(5, 15000), 3) = -9999;
  const auto right = scores(clean);
  const auto got = scores(wild);
  CHECK(got.first < 1.15 * right.first);
  CHECK(got.second < 1.03 * right.second);
}

struct Denoising : Workspace {
  /// Part of a sample photo, with white as 1.
  Matrix photo(size_t rows, size_t cols) {
    const Matrix flat =
        run(fmt::format(
                R"("in": {{"type": "load_frames", "path": "{}/examples/data/photos/camera.jpg"}},
        "small": {{"type": "resize", "input": "in", "width": {}, "height": {}}},
        "kept": {{"type": "save", "input": "small"}})",
                SPARSEFLOW_SOURCE_DIR, cols, rows))
            .saved("kept");
    Matrix picture = uninitialized(rows, cols);
    std::copy_n(flat.data(), flat.size(), picture.data());
    return picture;
  }

  static Matrix noisy(const Matrix& clean, float sigma) {
    Matrix sum = scaled(random_matrix(clean.shape(0), clean.shape(1), 5), sigma);
    add_scaled(1, {clean.data(), clean.size()}, {sum.data(), sum.size()});
    return sum;
  }

  Output denoise(const std::string& path, std::vector<std::string> overrides = {}) {
    overrides.insert(overrides.end(),
                     {"images.path=" + (*this / path).string(), "subspaces.atoms=64",
                      "patches.per_frame=10000", "subspaces.replay=0"});
    Pipeline pipeline(
        read_config(SPARSEFLOW_SOURCE_DIR "/configs/denoise.json", registry, overrides));
    const fs::path out = *this / fmt::format("denoised{}", ++runs);
    sparseflow::run(pipeline, {.out = out});
    return {out};
  }

  Matrix png(const Output& out) {
    return run(R"("in": {"type": "load_frames", "path": "."}, "kept": {"type": "save", "input": "in"})",
               {"in.path=" + (out.folder / "picture/000000.png").string()})
        .saved("kept");
  }

  static double psnr(const Matrix& got, const Matrix& clean, float white = 1) {
    REQUIRE(got.size() == clean.size());
    double sum = 0;
    for (size_t i = 0; i < got.size(); ++i)
      sum += std::pow(got.data()[i] / white - clean.data()[i], 2);
    return -10 * std::log10(sum / got.size());
  }

  int runs = 0;
};

TEST_CASE("noise: its level is found on a ramp, in colour, and beside a clipped part") {
  Frame frame = Frame::blank(120, 150, GENERATE(1, 3));
  const float sigma = GENERATE(0.01F, 0.1F);
  Random random(1);
  for (size_t i = 0; i < frame.pixels.size(); ++i) {
    const double ramp = 20.0 * static_cast<double>(i) / static_cast<double>(frame.pixels.size());
    frame.values()[i] = static_cast<float>(sigma * std::min(12.0, ramp + random.normal()));
  }
  CHECK(noise_level(frame).deviation == Approx(sigma).epsilon(0.08));
}

TEST_CASE_METHOD(Denoising, "denoise: it does as well as when told the noise, in any units") {
  const Matrix clean = photo(96, 96);
  const float sigma = GENERATE(0.02F, 0.15F);
  const float white = GENERATE(1.0F, 255.0F);
  put("x.npy", scaled(noisy(clean, sigma), white));
  const Output out = denoise("x.npy");
  const Output told = denoise("x.npy", {fmt::format("codes.lambda={}", 3.5 * sigma * white)});
  const double reached = psnr(out.saved("denoised"), clean, white);
  CHECK(out.summary("noise")["noise"] == Approx(sigma * white).epsilon(0.15));
  CHECK(reached > psnr(told.saved("denoised"), clean, white) - 0.3);
  CHECK(reached > psnr(noisy(clean, sigma), clean) + 1);
  CHECK(psnr(png(out), clean) > reached - 0.2);
}

TEST_CASE_METHOD(Denoising, "denoise: 12 bits in 16 give a PNG of the right brightness") {
  const Matrix clean = photo(96, 96);
  std::vector<std::uint16_t> counts;
  for (const float value : noisy(clean, 0.03F))
    counts.push_back(std::lround(4095 * std::clamp(value, 0.0F, 1.0F)));
  put("x.npy", npy_file("<u2", false, "96, 96", bytes_of(counts.data(), counts.size())));
  CHECK(psnr(png(denoise("x.npy")), clean) > 31);
}

TEST_CASE_METHOD(Denoising, "denoise: tiny units, a hot pixel and noise that all colours share") {
  const Matrix clean = photo(96, 96);
  Matrix values = noisy(clean, 0.1F);
  put("x.npy", values);
  const double grey = psnr(denoise("x.npy").saved("denoised"), clean);
  const Matrix color = denoise("x.npy", {"images.color=true"}).saved("denoised");
  Matrix red = clean;
  for (size_t i = 0; i < red.size(); ++i) red.data()[i] = color.data()[3 * i];
  CHECK(psnr(red, clean) > grey - 0.5);

  put("x.npy", scaled(values, 1e-6F));
  CHECK(psnr(png(denoise("x.npy")), clean) > 18);
  values(40, 40) = 400;
  put("x.npy", scaled(values, 255));
  CHECK(psnr(png(denoise("x.npy")), clean) > 20);
}

TEST_CASE_METHOD(Denoising, "denoise: a folder may mix sizes and levels of noise") {
  const std::array clean{photo(80, 96), photo(80, 96), photo(96, 70)};
  const std::array sigmas{0.15F, 0.04F, 0.08F};
  for (size_t i = 0; i < 3; ++i) put(fmt::format("in/{}.npy", i), noisy(clean[i], sigmas[i]));
  const Output out = denoise("in");
  for (size_t i = 0; i < 3; ++i) {
    const Matrix got = read_matrix(out.folder / fmt::format("denoised/00000{}.npy", i));
    CHECK(got.shape() == clean[i].shape());
    CHECK(psnr(got, clean[i]) > psnr(noisy(clean[i], sigmas[i]), clean[i]) + 1);
    CHECK(fs::exists(out.folder / fmt::format("picture/00000{}.png", i)));
  }
  CHECK(!fs::exists(out.folder / "denoised/data.npy"));

  const std::string copy =
      R"("in": {"type": "load_frames", "path": "in", "repeat": 3}, "kept": {"type": "save", "input": "in"})";
  int stops = 0;
  CHECK(run_in_pieces(copy, {}, stops).results() == run(copy).results());
}

}  // namespace
}  // namespace sparseflow::test
