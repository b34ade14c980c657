#pragma once

#include "nodes/frames/line_transform.hpp"
#include "pipeline/matrix.hpp"

namespace sparseflow {

/// Olshausen and Field's filter |f| exp(-(f / cutoff)⁴) for pictures of one size, with f in cycles
/// a pixel. One object may be used from several threads at once.
class WhiteningFilter {
 public:
  /// With `mirror` the picture continues as its own reflection; otherwise it repeats.
  WhiteningFilter(size_t rows, size_t cols, double cutoff, bool mirror);

  bool fits(size_t rows, size_t cols) const {
    return rows == down_.size() && cols == across_.size();
  }

  /// Filters each channel. One that is constant to rounding becomes zeros.
  xt::xtensor<float, 3> apply(const xt::xtensor<float, 3>& pixels) const;

 private:
  /// `in` and `out` may be the same.
  void filter(std::span<const float> in, float* out) const;

  LineTransform down_;
  LineTransform across_;
  Matrix gains_;  ///< A row for each pair of columns, interleaved as they are.
};

}  // namespace sparseflow
