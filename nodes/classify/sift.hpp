#pragma once

#include "pipeline/items.hpp"

namespace sparseflow::classify {

/// 4 rows of 4 cells, each with 8 directions that turn from right towards down.
constexpr size_t kSiftDimension = 128;

/// The patches that fit along one side of a frame, centred on it.
struct GridAxis {
  GridAxis(size_t length, size_t size, size_t stride)
      : first((length - size) % stride / 2), stride(stride), count((length - size) / stride + 1) {}

  size_t start(size_t patch) const { return first + patch * stride; }

  size_t first;
  size_t stride;
  size_t count;
};

struct SiftOptions {
  size_t size = 16;
  size_t stride = 8;
  /// A descriptor weaker than this is divided by it, and so stays shorter than 1.
  double contrast = 1;
  double clip = 0.2;
  bool root = false;
};

/// The grid descriptor of Lazebnik, Schmid and Ponce (2006). Fills `out` with whole rows of the
/// frame's grid, from `first_row` on.
void dense_sift(const Frame& frame, const SiftOptions& options, size_t first_row, View out);

}  // namespace sparseflow::classify
