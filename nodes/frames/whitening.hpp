#pragma once

#include <memory>

#include "pipeline/matrix.hpp"

namespace sparseflow {

/// Olshausen and Field's filter |f| exp(-(f / cutoff)⁴) for pictures of one size, with f in cycles
/// a pixel. One object may be used from several threads at once.
class WhiteningFilter {
 public:
  /// With `mirror` the picture continues as its own reflection; otherwise it repeats.
  WhiteningFilter(size_t rows, size_t cols, double cutoff, bool mirror);
  WhiteningFilter(const WhiteningFilter&) = delete;
  WhiteningFilter& operator=(const WhiteningFilter&) = delete;
  ~WhiteningFilter();

  bool fits(size_t rows, size_t cols) const { return rows == rows_ && cols == cols_; }

  /// Filters each channel. One that is constant to rounding becomes zeros.
  xt::xtensor<float, 3> apply(const xt::xtensor<float, 3>& pixels) const;

 private:
  struct Transforms;

  size_t rows_;
  size_t cols_;
  bool mirror_;
  std::unique_ptr<Transforms> transforms_;
};

}  // namespace sparseflow
