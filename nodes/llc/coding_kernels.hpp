#pragma once

// The inner loops of distances and of small affine fits, dispatched at run time.

#include "pipeline/matrix.hpp"

namespace sparseflow::llc {

/// Summed in double.
double squared_distance(std::span<const float> a, std::span<const float> b);

/// out = a - b. Returns its squared length.
double difference(std::span<const float> a, std::span<const float> b, double* out);

/// out = (a - b) factor, in float32.
void scaled_difference(std::span<const float> a, std::span<const float> b, float factor,
                       float* out);

/// Up to this many rows, `small_gram` beats a call into BLAS.
constexpr size_t kFewRows = 16;

/// Sets the upper triangle of `gram` to Z Zᵀ, where Z has each of these few rows less x.
void small_gram(ConstView atoms, std::span<const std::uint32_t> rows, std::span<const float> x,
                ViewOf<double> gram);

}  // namespace sparseflow::llc
