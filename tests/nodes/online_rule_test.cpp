#include "nodes/numeric/kernels.hpp"
#include "nodes/subspace/cuda/backend.hpp"
#include "tests/support/certificate.hpp"
#include "tests/support/planted.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

TEST_CASE("polar: a hand-worked matrix, and one without full rank") {
  Matrix out = zeros(2, 2);
  REQUIRE(subspace::orthonormalize(Matrix{{1, 2}, {0, 1}}, out));
  CHECK(largest_difference(out, scaled(Matrix{{1, 1}, {-1, 1}}, std::sqrt(0.5F))) < 1e-6);
  CHECK(!subspace::orthonormalize(Matrix{{1, 2}, {2, 4}}, out));
}

Codes codes_of(const Matrix& samples, const Dictionary& dictionary,
               const std::string& device = "cpu") {
  Vectors vectors(samples.shape(0), samples.shape(1));
  vectors.values = samples;
  auto solution = solve(device, dictionary, samples, {.lambda = 0.5});
  Codes batch;
  batch.samples = share(vectors);
  batch.dictionary = share(dictionary);
  batch.coefficients = solution.coefficients;
  batch.on_device = solution.on_device;
  return batch;
}

Matrix after_one_step(const Codes& batch, double weight) {
  const Dictionary& start = *batch.dictionary;
  const auto rule =
      subspace::cpu_online_rule(start.atoms.shape(0), start.atoms.shape(1), start.group_size);
  rule->start(start, false);
  std::vector<float> sums(rule->summary_size());
  rule->summarize(batch, 0.5, sums);
  rule->update(batch, sums, {0.5, batch.samples->size(), weight, 1});
  return rule->snapshot()->atoms;
}

TEST_CASE("online rule: a hand-worked step") {
  // With λ = 0.5, the sample (3, 4) has the code 2.5 and the residual (0.5, 4). The gradient's part
  // off the atom is (0, 10), and the curvature is 2.5² + 0.5 λ² = 6.375.
  const Matrix moved = after_one_step(codes_of(Matrix{{3, 4}}, {Matrix{{1, 0}}, 1}), 0.3);
  CHECK(largest_difference(moved, unit_rows(Matrix{{1, 3 / 6.375F}})) < 1e-5);
}

TEST_CASE("online rule: pairs agree with the plain loop") {
  const Matrix atoms = orthonormal_groups(12, 150, 2, 1);
  const Matrix samples = random_matrix(300, 150, 2);
  const Codes batch = codes_of(samples, {atoms, 2});
  const Matrix codes = batch.coefficients.dense(12);
  Matrix residuals = samples;
  for (size_t k = 0; k < codes.size(); ++k)
    add_scaled(-codes.data()[k], row(atoms, k % 12), row(residuals, k / 12));
  Matrix expected = atoms;
  for (size_t first = 0; first < 12; first += 2) {
    Matrix gradient = zeros(2, 150);
    std::array<float, 3> c{};  // The curvature's entries 00, 01 and 11.
    for (size_t i = 0; i < 300; ++i) {
      const std::array s{codes(i, first), codes(i, first + 1)};
      const float use = s[0] != 0 || s[1] != 0 ? 0.25F * 0.25F : 0;
      c = {c[0] + s[0] * s[0] + use, c[1] + s[0] * s[1], c[2] + s[1] * s[1] + use};
      for (size_t m = 0; m < 2; ++m) add_scaled(s[m], row(residuals, i), row(gradient, m));
    }
    for (size_t k = 0; k < 4; ++k) {
      const auto atom = row(atoms, first + k % 2);
      add_scaled(static_cast<float>(-dot(row(gradient, k / 2), atom)), atom, row(gradient, k / 2));
    }
    const float factor = 0.4F / (c[0] * c[2] - c[1] * c[1]);
    const std::array inverse{c[2], -c[1], -c[1], c[0]};
    Matrix target = rows_of(atoms, first, first + 2);
    for (size_t k = 0; k < 4; ++k)
      add_scaled(factor * inverse[k], row(gradient, k % 2), row(target, k / 2));
    subspace::orthonormalize(target, View(expected).row_range(first, first + 2));
  }
  CHECK(largest_difference(expected, atoms) > 0.01);
  CHECK(largest_difference(after_one_step(batch, 0.4), expected) < 1e-5);
}

TEST_CASE("online rule: a large step lowers the energy where all atoms share the samples' mean") {
  const Matrix samples = scaled(random_matrix(2000, 30, 1), 1, 6);
  const Matrix atoms = unit_rows(rows_of(samples, 0, 40));
  const auto energy = [&](const Matrix& dictionary) {
    const Matrix codes = codes_of(samples, {dictionary, 1}).coefficients.dense(40);
    return certify({dictionary, 1}, samples, codes, {.lambda = 0.5}).mean_energy;
  };
  CHECK(energy(after_one_step(codes_of(samples, {atoms, 1}), 0.5)) < energy(atoms));
}

/// The statistics as written on paper, on dense codes.
struct PlainStatistics final : subspace::Statistics {
  explicit PlainStatistics(size_t size) : size(size) {}

  std::vector<float> absorb(const Codes& batch, float keep) override {
    const size_t atoms = state.atoms.shape(0);
    const Matrix codes = scaled(batch.coefficients.dense(atoms), 2);
    std::vector<float> usage(atoms);
    for (size_t j = 0; j < atoms; ++j) {
      scale(keep, row(state.code_products, j));
      scale(keep, row(state.sample_products, j));
      for (size_t i = 0; i < codes.shape(0); ++i) {
        add_scaled(codes(i, j), row(codes, i), row(state.code_products, j));
        add_scaled(2 * codes(i, j), row(batch.samples->values, i), row(state.sample_products, j));
        usage[j] += codes(i, j) * codes(i, j);
      }
    }
    keeps.push_back(keep);
    return usage;
  }

  void sweep() override {
    const size_t atoms = state.atoms.shape(0);
    for (size_t first = 0; first < atoms; first += size) {
      Matrix target = rows_of(state.sample_products, first, first + size);
      for (size_t other = 0; other < atoms; ++other) {
        if (other >= first && other < first + size) continue;
        for (size_t m = 0; m < size; ++m)
          add_scaled(-state.code_products(first + m, other), row(state.atoms, other),
                     row(target, m));
      }
      subspace::orthonormalize(target, View(state.atoms).row_range(first, first + size));
    }
  }

  Matrix atoms() const override { return state.atoms; }
  void edit(const std::function<void(subspace::RuleState&)>& change) override { change(state); }

  size_t size;
  subspace::RuleState state;
  std::vector<float> keeps;
};

TEST_CASE("statistics rule: each batch gets the step's weight, and a trained start a history") {
  const Matrix planted = orthonormal_groups(24, 40, 2, 1);
  const Codes batch = codes_of(planted_samples(planted, 2, 100), {planted, 2});
  auto statistics = std::make_unique<PlainStatistics>(2);
  const std::vector<float>& keeps = statistics->keeps;
  const auto rule = subspace::statistics_rule(std::move(statistics));
  rule->start({planted, 2}, false);
  std::uint64_t t = 0;
  // The weights are 1, 1/2, 1/2 and 1/4, since none is under 1/t.
  for (const double weight : {0.5, 0.1, 0.5, 0.0}) rule->update(batch, {}, {0.5, 100, weight, ++t});
  CHECK(keeps == std::vector<float>{0, 1, 0.5, 1.5});
  const double untrained = largest_difference(rule->snapshot()->atoms, planted);

  rule->start({planted, 2}, true);
  rule->update(batch, {}, {0.5, 100, 0.001, 1});
  CHECK(largest_difference(rule->snapshot()->atoms, planted) < 0.02 * untrained);
}

TEST_CASE("statistics rule: a GPU agrees with the plain loop") {
  if (devices().size() == 1) {
    WARN("skipped: there is no GPU");
    return;
  }
  const size_t size = GENERATE(1, 2, 3, 5);
  const size_t dimension = GENERATE(30, 150);
  CAPTURE(size, dimension);
  PlainStatistics plain(size);
  plain.state = subspace::RuleState(orthonormal_groups(150, dimension, size, 1));
  const auto device = subspace::cuda_statistics(size);
  device->edit([&](subspace::RuleState& state) { state = plain.state; });
  for (std::uint64_t t = 0; t < 2; ++t) {
    const Codes batch =
        codes_of(random_matrix(300, dimension, 10 + t), {plain.atoms(), size}, "cuda");
    for (subspace::Statistics* each : {device.get(), static_cast<subspace::Statistics*>(&plain)}) {
      each->absorb(batch, 0.5F);
      each->sweep();
    }
    CHECK(largest_difference(device->atoms(), plain.atoms()) < 1e-3);
  }
}

}  // namespace
}  // namespace sparseflow::test
