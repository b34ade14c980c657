#pragma once

// A survey shows a node an even sample of its whole input before the node's stage begins. It is a
// short run of the nodes above, for which the source thins its stream.

#include "pipeline/pipeline.hpp"

namespace sparseflow {

/// One run of a source, which serves the surveys of one or more nodes.
struct Survey {
  std::vector<size_t> nodes;
  size_t source = 0;
  std::uint64_t turns = 0;  ///< What the source is thinned to, or 0 if it must not be.
};

/// The node that gives the vectors for a node's survey. For a learner, that is its coder's input.
size_t surveyed_input(const Plan& plan, size_t node);

/// The first survey that a stage needs beside those of the nodes in `done`, if there is one.
std::optional<Survey> next_survey(const Pipeline& pipeline, size_t stage,
                                  const std::vector<size_t>& done);

/// The sink that draws a node's sample, and shows it to the node at the end. It then sets `started`
/// to the node's answer.
std::unique_ptr<Stateful> make_surveyor(const Pipeline& pipeline, const Survey& survey, size_t node,
                                        bool& started);

}  // namespace sparseflow
