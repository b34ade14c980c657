#pragma once

#include <optional>

#include "pipeline/items.hpp"

namespace sparseflow::subspace {

/// The λ for these vectors if the user gives none: the typical standard deviation of a vector's
/// values, which is 1 for standardised ones. Where their noise has been estimated, it is their
/// threshold instead. Nothing if all are zero.
std::optional<double> lambda_for(const Vectors& samples);

}  // namespace sparseflow::subspace
