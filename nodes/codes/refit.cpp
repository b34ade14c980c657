#include "nodes/codes/refit.hpp"

#include <algorithm>

#include "nodes/numeric/linalg.hpp"

namespace sparseflow {
namespace {

/// A ridge this small lets atoms depend on one another, and moves nothing in float32.
constexpr double kLeastRidge = 1e-11;
constexpr double kMostRidge = 1e11;
constexpr int kWienerRounds = 2;

}  // namespace

void Refit::apply(std::span<const std::uint32_t> active, std::span<const float> sample,
                  std::span<float> out) {
  const size_t count = active.size();
  const size_t length = sample.size();
  // With the sample as a last row, one product gives the system and its right side.
  rows_.resize((count + 1) * length);
  for (size_t k = 0; k < count; ++k) std::ranges::copy(atoms_.row(active[k]), &rows_[k * length]);
  std::ranges::copy(sample, &rows_[count * length]);
  gram_.resize((count + 1) * (count + 1));
  const ViewOf<double> gram(gram_.data(), count + 1, count + 1, count + 1);
  upper_gram(ViewOf<double>(rows_.data(), count + 1, length, length), gram);
  ridges_.assign(count, kLeastRidge);
  solve(gram);

  if (wiener_ && count < length) {
    double residual = gram(count, count);
    for (size_t k = 0; k < count; ++k) residual -= weights_[k] * gram(k, count);
    for (int round = 0; round < kWienerRounds; ++round)
      damp(gram, residual / static_cast<double>(length - count));
  }

  double* sum = &rows_[count * length];
  std::fill_n(sum, length, 0);
  for (size_t k = 0; k < count; ++k) {
    const double weight = weights_[k];
    for (size_t j = 0; j < length; ++j) sum[j] += weight * rows_[k * length + j];
  }
  std::copy_n(sum, length, out.begin());
}

void Refit::solve(ViewOf<const double> gram) {
  const size_t count = ridges_.size();
  system_ = gram_;
  weights_.resize(count);
  const ViewOf<double> system(system_.data(), count, count, count + 1);
  for (size_t k = 0; k < count; ++k) {
    system(k, k) = gram(k, k) > 0 ? gram(k, k) * (1 + ridges_[k]) : 1;
    weights_[k] = gram(k, count);
  }
  solve_positive(system, {weights_.data(), 1, count, count});
}

void Refit::damp(ViewOf<const double> gram, double noise) {
  for (size_t first = 0; first < ridges_.size(); first += group_size_) {
    double power = 0;
    for (size_t k = first; k < first + group_size_; ++k)
      power += weights_[k] * weights_[k] * gram(k, k);
    const double ridge = power > 0 ? noise * static_cast<double>(group_size_) / power : kMostRidge;
    std::fill_n(&ridges_[first], group_size_, std::clamp(ridge, kLeastRidge, kMostRidge));
  }
  solve(gram);
}

}  // namespace sparseflow
