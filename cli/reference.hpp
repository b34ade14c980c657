#pragma once

#include "pipeline/config.hpp"

namespace sparseflow::cli {

/// One line for each node type.
std::string node_list(const Registry& registry);

/// A node type's edges, parameters and figures.
std::string node_reference(const NodeType& type);

/// All of that as a page of the manual.
std::string reference_page(const Registry& registry);

/// A JSON Schema (draft 7) of configs, for editors.
std::string config_schema(const Registry& registry);

/// A config's nodes and edges in Graphviz's DOT language.
std::string dot_graph(const Config& config);

}  // namespace sparseflow::cli
