#pragma once

#include "pipeline/registry.hpp"

namespace sparseflow {

struct NodeConfig {
  std::string name;
  const NodeType* type = nullptr;
  Params params;        ///< An inherited parameter that was not given has no value yet.
  bool faulty = false;  ///< In a draft: some of its parameters, or its type, are missing.
};

/// A pipeline's description, with every parameter checked against its declaration.
struct Config {
  std::string name;  ///< Stands in front of error messages.
  Params settings;   ///< The top-level keys.
  std::vector<NodeConfig> nodes;
  Faults faults;  ///< Only a draft has any.

  /// Stands in front of error messages about a node.
  std::string context(size_t node) const {
    return (name.empty() ? "" : name + ": ") + node_context(nodes[node].name);
  }
  /// The config as a JSON file that runs again as it is.
  std::string text() const;
};

/// The top-level keys beside "nodes".
const std::vector<Param>& setting_params();

/// Each override is `NODE.PARAM=VALUE` or `KEY=VALUE`, with paths relative to the working folder.
Config read_config(const std::filesystem::path& file, const Registry& registry,
                   const std::vector<std::string>& overrides = {});

/// The same, but keeps the faults of single keys and nodes, so that a `Pipeline` can report them
/// together with all others.
Config read_draft(const std::filesystem::path& file, const Registry& registry,
                  const std::vector<std::string>& overrides = {});

/// `read_config` for a config's text, whose paths are relative to `base`.
Config parse_config(std::string_view text, const Registry& registry,
                    const std::filesystem::path& base = ".",
                    const std::vector<std::string>& overrides = {});

}  // namespace sparseflow
