#include <numeric>

#include "nodes/llc/kmeans.hpp"
#include "nodes/llc/local_coder.hpp"
#include "nodes/numeric/kernels.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

using Vector = std::vector<long double>;
using Indices = std::vector<size_t>;

long double distance(const Matrix& words, size_t j, std::span<const float> x) {
  long double sum = 0;
  for (size_t d = 0; d < x.size(); ++d)
    sum += std::pow(static_cast<long double>(words(j, d)) - x[d], 2);
  return std::sqrt(sum);
}

/// Solves (C + diag(penalties) + ridge trace(C) I) c = 1 by elimination, and scales c to sum 1.
Vector plain_fit(const Matrix& words, const Indices& chosen, std::span<const float> x,
                 const Vector& penalties, double ridge) {
  const size_t n = chosen.size();
  if (n <= 1) return Vector(n, 1);
  std::vector<Vector> system(n, Vector(n + 1, 1));
  long double trace = 0;
  for (size_t k = 0; k < n * n; ++k) {
    long double& entry = system[k / n][k % n] = 0;
    for (size_t d = 0; d < x.size(); ++d) {
      const long double at = x[d];
      entry += (words(chosen[k / n], d) - at) * (words(chosen[k % n], d) - at);
    }
    if (k / n == k % n) trace += entry;
  }
  for (size_t i = 0; i < n; ++i)
    system[i][i] += ridge * trace + (penalties.empty() ? 0 : penalties[i]);
  for (size_t k = 0; k < n * n; ++k) {
    if (k / n == k % n) continue;
    const long double factor = system[k % n][k / n] / system[k / n][k / n];
    for (size_t j = 0; j <= n; ++j) system[k % n][j] -= factor * system[k / n][j];
  }
  Vector code(n);
  for (size_t i = 0; i < n; ++i) code[i] = system[i][n] / system[i][i];
  const long double sum = std::reduce(code.begin(), code.end());
  for (long double& value : code) value /= sum;
  return code;
}

/// Both solves of the paper's algorithm 4.1. Nothing if rounding could change the support.
std::optional<Matrix> plain_code(const Matrix& words, std::span<const float> x, double sigma,
                                 double lambda) {
  Indices all(words.shape(0));
  std::iota(all.begin(), all.end(), 0);
  Vector penalties;
  for (const size_t j : all) penalties.push_back(distance(words, j, x));
  const long double farthest = std::ranges::max(penalties);
  for (long double& value : penalties) value = lambda * std::exp((value - farthest) / sigma);
  const Vector local = plain_fit(words, all, x, penalties, 0);
  Indices support;
  for (const size_t j : all) {
    if (std::abs(std::abs(local[j]) - 0.01) < 3e-5) return std::nullopt;
    if (std::abs(local[j]) > 0.01) support.push_back(j);
  }
  const Vector refit = plain_fit(words, support, x, {}, lambda);
  Matrix code = zeros(1, all.size());
  for (size_t k = 0; k < support.size(); ++k) code(0, support[k]) = static_cast<float>(refit[k]);
  return code;
}

TEST_CASE("llc: the fast solves agree with the plain ones") {
  const size_t dimension = GENERATE(12, 80);
  const double sigma = GENERATE(1.0, 0.1, 30.0);
  const double lambda = GENERATE(1e-4, 1e-2);
  const float offset = GENERATE(0.0F, 50.0F);
  CAPTURE(dimension, sigma, lambda, offset);
  Matrix words = scaled(unit_rows(random_matrix(48, dimension, 1)), 0.8F, offset);
  Matrix samples = scaled(unit_rows(random_matrix(12, dimension, 2)), 1, offset);
  std::ranges::copy(row(words, 0), row(words, 1).begin());
  std::ranges::copy(row(words, 5), row(samples, 0).begin());
  const Matrix codes =
      llc::LocalCoder(share(Dictionary{words}), sigma, lambda).code(samples).dense(48);
  size_t compared = 0;
  for (size_t i = 0; i < 12; ++i) {
    const auto expected = plain_code(words, row(samples, i), sigma, lambda);
    if (!expected) continue;
    ++compared;
    CHECK(largest_difference(rows_of(codes, i, i + 1), *expected) < 2e-5);
  }
  CHECK(compared >= 7);
}

TEST_CASE("llc: neighbour codes are right, also in clusters far from the origin and each other") {
  const float apart = GENERATE(0.0F, 3000.0F);
  const size_t neighbors = GENERATE(1, 5, 7, 13, 20);
  const size_t dimension = GENERATE(10, 21);
  Matrix words = random_matrix(100, dimension, 1);
  Matrix samples = random_matrix(30, dimension, 2);
  for (size_t i = 0; i < 100; ++i) words(i, 0) += apart * static_cast<float>(1 + i % 2);
  for (size_t i = 0; i < 30; ++i) samples(i, 0) += apart * static_cast<float>(1 + i % 2);
  Matrix expected = zeros(30, 100);
  for (size_t i = 0; i < 30; ++i) {
    Indices nearest(100);
    std::iota(nearest.begin(), nearest.end(), 0);
    std::ranges::sort(nearest, {}, [&](size_t j) { return distance(words, j, row(samples, i)); });
    nearest.resize(neighbors);
    const Vector code = plain_fit(words, nearest, row(samples, i), {}, 1e-4);
    for (size_t k = 0; k < neighbors; ++k) expected(i, nearest[k]) = static_cast<float>(code[k]);
  }
  for_each_simd_level([&] {
    const SparseRows codes =
        llc::neighbor_codes(words, llc::NeighborSearch(words), samples, neighbors, 1e-4);
    CHECK(largest_difference(codes.dense(100), expected) < 1e-5);
  });
}

TEST_CASE("llc: the search is exact among near ties, at any size and scale") {
  const size_t dimension = GENERATE(1, 7, 129);
  const float unit = GENERATE(1e-12F, 1.0F, 1e12F);
  // Each word has several twins, far closer to it than 16 bits can tell.
  Matrix words = scaled(random_matrix(70, dimension, 1), 1e-5F * unit);
  const Matrix centres = scaled(random_matrix(9, dimension, 2), unit);
  for (size_t j = 0; j < 70; ++j) add_scaled(1, row(centres, j % 9), row(words, j));
  const Matrix samples = scaled(random_matrix(37, dimension, 3), unit);
  for_each_simd_level([&] {
    const auto found = llc::NeighborSearch(words).nearest(samples, 3);
    for (size_t i = 0; i < 37; ++i) {
      Vector all;
      for (size_t j = 0; j < 70; ++j) all.push_back(distance(words, j, row(samples, i)));
      const long double worst = std::max({all[found(i, 0)], all[found(i, 1)], all[found(i, 2)]});
      std::ranges::sort(all);
      CHECK(worst == all[2]);
    }
  });
}

TEST_CASE("llc: equal words share a sample's code equally, also when it is one of them") {
  const Matrix words{{5, 5}, {9, 0}, {5, 5}, {0, 9}};
  const Matrix samples{{5, 5}, {5, 6}};
  const Matrix codes =
      llc::neighbor_codes(words, llc::NeighborSearch(words), samples, 2, 1e-4).dense(4);
  CHECK(largest_difference(codes, Matrix{{0.5, 0, 0.5, 0}, {0.5, 0, 0.5, 0}}) < 1e-6);
}

TEST_CASE("llc: k-means ends as low as plain k-means++ and Lloyd's iterations") {
  const Matrix samples = unit_rows(random_matrix(600, 4, 1));
  const auto nearest = [&](const Matrix& centres, size_t count, size_t i) {
    std::pair<double, size_t> best{INFINITY, 0};
    for (size_t j = 0; j < count; ++j) {
      best = std::min(best, {llc::squared_distance(row(centres, j), row(samples, i)), j});
    }
    return best;
  };
  double fast = 0;
  double plain = 0;
  for (std::uint64_t seed = 0; seed < 5; ++seed) {
    Random random(seed);
    Matrix centres = rows_of(samples, seed, seed + 60);
    for (size_t k = 1; k < 60; ++k) {
      double total = 0;
      for (size_t i = 0; i < 600; ++i) {
        const double weight = nearest(centres, k, i).first;
        total += weight;
        if (random.uniform() * total < weight)
          std::ranges::copy(row(samples, i), row(centres, k).begin());
      }
    }
    for (int iteration = 0; iteration < 20; ++iteration) {
      const Matrix before = centres;
      std::vector<float> counts(60);
      for (size_t i = 0; i < 600; ++i) {
        const size_t k = nearest(before, 60, i).second;
        scale(1 - 1 / ++counts[k], row(centres, k));
        add_scaled(1 / counts[k], row(samples, i), row(centres, k));
      }
    }
    const Matrix found = llc::kmeans(samples, 60, 1, Random(seed));
    for (size_t i = 0; i < 600; ++i) {
      fast += nearest(found, 60, i).first;
      plain += nearest(centres, 60, i).first;
    }
  }
  CHECK(fast == Approx(plain).epsilon(0.03));
}

TEST_CASE("llc: k-means finds separate clusters, and copes with too few distinct samples") {
  const Matrix centres = scaled(random_matrix(20, 6, 1), 100);
  Matrix samples = random_matrix(1000, 6, 2);
  for (size_t i = 0; i < 1000; ++i) add_scaled(1, row(centres, i % 20), row(samples, i));
  const Matrix found = llc::kmeans(samples, 20, 1, Random(1));
  for (size_t k = 0; k < 20; ++k) {
    long double nearest = INFINITY;
    for (size_t j = 0; j < 20; ++j)
      nearest = std::min(nearest, distance(found, j, row(centres, k)));
    CHECK(nearest < 0.8);
  }
  const Matrix spare = llc::kmeans(zeros(50, 6), 4, 2, Random(1));
  CHECK(squared_length(row(spare, 0)) == 0);
  CHECK(squared_length(row(spare, 3)) == Approx(4));
}

const std::string kLearn = R"(
    "x": {"type": "load_vectors", "path": "x.npy"},
    "codes": {"type": "llc_infer", "input": "x", "dictionary": "model"},
    "model": {"type": "llc_update", "input": "codes"})";

std::vector<std::string> one_at_a_time(const fs::path& start, double sigma, double lambda,
                                       bool project) {
  return {"codes.batch=1",
          "codes.lag=0",
          "model.replay=0",
          "model.init=" + start.string(),
          fmt::format("codes.sigma={}", sigma),
          fmt::format("codes.lambda={}", lambda),
          fmt::format("model.project={}", project)};
}

TEST_CASE_METHOD(Workspace, "llc: one sample at a time is the paper's algorithm") {
  const bool project = GENERATE(false, true);
  Matrix words = scaled(unit_rows(random_matrix(30, 16, 1)), 0.9F);
  put("start.npy", words);
  const Matrix offered = unit_rows(random_matrix(60, 16, 2));
  Matrix used = offered;
  size_t count = 0;
  for (size_t i = 0; i < 60; ++i) {
    const auto code = plain_code(words, row(offered, i), 1, 0.01);
    if (!code) continue;
    std::ranges::copy(row(offered, i), row(used, count++).begin());
    Matrix residual = rows_of(offered, i, i + 1);
    for (size_t j = 0; j < 30; ++j) add_scaled(-(*code)(0, j), row(words, j), row(residual, 0));
    const auto rate = static_cast<float>(2 / std::sqrt(count * squared_length(row(*code, 0))));
    for (size_t j = 0; j < 30; ++j) {
      const float square = add_scaled(rate * (*code)(0, j), row(residual, 0), row(words, j));
      if (project && square > 1) scale(1 / std::sqrt(square), row(words, j));
    }
  }
  put("x.npy", rows_of(used, 0, count));
  const Output out = run(kLearn, one_at_a_time(*this / "start.npy", 1, 0.01, project));
  CHECK(largest_difference(out.dictionary("model"), words) < 1e-4);
}

TEST_CASE_METHOD(Workspace, "llc: one sample at a time gives Octave's result") {
  const auto folder = public_data("reference");
  if (!folder) return;
  const bool a = GENERATE(true, false);
  auto settings = one_at_a_time(*folder / "llc_start.npy", a ? 1 : 0.1, a ? 1e-4 : 0.01, false);
  settings.push_back("x.path=" +
                     (*folder / (a ? "llc_a_samples.npy" : "llc_b_samples.npy")).string());
  CHECK(largest_difference(run(kLearn, settings).dictionary("model"),
                           read_matrix(*folder / (a ? "llc_a_result.npy" : "llc_b_result.npy"))) <
        1e-4);
}

TEST_CASE_METHOD(Workspace, "llc: learning beats k-means on photos, at any scale and place") {
  const Matrix patches = run(R"(
      "photos": {"type": "load_frames", "path": ")" SPARSEFLOW_SOURCE_DIR
                             R"(/examples/data/photos"},
      "white": {"type": "whiten", "input": "photos"},
      "patches": {"type": "sample_patches", "input": "white", "size": 8, "per_frame": 2000},
      "mixed": {"type": "shuffle", "input": "patches"},
      "unit": {"type": "normalize", "input": "mixed", "mode": "unit"},
      "kept": {"type": "save", "input": "unit"})")
                             .saved("kept");
  const float unit = GENERATE(1.0F, 255.0F, 512.0F);
  const float offset = unit == 255 ? 0 : GENERATE(0.0F, 200.0F);
  const Matrix training = scaled(rows_of(patches, 0, 10000), unit, offset);
  put("x.npy", training);
  put("test.npy", scaled(rows_of(patches, 10000, 12000), unit, offset));
  put("kmeans.npy", llc::kmeans(training, 128, 1, Random(1)));
  const Output out = run(kLearn + R"(,
      "test": {"type": "load_vectors", "path": "test.npy"},
      "kmeans": {"type": "load_dictionary", "path": "kmeans.npy"},
      "before": {"type": "llc_encode", "input": "test", "dictionary": "kmeans"},
      "after": {"type": "llc_encode", "input": "test", "dictionary": "model"})",
                         {"model.atoms=128"});
  CHECK(out.summary("after")["error"] < 0.9 * out.summary("before")["error"].get<double>());
  CHECK(out.json("model/model.json")["scale"].get<double>() ==
        Approx(unit).epsilon(offset > 0 ? 1e-3 : 1e-5));
  const Output more = run(
      kLearn, {"model.atoms=128", "x.count=300", "model.init=" + (out.folder / "model").string()});
  CHECK(largest_difference(more.dictionary("model"), out.dictionary("model")) < 0.1 * unit);
}

TEST_CASE_METHOD(Workspace, "llc: samples ends the optimisation, and 0 leaves k-means alone") {
  const Matrix x = unit_rows(random_matrix(700, 8, 1));
  put("x.npy", x);
  const Output alone = run(kLearn, {"model.atoms=20", "model.samples=0", "model.init_samples=700"});
  CHECK(same(alone.dictionary("model"), llc::kmeans(x, 20, 1, Random(1).fork("model"))));
  CHECK(run(kLearn, {"model.atoms=20", "model.samples=300"})
            .summary("model")
            .contains("neighbor_error"));
  standing_overrides = {"model.replay=0", "model.init=" + (alone.folder / "model").string()};
  const Output part = run(kLearn, {"model.samples=300"});
  CHECK(part.json("model/model.json")["samples_seen"] == 300);
  CHECK(largest_difference(part.dictionary("model"),
                           run(kLearn, {"x.count=300"}).dictionary("model")) < 1e-5);
}

TEST_CASE_METHOD(Workspace, "llc: settings that cannot work are refused") {
  put("x.npy", zeros(300, 8));
  check_mentions(failure<DataError>(kLearn, {"model.atoms=20"}), {"every vector is zero"});
  put("x.npy", unit_rows(random_matrix(300, 8, 1)));
  check_mentions(failure<DataError>(kLearn), {"1024 atoms", "has 300"});
  check_mentions(
      failure<DataError>(kLearn, {"model.atoms=200", "codes.sigma=100", "codes.lambda=500"}),
      {"nothing is learned", "sigma 100 and lambda 500"});
  check_mentions(
      failure<ConfigError>(
          kLearn + R"(, "e": {"type": "llc_encode", "input": "x", "dictionary": "model"})",
          {"model.atoms=3"}),
      {"\"neighbors\" is 5", "only 3 atoms"});
}

}  // namespace
}  // namespace sparseflow::test
