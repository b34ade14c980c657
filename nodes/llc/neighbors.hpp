#pragma once

#include "pipeline/matrix.hpp"

namespace sparseflow::llc {

/// Points moved to their own mean and scaled to a mean squared length of 1. Squared distances come
/// from ‖x‖² - 2 x·b + ‖b‖², which cancels badly far from the origin.
class CentredPoints {
 public:
  explicit CentredPoints(ConstView points);

  const Matrix& points() const { return points_; }
  /// A length here, times this, is one in the original units.
  double unit() const { return unit_; }
  /// Other points, moved and scaled in the same way.
  Matrix centre(ConstView others) const;
  /// From each of these centred samples to each point.
  Matrix squared_distances(ConstView samples) const;

 private:
  std::vector<float> mean_;
  double unit_ = 1;
  Matrix points_;
  std::vector<float> squares_;
};

/// Exact nearest neighbours. One matrix product ranks the points, and any that rounding could have
/// ranked wrongly are measured again directly.
class NeighborSearch {
 public:
  /// `points` must outlive the search.
  explicit NeighborSearch(ConstView points) : points_(points), centred_(points) {}

  /// Row i lists the `count` points nearest to sample i, in the order of their indices.
  MatrixOf<std::uint32_t> nearest(ConstView samples, size_t count) const;

 private:
  ConstView points_;
  CentredPoints centred_;
};

double squared_distance(std::span<const float> a, std::span<const float> b);

}  // namespace sparseflow::llc
