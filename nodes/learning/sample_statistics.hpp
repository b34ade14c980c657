#pragma once

// What a learner measures in a sample of its vectors.

#include "pipeline/items.hpp"

namespace sparseflow {

/// The value above which one of these sizes is wild: ten times what 99% of the non-zero ones stay
/// under. Such a value is far more likely a fault or a missing-value mark than a part of the data.
double wild_limit(std::vector<double> sizes);

/// The samples that are not zero. One that is wild in its distance from the median sample gives its
/// place to the one before, so that random draws from the others stay as they were.
Matrix usual_samples(ConstView samples);

/// Whether a stream changes along its length, given an even sample of it in its order. It does if
/// its sixteenths differ by more than chance, and by enough to matter, in their products with a
/// few of the samples.
bool is_ordered(ConstView samples);

}  // namespace sparseflow
