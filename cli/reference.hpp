#pragma once

#include "pipeline/registry.hpp"

namespace sparseflow::cli {

/// One line for each node type.
std::string node_list(const Registry& registry);

/// A node type's edges, parameters and figures.
std::string node_reference(const NodeType& type);

}  // namespace sparseflow::cli
