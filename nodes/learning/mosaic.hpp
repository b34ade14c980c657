#pragma once

#include <string>

#include "pipeline/matrix.hpp"

namespace sparseflow {

/// A PNG of all atoms, each at its own contrast with zero as mid-grey, and each group's side by
/// side. `patch_shape` is (frames,) rows, columns, channels; without one, an atom is folded into a
/// square. An atom of several frames is a strip with time from left to right, and a group's strips
/// are stacked.
std::string mosaic_png(const Matrix& atoms, size_t group_size,
                       const std::vector<size_t>& patch_shape);

}  // namespace sparseflow
