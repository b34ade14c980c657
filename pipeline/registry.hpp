#pragma once

#include <list>

#include "pipeline/node.hpp"

namespace sparseflow {

/// A measurement that a coder or learner reports for each batch.
struct Figure {
  /// How `summary.json` combines the batches; a mean is weighted by their sizes.
  enum class Total { mean, sum, max, last };

  std::string name;
  Total total = Total::mean;
  std::string help;
  std::string warning{};  ///< If set, shown after the total when that is not zero.
};

/// All that the engine and the manual know about one type of node.
struct NodeType {
  std::string name;
  std::string help;
  std::vector<Kind> inputs{};  ///< The kinds that it accepts; none for a source.
  std::optional<Kind> output;  ///< Unset: the same as its input.
  bool needs_dictionary = false;
  std::string learns_from{};  ///< For a learner: the type of the coder in its loop.
  std::vector<Param> params{};
  std::vector<Figure> figures{};
  std::function<std::unique_ptr<Node>(Setup&)> create;
};

/// The `create` of a node class whose constructor takes a `Setup&`.
template <class Class>
std::unique_ptr<Node> construct(Setup& setup) {
  return std::make_unique<Class>(setup);
}

/// The node types that a config may use. It must outlive the configs read with it.
class Registry {
 public:
  /// Adds a type, with the `input` and `dictionary` parameters that it implies.
  void add(NodeType type);
  /// Throws a ConfigError that suggests a near name.
  const NodeType& find(const std::string& name) const;
  const std::list<NodeType>& types() const { return types_; }

 private:
  std::list<NodeType> types_;
};

/// The `name` of each element.
template <class Range>
std::vector<std::string> names_of(const Range& range) {
  std::vector<std::string> names;
  names.reserve(range.size());
  for (const auto& element : range) names.push_back(element.name);
  return names;
}

/// Such as "frames or vectors".
std::string accepted_kinds(const NodeType& type);

/// The parameters that the engine reads from a coder.
Param batch_param();
Param lag_param();
Param validate_param();
Param validate_every_param();

}  // namespace sparseflow
