#pragma once

#include "nodes/llc/coding_kernels.hpp"
#include "nodes/numeric/packed_rows.hpp"

namespace sparseflow::llc {

/// Points moved to their own mean and scaled to a mean squared length of 1. Squared distances come
/// from ‖x‖² - 2 x·b + ‖b‖², which cancels badly far from the origin.
class CentredPoints {
 public:
  explicit CentredPoints(ConstView points);

  const Matrix& points() const { return points_; }
  /// A length here, times this, is one in the original units.
  double unit() const { return unit_; }
  const std::vector<float>& squares() const { return squares_; }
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

/// Exact nearest neighbours. Products of 16-bit integers rank the points, at twice the speed of
/// float32, and any that rounding could have ranked wrongly are measured again directly.
class NeighborSearch {
 public:
  /// `points` must outlive the search.
  explicit NeighborSearch(ConstView points);

  /// Row i lists the `count` points nearest to sample i, in the order of their indices.
  MatrixOf<std::uint32_t> nearest(ConstView samples, size_t count) const;

 private:
  void search_block(ConstView samples, ViewOf<std::uint32_t> result) const;
  /// Cuts `found` down to the `count` points that are nearest to the sample.
  void keep_nearest(std::span<const float> sample, size_t count,
                    std::vector<std::uint32_t>& found) const;

  ConstView points_;
  CentredPoints centred_;
  RoundedRows rounded_;
  float longest_;
};

}  // namespace sparseflow::llc
