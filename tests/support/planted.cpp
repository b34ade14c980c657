#include "tests/support/planted.hpp"

#include "nodes/numeric/kernels.hpp"
#include "tests/support/certificate.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {

Matrix orthonormal_groups(size_t atoms, size_t dimension, size_t size, std::uint64_t seed) {
  return subspace::Basis({random_matrix(atoms, dimension, seed), size}, subspace::Energy::e2).rows;
}

Matrix planted_samples(const Matrix& planted, size_t size, size_t count) {
  Random random(3);
  Matrix samples = scaled(random_matrix(count, planted.shape(1), 4), 0.02F);
  for (size_t i = 0; i < 2 * count; ++i) {
    const size_t first = size * random.below(planted.shape(0) / size);
    for (size_t m = 0; m < size; ++m) {
      add_scaled(static_cast<float>(2 * random.normal()), row(planted, first + m),
                 row(samples, i / 2));
    }
  }
  return samples;
}

double worst_recovery(const Matrix& planted, const Matrix& learned, size_t size) {
  double worst = 1;
  for (size_t p = 0; p < planted.shape(0); p += size) {
    double best = 0;
    for (size_t l = 0; l < learned.shape(0); l += size) {
      double overlap = 0;
      for (size_t k = 0; k < size * size; ++k) {
        overlap += std::pow(dot(row(planted, p + k / size), row(learned, l + k % size)), 2);
      }
      best = std::max(best, overlap / size);
    }
    worst = std::min(worst, best);
  }
  return worst;
}

double held_out_energy(const Matrix& atoms, const Matrix& samples, double lambda) {
  const Dictionary dictionary{atoms, 2};
  const auto solution = subspace::coordinate_solver(dictionary, {.lambda = lambda})->solve(samples);
  return certify(dictionary, samples, solution.coefficients.dense(atoms.shape(0)),
                 {.lambda = lambda})
      .mean_energy;
}

Matrix stacked(const std::vector<Matrix>& parts) {
  size_t rows = 0;
  for (const Matrix& part : parts) rows += part.shape(0);
  Matrix all = uninitialized(rows, parts.front().shape(1));
  float* next = all.data();
  for (const Matrix& part : parts) next = std::copy_n(part.data(), part.size(), next);
  return all;
}

Matrix shuffled(const Matrix& matrix) {
  Matrix mixed = matrix;
  const size_t rows = matrix.shape(0);
  for (size_t i = 0; i < rows; ++i)
    std::ranges::copy(row(matrix, permuted(i, rows, Random(7))), row(mixed, i).begin());
  return mixed;
}

}  // namespace sparseflow::test
