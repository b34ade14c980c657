#include "nodes/numeric/kernels.hpp"
#include "tests/support/certificate.hpp"
#include "tests/support/planted.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

const std::string kLearn = R"(
    "x": {"type": "load_vectors", "path": "x.npy"},
    "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model", "lambda": 0.5, "batch": 100},
    "model": {"type": "subspace_update", "input": "codes", "atoms": 32})";

/// Repeats a test with the node "codes" on each device.
struct OnEachDevice : Workspace {
  const std::string device = GENERATE(from_range(devices()));

  OnEachDevice() { standing_overrides = {"codes.device=" + device}; }
};

TEST_CASE_METHOD(OnEachDevice, "learning: planted subspaces are recovered") {
  const size_t size = GENERATE(1, 2, 3);
  CAPTURE(size);
  const Matrix planted = orthonormal_groups(12 * size, 40, size, 1);
  put("x.npy", planted_samples(planted, size, 20000));
  const Output out = run(
      kLearn, {fmt::format("model.group_size={}", size), fmt::format("model.atoms={}", 16 * size)});
  CHECK(worst_recovery(planted, out.dictionary("model"), size) > 0.97);
  CHECK(worst_recovery(planted, orthonormal_groups(16 * size, 40, size, 2), size) < 0.3);
  CHECK(out.summary("codes")["unconverged"] == 0);
}

struct Planted : OnEachDevice {
  Planted() { put("x.npy", samples); }

  const Matrix planted = orthonormal_groups(24, 40, 2, 1);
  const Matrix samples = planted_samples(planted, 2, 6000);
};

TEST_CASE_METHOD(Planted, "learning: the data's scale changes nothing") {
  const Matrix expected = run(kLearn).dictionary("model");
  const float unit = GENERATE(0x1p-70F, 0x1p70F);
  put("x.npy", scaled(samples, unit));
  const Output out = run(kLearn, {fmt::format("codes.lambda={}", 0.5 * unit)});
  CHECK(largest_difference(out.dictionary("model"), expected) < 1e-5);
}

TEST_CASE_METHOD(Planted, "learning: a blank opening of any length does no harm") {
  const auto after_blanks = [&](size_t blanks) {
    Matrix padded = zeros(blanks + 6000, 40);
    std::ranges::copy(samples, &padded(blanks, 0));
    put("x.npy", padded);
    return run(kLearn).dictionary("model");
  };
  CHECK(worst_recovery(planted, after_blanks(GENERATE(5000, 200000)), 2) > 0.97);
  put("x.npy", zeros(10, 40));
  check_mentions(failure<DataError>(kLearn), {"every vector is zero"});
}

TEST_CASE_METHOD(Planted, "learning: E1 keeps atoms at length 1 and lowers the energy") {
  put("noise.npy", random_matrix(32, 40, 9));
  const Output out = run(kLearn, {"codes.energy=E1", "x.repeat=5", "model.forget=300",
                                  "model.init=" + (*this / "noise.npy").string()});
  CHECK(largest_difference(unit_rows(out.dictionary("model")), out.dictionary("model")) < 1e-5);
  const std::string lines = read_file(out.folder / "metrics.jsonl");
  const double first = parse_json(lines.substr(0, lines.find('\n')))["energy"];
  CHECK(out.summary("codes")["last_batch"]["energy"] < 0.7 * first);
  CHECK(out.summary("codes")["unconverged"] == 0);
}

TEST_CASE_METHOD(Planted,
                 "learning: init continues without a setback, and idle groups are reseeded") {
  const Matrix held_out = rows_of(samples, 5000, 6000);
  put("start.npy", planted);
  const std::vector<std::string> from_file{"model.atoms=24",
                                           "model.init=" + (*this / "start.npy").string()};
  auto briefly = from_file;
  briefly.insert(briefly.end(), {"x.count=20", "codes.batch=10"});
  CHECK(held_out_energy(run(kLearn, briefly).dictionary("model"), held_out, 0.5) <
        1.002 * held_out_energy(planted, held_out, 0.5));

  // The last pair points where these samples never go.
  Matrix start = orthonormal_groups(24, 40, 2, 5);
  Matrix flat = samples;
  for (size_t j = 38; j < 40; ++j) {
    for (size_t i = 0; i < flat.shape(0); ++i) flat(i, j) = 0;
    for (size_t i = 0; i < 22; ++i) start(i, j) = 0;
    for (size_t k = 0; k < 40; ++k) start(j - 16, k) = k == j ? 1 : 0;
  }
  put("start.npy", start);
  put("x.npy", flat);
  const Output out = run(kLearn, from_file);
  CHECK(out.summary("model")["reseeded"] == 1);
  CHECK(std::abs(out.dictionary("model")(22, 38)) < 0.5);
}

TEST_CASE_METHOD(Planted,
                 "learning: a model describes itself, and lends its settings when loaded") {
  const Output out = run(kLearn, {"x.count=250", "model.replay=0"});
  const Json model = out.json("model/model.json");
  CHECK(model["format_version"] == 1);
  CHECK(model["samples_seen"] == 250);
  CHECK(model["preprocessing"][0]["type"] == "load_vectors");
  const std::string use = R"(
      "x": {"type": "load_vectors", "path": "x.npy", "count": 50},
      "model": {"type": "load_dictionary", "path": "out1/model"},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model"},
      "kept": {"type": "save", "input": "codes"})";
  CHECK(certify({out.dictionary("model"), 2}, rows_of(samples, 0, 50), run(use).saved("kept"),
                {.lambda = 0.5})
            .worst_gap <= 1e-3);

  std::string continued = kLearn;
  continued.erase(continued.find(R"("lambda": 0.5,)"), 14);
  const Json later = run(continued, {"x.count=50", "model.init=" + (out.folder / "model").string()})
                         .json("model/model.json");
  CHECK(later["coder"]["parameters"]["lambda"] == 0.5);
  CHECK(later["samples_seen"] == 300);

  Json newer = model;
  newer["format_version"] = 2;
  put("out1/model/model.json", json_text(newer));
  check_mentions(failure<DataError>(use), {"model.json", "format 2"});
}

TEST_CASE_METHOD(Planted,
                 "learning: a device repeats and resumes exactly, and agrees with the CPU") {
  standing_overrides.emplace_back("model.replay=3000");
  const std::string nodes =
      kLearn + GENERATE("", R"(, "kept": {"type": "save", "input": "codes"})");
  const Output out = run(nodes, {"codes.lag=2"}, {.out = {}, .threads = 1});
  CHECK(run(nodes, {"codes.lag=2"}, {.out = {}, .threads = 4}).results() == out.results());
  int stops = 0;
  CHECK(run_in_pieces(nodes, {"codes.lag=2"}, stops).results() == out.results());
  const Output cpu = run(nodes, {"codes.lag=2", "codes.device=cpu"});
  CHECK(held_out_energy(out.dictionary("model"), samples, 0.5) ==
        Approx(held_out_energy(cpu.dictionary("model"), samples, 0.5)).epsilon(0.005));
}

TEST_CASE_METHOD(Planted, "learning: a GPU that is missing or too small is a clear error") {
  check_mentions(failure<ConfigError>(kLearn, {"codes.device=cuda", "model.atoms=32768"}),
                 {devices().size() > 1 ? "at most 8192 groups" : R"("device" is "cuda", but)"});
}

TEST_CASE_METHOD(Planted, "learning: settings that cannot work are refused") {
  check_mentions(failure<DataError>(kLearn, {"codes.lambda=1000"}),
                 {"\"model\"", "lambda 1000 is too large"});
  check_mentions(failure<DataError>(kLearn, {"codes.lambda=1000", "x.count=7"}), {"first 7"});
  check_mentions(failure<ConfigError>(kLearn, {"model.group_size=3"}), {"32 atoms", "groups of 3"});
  check_mentions(failure<ConfigError>(kLearn, {"codes.tolerance=1e-9"}), {"float32"});
}

TEST_CASE_METHOD(OnEachDevice,
                 "learning: the reference images give the reference's held-out energy") {
  const auto data = public_data("");
  if (!data) return;
  const Output out = run(R"(
      "images": {"type": "load_frames", "path": "set below", "repeat": 80},
      "white": {"type": "whiten", "input": "images", "edges": "wrap"},
      "patches": {"type": "sample_patches", "input": "white", "per_frame": 128},
      "mixed": {"type": "shuffle", "input": "patches"},
      "x": {"type": "normalize", "input": "mixed"},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model"},
      "model": {"type": "subspace_update", "input": "codes"})",
                         {"images.path=" + (*data / "data/olshausen").string()});
  CHECK(out.summary("model")["items"] == 102400);
  CHECK(held_out_energy(out.dictionary("model"),
                        read_matrix(*data / "reference/patches_held_out.npy"), 1) <= 64.3);
}

}  // namespace
}  // namespace sparseflow::test
