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
  };

  virtual ~Driver() = default;

  /// A serial driver is asked for an action only while none of its jobs runs.
  virtual bool serial() const = 0;
  /// Whether it goes on through a pause until its inbox is empty.
  virtual bool drains() const { return false; }
  virtual Action next(Inbox& inbox) = 0;
  virtual void on_start(const Start& /*start*/) {}
  virtual void on_snapshot(const Snapshot& /*snapshot*/) {}
  /// Writes what is worth keeping from a run that stops early.
  virtual void write_unfinished() const {}
  virtual void persist(Archive& archive) = 0;
};

/// What a coder or a learner works with.
struct Coding {
  DictionaryPtr fixed;  ///< Its dictionary, unless that comes from a learning loop.
  size_t start_samples = 0;
  VectorsPtr held_out;
  bool only_reader = false;  ///< A learner whose coder feeds nothing else may end the loop.
};

std::unique_ptr<Driver> make_driver(Node& node, const Params& params, bool has_output,
                                    const Coding& coding, const std::filesystem::path& folder);

}  // namespace sparseflow::graph
