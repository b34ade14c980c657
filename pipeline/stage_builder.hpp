#pragma once

#include "pipeline/graph/stage.hpp"
#include "pipeline/pipeline.hpp"
#include "pipeline/run_folder.hpp"
#include "pipeline/team/team.hpp"

namespace sparseflow {

/// Wires a pipeline's nodes into the graphs of its stages, opening them again for a replay.
class StageBuilder {
 public:
  /// `dictionaries` has what each node has loaded or learned.
  StageBuilder(Pipeline& pipeline, const RunFolder& folder, Team& team, size_t window,
               const std::deque<DictionaryPtr>& dictionaries, graph::Supervisor& supervisor);

  /// A stage runs in steps: one for each coder that collects held-out vectors, then the main one,
  /// and last one in which the first rank's sinks get all ranks' items.
  size_t main_step(size_t stage) const { return validating(stage).size(); }
  void build(graph::Stage& graph, size_t stage, size_t step);

  /// A stage's coders that have `validate`.
  std::vector<size_t> validating(size_t stage) const;
  VectorsPtr& held_out(size_t coder) { return held_out_[coder]; }
  void persist(Archive& archive) { archive("held_out", held_out_); }

  /// Whether a node's present pass goes into the counts. Where a node is divided among ranks, a
  /// pass in which each sees the whole stream does not.
  bool counts(size_t node) const {
    return node < used_.size() && (divided_.contains(node) || !pipeline_.plan().ever_divided(node));
  }

 private:
  void add_holding_out(graph::Stage& graph, size_t coder);
  void add_gathering(graph::Stage& graph);
  /// `tail` is a further consumer of the last member.
  void add(graph::Stage& graph, const std::vector<size_t>& members,
           std::optional<size_t> tail = {});
  void add_gate(graph::Stage& graph, size_t id, size_t named, std::optional<size_t> input,
                Node& node, const graph::Context& context,
                const std::vector<size_t>& consumers) const;
  graph::Context context_of(size_t node) const;
  bool gathers(size_t node) const {
    return divided_.contains(node) && pipeline_.spread(node) == Spread::gathers;
  }
  std::filesystem::path spool(size_t node, size_t rank) const;

  Pipeline& pipeline_;
  const RunFolder& folder_;
  Team& team_;
  size_t window_;
  const std::deque<DictionaryPtr>& dictionaries_;
  graph::Supervisor& supervisor_;
  std::vector<bool> used_;  ///< Nodes that an earlier stage has run.
  std::set<size_t> divided_;
  std::deque<VectorsPtr> held_out_;
  std::map<size_t, std::unique_ptr<Stateful>> stand_ins_;  ///< Nodes that the config does not have.
};

}  // namespace sparseflow
