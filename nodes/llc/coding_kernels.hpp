#pragma once

// The inner loops of neighbour search and of small affine fits, dispatched at run time.

#include <array>

#include "pipeline/matrix.hpp"

namespace sparseflow::llc {

/// Points are stored in panels of this many, with a row for each pair of dimensions.
constexpr size_t kPanel = 32;
struct alignas(64) PanelRow {
  std::array<std::int16_t, 2 * kPanel> pairs{};
};
/// Samples are scored this many at a time.
constexpr size_t kSampleGroup = 4;

/// out = factor * in, rounded to the nearest whole number.
void quantize(std::span<const float> in, float factor, std::int16_t* out);

/// scores(i, j) = offsets[j] + factors[i] * (sample i · point j). `samples` has an even number of
/// columns and whole groups of rows; `scores` has whole panels of columns.
void score_points(ViewOf<const std::int16_t> samples, const float* factors, const PanelRow* panels,
                  const float* offsets, View scores);

/// Summed in double.
double squared_distance(std::span<const float> a, std::span<const float> b);

/// out = a - b. Returns its squared length.
double difference(std::span<const float> a, std::span<const float> b, double* out);

/// Sets the upper triangle of `gram` to that of a aᵀ. For a few rows it beats a call into BLAS.
void small_gram(ViewOf<const double> a, ViewOf<double> gram);

}  // namespace sparseflow::llc
