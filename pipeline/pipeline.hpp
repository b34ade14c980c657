#pragma once

#include "pipeline/plan.hpp"

namespace sparseflow {

/// A config whose wiring is checked and whose nodes are open, ready for `run`.
class Pipeline {
 public:
  /// Throws a ConfigError or a DataError with a line for each fault, which names the node.
  /// With several `ranks`, each of them opens the same config.
  explicit Pipeline(Config config, size_t ranks = 1);

  size_t ranks() const { return ranks_; }
  /// Whether each rank counts only its own part of the node's items. A learner counts them all.
  bool adds_up(size_t node) const {
    return plan_.ever_divided(node) && output(node).kind != Kind::dictionary;
  }
  Spread spread(size_t node) const { return setups_[node].spread.value_or(Spread::none); }

  /// With the values that nodes worked out when they opened.
  const Config& config() const { return config_; }
  const Plan& plan() const { return plan_; }
  const Setup& setup(size_t node) const { return setups_[node]; }
  const Stream& output(size_t node) const { return setups_[node].output; }
  bool waits(size_t node) const { return setups_[node].waits; }
  const Footprint& footprint(size_t node) const { return setups_[node].memory; }
  /// Whether only one of its calls runs at a time.
  bool serial(size_t node) const { return serial_[node]; }
  Node& node(size_t node) const { return *nodes_[node]; }
  /// What the nodes found to be allowed but probably not meant.
  std::vector<std::string> warnings() const;

  /// Replaces a node by a fresh one, which gives the same items again.
  void reopen(size_t node);

 private:
  /// False if it, or a node that it depends on, has a fault.
  bool can_open(size_t node) const;
  void open(size_t node);
  void check_read_once(size_t node) const;
  Setup prepare(size_t node) const;
  std::unique_ptr<Node> construct(size_t node, Setup& setup) const;
  void create(size_t node, Setup setup);

  size_t ranks_;
  Config config_;
  Plan plan_;
  std::vector<Setup> setups_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<bool> serial_;
};

}  // namespace sparseflow
