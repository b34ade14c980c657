#pragma once

#include "pipeline/graph/messages.hpp"

namespace sparseflow::graph {

/// Turns one node's input into jobs, by the rules of its base class. Only its gate calls it.
class Driver {
 public:
  /// The next thing for the gate to do. With nothing set, it waits for a message.
  struct Action {
    Task task{};
    std::optional<Start> start{};
    bool finished = false;  ///< There will be no further job.
    bool waits = false;     ///< The task is a meeting of the ranks, and takes no worker.
  };

  virtual ~Driver() = default;

  /// A serial driver is asked for an action only while none of its jobs runs.
  virtual bool serial() const = 0;
  /// Whether it goes on through a pause until its inbox is empty.
  virtual bool drains() const { return false; }
  /// Whether any of its actions `waits`.
  virtual bool meets() const { return false; }
  virtual Action next(Inbox& inbox) = 0;
  virtual void on_start(const Start& /*start*/) {}
  virtual void on_snapshot(const Snapshot& /*snapshot*/) {}
  virtual void persist(Archive& archive) = 0;
};

/// How far a learner has come. It outlives the drivers, since a loop may run in two steps.
struct LoopState {
  /// What several ranks have exchanged.
  struct Traffic {
    std::uint64_t rounds = 0;
    std::uint64_t summed_rounds = 0;
    std::uint64_t bytes = 0;
  };

  bool started = false;
  bool finished = false;
  Traffic traffic;

  /// Also saves or restores the learner, while that is at work.
  void persist_with(Learner& learner, Archive& archive);
};

/// What a driver works with beside its node.
struct Context {
  DictionaryPtr fixed;  ///< Its dictionary, unless that comes from a learning loop.
  /// A coder's first vectors, from which its learner starts or it calibrates itself.
  size_t start_samples = 0;
  const Learner* learner = nullptr;  ///< The one that a coder feeds.
  LoopState* loop = nullptr;         ///< A learner's.
  bool replay_follows = false;       ///< The learner does not finish in this step.
  VectorsPtr held_out;
  bool only_reader = false;  ///< A learner whose coder feeds nothing else may end the loop.
  Team* team = nullptr;      ///< If the node sees only its rank's turns.
};

std::unique_ptr<Driver> make_driver(Node& node, const Params& params, bool has_output,
                                    const Context& context, const std::filesystem::path& folder);
std::unique_ptr<Driver> make_round_driver(Learner& node, const std::filesystem::path& folder,
                                          const Context& context);

// What both drivers of learners share.
/// Starts the learner unless a survey or an earlier step has, and gives its dictionary.
Outcome start_learner(Learner& node, LoopState& loop, const Vectors& samples);
Outcome learned(const Learner& node, Figures figures, size_t samples);
/// What follows the last batch of a step. Only the first rank writes the model.
Outcome end_learning(Learner& node, const Context& context, const std::filesystem::path& folder);
DataError no_samples();

}  // namespace sparseflow::graph
