#pragma once

#include <array>
#include <memory>

#include "pipeline/matrix.hpp"

namespace sparseflow {

/// Uninitialised working memory whose rows start on cache lines. A SIMD load that straddles two
/// lines costs as much as two.
template <class T = float>
class Aligned : public ViewOf<T> {
 public:
  Aligned(size_t rows, size_t cols)
      : ViewOf<T>(nullptr, rows, cols, stride_for(cols)),
        lines_(std::make_unique_for_overwrite<Line[]>(rows * this->stride / kPerLine)) {
    this->data = reinterpret_cast<T*>(lines_.get());
  }

  /// Long rows lie an odd number of lines apart, so that a column is spread over the cache's sets.
  static size_t stride_for(size_t cols) {
    const size_t lines = (cols + kPerLine - 1) / kPerLine;
    return (lines < 32 ? lines : lines | 1) * kPerLine;
  }

 private:
  static constexpr size_t kPerLine = 64 / sizeof(T);
  struct alignas(64) Line {
    std::array<T, kPerLine> values;
  };

  std::unique_ptr<Line[]> lines_;
};

}  // namespace sparseflow
