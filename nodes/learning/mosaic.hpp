#pragma once

#include <string>

#include "pipeline/matrix.hpp"

namespace sparseflow {

/// What is stretched to the full range of grey.
enum class Contrast { of_atom, of_group };

/// A PNG of all atoms, with zero as mid-grey, and each group's side by
/// side. `patch_shape` is (frames,) rows, columns, channels; without one, an atom is folded into a
/// square. An atom of several frames is a strip with time from left to right, and a group's strips
/// are stacked.
std::string mosaic_png(const Matrix& atoms, size_t group_size,
                       const std::vector<size_t>& patch_shape,
                       Contrast contrast = Contrast::of_atom);

}  // namespace sparseflow
