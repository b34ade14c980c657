#pragma once

#include "pipeline/graph/gate.hpp"

namespace sparseflow::graph {

/// One stage's `tbb::flow::graph`. Each node is a serial gate that hands jobs to a parallel worker;
/// chunks flow down the config's edges, and credits and dictionary snapshots flow back up them.
class Stage {
 public:
  /// Construct it inside `with_threads`.
  Stage();
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  /// Adds a node below the one that was added as `input`. If it `waits`, its jobs run outside the
  /// graph.
  void add(size_t node, std::optional<size_t> input, std::unique_ptr<Gate> gate, bool waits);

  /// Runs until no job is left: at the end of the stage, or on a pause.
  void run();

  const std::vector<std::unique_ptr<Gate>>& gates() const { return gates_; }

 private:
  struct Flow;

  std::vector<std::unique_ptr<Gate>> gates_;
  std::unique_ptr<Flow> flow_;
};

}  // namespace sparseflow::graph
