#pragma once

// Chunks as plain bytes, for another rank of the same run. An `Archive` would be far slower.

#include <string>

#include "pipeline/items.hpp"

namespace sparseflow {

/// Codes go without their dictionary.
std::string pack(const Chunk& chunk);
Chunk unpack(std::string_view bytes);

}  // namespace sparseflow
