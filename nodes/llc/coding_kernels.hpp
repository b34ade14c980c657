#pragma once

// The inner loops of distances and of small affine fits, dispatched at run time.

#include "pipeline/matrix.hpp"

namespace sparseflow::llc {

/// Summed in double.
double squared_distance(std::span<const float> a, std::span<const float> b);

/// out = a - b. Returns its squared length.
double difference(std::span<const float> a, std::span<const float> b, double* out);

/// Sets the upper triangle of `gram` to that of a aᵀ. For a few rows it beats a call into BLAS.
void small_gram(ViewOf<const double> a, ViewOf<double> gram);

}  // namespace sparseflow::llc
