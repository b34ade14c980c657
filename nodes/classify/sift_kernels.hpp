#pragma once

// The inner loops of dense SIFT, dispatched at run time.

#include <array>

#include "pipeline/matrix.hpp"

namespace sparseflow::classify {

constexpr size_t kDirections = 8;
constexpr size_t kCells = 4;  ///< Along each side of a patch.

/// Each cell weighs pixels by a triangle that falls to zero at its neighbours' centres, so the
/// outer ones reach `margin` pixels beyond the patch. Pixels are counted from there.
struct CellWeights {
  explicit CellWeights(size_t size);

  size_t span() const { return weights.shape(1); }

  size_t margin;
  Matrix weights;                      ///< Cell, pixel.
  std::array<size_t, kCells> first{};  ///< A cell's weights are zero but for `width` from here.
  size_t width;
};

/// For each pixel and direction: the gradient's length times max(0, cosine)⁹.
void split_by_direction(const float* right, const float* down, size_t pixels, float* out);

/// Row i of `strips` gets the cells of the patch that starts i strides into a row of `directions`.
void pool_across(const float* directions, size_t stride, const CellWeights& cells, View strips);

/// Adds `strips` to a row of descriptors, as their row of pixels number `pixel`.
void pool_down(ConstView strips, const CellWeights& cells, size_t pixel, View descriptors);

/// Lowe's normalisation for descriptors longer than `contrast`: to length 1, cut at `clip`, and to
/// length 1 again. `root` then takes each value's square root, and keeps the length.
void normalize_sift(View descriptors, float contrast, float clip, bool root);

}  // namespace sparseflow::classify
