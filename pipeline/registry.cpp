#include "pipeline/registry.hpp"

#include <algorithm>

namespace sparseflow {

void Registry::add(NodeType type) {
  if (std::ranges::find(types_, type.name, &NodeType::name) != types_.end()) {
    throw ConfigError("the node type \"{}\" is already registered", type.name);
  }
  if (type.needs_dictionary) {
    type.params.insert(type.params.begin(),
                       Param::node("dictionary", "The learner or loaded dictionary to code with."));
  }
  if (!type.inputs.empty()) {
    type.params.insert(type.params.begin(), Param::node("input", "The node that feeds this one."));
  }
  types_.push_back(std::move(type));
}

const NodeType& Registry::find(const std::string& name) const {
  const auto found = std::ranges::find(types_, name, &NodeType::name);
  if (found == types_.end()) {
    throw ConfigError("\"{}\" is not a node type{}", name, suggestion(name, names_of(types_)));
  }
  return *found;
}

std::string accepted_kinds(const NodeType& type) {
  std::string text;
  for (const Kind kind : type.inputs) {
    text += fmt::format("{}{}", text.empty() ? "" : " or ", name_of(kind));
  }
  return text;
}

Param batch_param() {
  return Param::integer("batch", 1, 1 << 20, "Vectors coded together.").with_default(256);
}

Param lag_param() {
  return Param::integer("lag", 0, 64,
                        "In a learning loop, how many batches the dictionary may trail behind. 0 "
                        "alternates strictly; 1 lets inference and update overlap.")
      .with_default(1);
}

Param validate_param() {
  return Param::node("validate",
                     "A node whose first 2048 vectors are held out, and scored as learning goes.")
      .optional();
}

Param validate_every_param() {
  return Param::integer("validate_every", 1, Param::kUnbounded,
                        "Vectors from one score to the next. Batches 0, 1, 2, 4 and so on up to "
                        "there are scored too.")
      .with_default(16384);
}

}  // namespace sparseflow
