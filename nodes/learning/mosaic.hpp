#pragma once

#include <string>

#include "pipeline/items.hpp"

namespace sparseflow {

/// A PNG of all atoms, each group's side by side and each atom at its own contrast, with zero as
/// mid-grey. Without a `patch_shape` (rows, columns, channels), an atom is folded into a square.
std::string mosaic_png(const Dictionary& dictionary, const std::vector<size_t>& patch_shape);

}  // namespace sparseflow
