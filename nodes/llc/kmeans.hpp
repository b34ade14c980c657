#pragma once

#include "pipeline/matrix.hpp"
#include "pipeline/random.hpp"

namespace sparseflow::llc {

/// `count` centres by k-means++, Lloyd's iterations and moves of spare centres to clusters that
/// lack one; `samples` must have at least as many rows. Where there are too few distinct samples,
/// the remaining centres are random points of length `spare_length`.
Matrix kmeans(ConstView samples, size_t count, double spare_length, Random random);

}  // namespace sparseflow::llc
