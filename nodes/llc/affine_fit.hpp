#pragma once

#include "pipeline/matrix.hpp"

namespace sparseflow::llc {

/// Every LLC solve, in double: minimises ‖x - c B‖² + Σ p_j c_j² subject to Σ c_j = 1, over chosen
/// rows of B. An object keeps its working memory from one sample to the next.
class AffineFit {
 public:
  /// Returns the trace of the covariance, which is the sum of the rows' squared distances from x.
  double load(ConstView atoms, std::span<const std::uint32_t> rows, std::span<const float> x);

  /// Once for each `load`, which must have had a row.
  void solve(std::span<const double> penalties, std::span<float> code);
  /// The same with one penalty for all rows.
  void solve(double penalty, std::span<float> code);

 private:
  void solve_by_rows(std::span<float> code);
  void solve_by_columns(std::span<float> code);

  std::vector<double> storage_;
  ViewOf<double> offsets_;  ///< Z: each row less x.
  double trace_ = 0;
  std::vector<double> penalties_;
  std::vector<double> system_storage_;
  ViewOf<double> system_;  ///< Over the rows, or over the columns if those are fewer.
  std::vector<double> solution_;
};

}  // namespace sparseflow::llc
