#include "nodes/llc/affine_fit.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "nodes/llc/coding_kernels.hpp"
#include "nodes/numeric/linalg.hpp"

namespace sparseflow::llc {
namespace {

/// Penalties are at least this share of the trace, so that no system is singular.
constexpr double kLeastPenalty = 1e-13;

}  // namespace

double AffineFit::load(ConstView atoms, std::span<const std::uint32_t> rows,
                       std::span<const float> x) {
  const size_t n = rows.size();
  const size_t size = std::min(n, x.size());
  system_storage_.resize(size * size);
  system_ = {system_storage_.data(), size, size, size};
  trace_ = 0;
  if (size == n && n <= kFewRows) {
    small_gram(atoms, rows, x, system_);
    for (size_t i = 0; i < n; ++i) trace_ += system_(i, i);
    return trace_;
  }
  storage_.resize(n * x.size());
  offsets_ = {storage_.data(), n, x.size(), x.size()};
  for (size_t i = 0; i < n; ++i)
    trace_ += difference(atoms.row(rows[i]), x, offsets_.row(i).data());
  if (size == n) upper_gram(offsets_, system_);
  return trace_;
}

void AffineFit::solve(double penalty, std::span<float> code) {
  penalties_.assign(code.size(), penalty);
  solve(penalties_, code);
}

void AffineFit::solve(std::span<const double> penalties, std::span<float> code) {
  penalties_.resize(code.size());
  for (size_t i = 0; i < code.size(); ++i) {
    // With every row equal to x any code is exact, and equal penalties give equal weights.
    penalties_[i] = trace_ > 0 ? std::max(penalties[i], kLeastPenalty * trace_) : 1;
  }
  if (system_.rows == code.size()) {
    solve_by_rows(code);
  } else {
    solve_by_columns(code);
  }
}

/// c ∝ (Z Zᵀ + diag p)⁻¹ 1
void AffineFit::solve_by_rows(std::span<float> code) {
  const size_t n = code.size();
  for (size_t i = 0; i < n; ++i) system_(i, i) += penalties_[i];
  solution_.assign(n, 1);
  solve_positive(system_, {solution_.data(), 1, n, n});
  const double sum = std::reduce(solution_.begin(), solution_.end());
  for (size_t i = 0; i < n; ++i) code[i] = static_cast<float>(solution_[i] / sum);
}

/// With w = 1 / p, the weighted mean z of the rows, and Y = √w (Z - z):
/// c = w / Σ w - √w Y (I + YᵀY)⁻¹ z. The system's size is the dimension.
void AffineFit::solve_by_columns(std::span<float> code) {
  const size_t d = offsets_.cols;
  double total = 0;
  for (const double penalty : penalties_) total += 1 / penalty;
  solution_.assign(d, 0);
  for (size_t i = 0; i < code.size(); ++i) {
    const double share = 1 / (penalties_[i] * total);
    for (size_t j = 0; j < d; ++j) solution_[j] += share * offsets_(i, j);
  }
  for (size_t i = 0; i < code.size(); ++i) {
    const double root = 1 / std::sqrt(penalties_[i]);
    for (size_t j = 0; j < d; ++j) offsets_(i, j) = root * (offsets_(i, j) - solution_[j]);
  }
  upper_gram(transposed(ViewOf<const double>(offsets_)), system_);
  for (size_t j = 0; j < d; ++j) system_(j, j) += 1;
  solve_positive(system_, {solution_.data(), 1, d, d});
  for (size_t i = 0; i < code.size(); ++i) {
    const double along =
        std::transform_reduce(solution_.begin(), solution_.end(), offsets_.row(i).begin(), 0.0);
    code[i] = static_cast<float>(1 / (penalties_[i] * total) - along / std::sqrt(penalties_[i]));
  }
}

}  // namespace sparseflow::llc
