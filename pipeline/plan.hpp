#pragma once

#include <set>

#include "pipeline/config.hpp"

namespace sparseflow {

/// How a config's nodes are wired and when each runs. Nodes are numbered as in the config.
struct Plan {
  struct Links {
    std::optional<size_t> input;
    std::optional<size_t> dictionary;
    std::optional<size_t> validate;
    std::vector<size_t> consumers;
    bool feeds_dictionary = false;  ///< This is the coder in a learning loop.
    Kind output = Kind::none;
    size_t stage = 0;     ///< The earliest in which it can run.
    size_t passes = 0;    ///< How often it runs: in stages, and for held-out vectors.
    bool faulty = false;  ///< It cannot be opened.
  };

  std::vector<Links> nodes;
  /// Every node after its input, and after a dictionary that it does not feed.
  std::vector<size_t> order;
  /// Each stage's nodes in that order, with the ones that it replays.
  std::vector<std::vector<size_t>> stages;
  /// On several ranks: each stage's nodes that see only their rank's turns.
  std::vector<std::set<size_t>> divided;

  bool ever_divided(size_t node) const;
  /// A node and those above it, from the source down.
  std::vector<size_t> chain(size_t node) const;
};

/// Checks edge types, loops and stages. Reads no data.
Plan make_plan(const Config& config);
/// The same for a draft. With any faults, the plan has no stages.
Plan make_plan(const Config& config, Faults& faults);

}  // namespace sparseflow
