#pragma once

#include "pipeline/graph/stage.hpp"
#include "pipeline/progress.hpp"
#include "pipeline/run_folder.hpp"
#include "pipeline/survey.hpp"
#include "pipeline/team/team.hpp"
#include "pipeline/vector_reservoir.hpp"

namespace sparseflow {

/// Wires a pipeline's nodes into the graphs of its stages, opening them again where they run twice.
class StageBuilder {
 public:
  /// `dictionaries` has what each node has loaded or learned.
  StageBuilder(Pipeline& pipeline, const RunFolder& folder, Team& team, size_t window,
               const std::deque<DictionaryPtr>& dictionaries, graph::Supervisor& supervisor);

  /// Builds the next survey that must come before the stage's steps. False if none is left.
  bool build_survey(graph::Stage& graph, size_t stage);
  /// Notes that the survey has run to its end.
  void end_survey();

  /// A stage runs in steps: one for each coder that collects held-out vectors, then the main one,
  /// then one in which the first rank's sinks get all ranks' items, and last the learners' replay.
  size_t main_step(size_t stage) const { return validating(stage).size(); }
  size_t replay_step(size_t stage) const { return main_step(stage) + 2; }
  void build(graph::Stage& graph, size_t stage, size_t step);
  /// Frees the memories of learners that have finished.
  void end_stage();
  /// That of the graph that was built last.
  Progress::Phase phase() const { return phase_; }

  /// A stage's coders that have `validate`.
  std::vector<size_t> validating(size_t stage) const;
  VectorsPtr& held_out(size_t coder) { return held_out_[coder]; }
  /// Writes the models of learners that are still at work.
  void write_unfinished() const;
  void persist(Archive& archive);

  /// Whether a node's present pass goes into the counts. A survey does not. Nor does a pass in
  /// which each rank sees the whole stream, where the node is otherwise divided among them.
  bool counts(size_t node) const {
    return phase_ != Progress::Phase::survey && node < used_.size() &&
           (divided_.contains(node) || !pipeline_.plan().ever_divided(node));
  }

 private:
  /// A node that the config does not have, which reads from one that it has.
  struct Sink {
    size_t input;
    std::string name;
    std::unique_ptr<Stateful> node;
  };

  void add_main(graph::Stage& graph, size_t stage);
  void add_gathering(graph::Stage& graph);
  void add_replay(graph::Stage& graph, size_t stage);
  /// Opens the members again if they have run before.
  void prepare(const std::vector<size_t>& members);
  void add(graph::Stage& graph, const std::vector<size_t>& members, std::vector<Sink> sinks = {});
  void add_gate(graph::Stage& graph, size_t id, const std::string& name,
                std::optional<size_t> input, Node& node, const graph::Context& context,
                const std::vector<size_t>& consumers) const;
  /// Keeps a node that the config does not have, and returns a number for its gate.
  size_t keep(std::unique_ptr<Stateful> stand_in);
  graph::Context context_of(size_t node);
  Learner& learner(size_t node) const { return dynamic_cast<Learner&>(pipeline_.node(node)); }
  const std::string& name_of(size_t node) const { return pipeline_.config().nodes[node].name; }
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
  std::vector<bool> used_;  ///< Nodes that an earlier step has run.
  std::set<size_t> divided_;
  std::deque<VectorsPtr> held_out_;
  std::vector<size_t> surveying_;
  std::vector<size_t> surveyed_;
  std::vector<graph::LoopState> loops_;
  std::map<size_t, VectorReservoir> memories_;  ///< By learner.
  /// A run from a checkpoint before format 4 goes on as it began, without surveys or replay.
  bool began_online_ = false;
  std::atomic<Progress::Phase> phase_ = Progress::Phase::main;
  std::vector<std::unique_ptr<Stateful>> stand_ins_;
};

}  // namespace sparseflow
