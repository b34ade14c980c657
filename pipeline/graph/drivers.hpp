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
  /// Writes what is worth keeping from a run that stops early.
  virtual void write_unfinished() const {}
  virtual void persist(Archive& archive) = 0;
};

/// What a driver works with beside its node.
struct Context {
  DictionaryPtr fixed;  ///< Its dictionary, unless that comes from a learning loop.
  size_t start_samples = 0;
  VectorsPtr held_out;
  bool only_reader = false;  ///< A learner whose coder feeds nothing else may end the loop.
  Team* team = nullptr;      ///< If the node sees only its rank's turns.
};

std::unique_ptr<Driver> make_driver(Node& node, const Params& params, bool has_output,
                                    const Context& context, const std::filesystem::path& folder);
std::unique_ptr<Driver> make_round_driver(Learner& node, const std::filesystem::path& folder,
                                          bool only_reader, Team& team);

// What both drivers of learners share.
Outcome start_learner(Learner& node, const Vectors& samples);
Outcome learned(const Learner& node, Figures figures, size_t samples);
DataError no_samples();

}  // namespace sparseflow::graph
