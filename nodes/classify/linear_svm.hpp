#pragma once

#include "pipeline/matrix.hpp"

namespace sparseflow::classify {

/// One row a class: its weights, then its bias.
using Weights = Matrix;

/// Each class's score for row `i` of `vectors`.
std::vector<float> scores_of(const Weights& weights, const SparseRows& vectors, size_t i);

/// Trains one class against the rest: minimises
/// ½ ‖w‖² + ½ b² + C Σ max(0, 1 - y (w·x + b))².
///
/// Vectors with more non-zero values than there are vectors are known to the solver only by their
/// products. That is the same problem, in a fraction of the time.
class SvmTrainer {
 public:
  /// `vectors` must outlive the trainer. `classes` has each vector's, from 0 to `class_count` - 1.
  SvmTrainer(const SparseRows& vectors, size_t dimension, std::vector<size_t> classes,
             size_t class_count, double cost);

  struct Result {
    Weights weights;
    bool converged;
  };
  /// Trains on these rows, in rising order, among which every class must be.
  Result train(std::span<const size_t> rows) const;

  bool uses_span() const { return gram_.size() > 0; }

 private:
  const SparseRows& vectors_;
  size_t dimension_;
  std::vector<size_t> classes_;
  size_t class_count_;
  double cost_;
  Matrix gram_;  ///< The vectors' products, or empty.
};

}  // namespace sparseflow::classify
