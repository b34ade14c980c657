#pragma once

#include "pipeline/plan.hpp"

namespace sparseflow {

/// A config whose wiring is checked and whose nodes are open, ready for `run`.
class Pipeline {
 public:
  /// Throws a ConfigError or a DataError that names the node.
  explicit Pipeline(Config config);

  /// With the values that nodes worked out when they opened.
  const Config& config() const { return config_; }
  const Plan& plan() const { return plan_; }
  const Stream& output(size_t node) const { return setups_[node].output; }
  bool waits(size_t node) const { return setups_[node].waits; }
  Node& node(size_t node) const { return *nodes_[node]; }
  /// What the nodes found to be allowed but probably not meant.
  std::vector<std::string> warnings() const;

  /// Replaces a node by a fresh one, which gives the same items again.
  void reopen(size_t node);

 private:
  void open(size_t node);
  void check_read_once(size_t node) const;
  Setup prepare(size_t node) const;
  void create(size_t node, Setup setup);

  Config config_;
  Plan plan_;
  std::vector<Setup> setups_;
  std::vector<std::unique_ptr<Node>> nodes_;
};

}  // namespace sparseflow
