#pragma once

// A sink on several ranks. Each rank puts its items aside in a file, and after the stage the first
// rank feeds them all to the sink, in the order of their turns.

#include "pipeline/node.hpp"

namespace sparseflow {

/// Stands in for the sink during the stage.
std::unique_ptr<Stateful> make_spooler(const std::filesystem::path& file);

/// A source without output that feeds `sink` from every rank's file.
std::unique_ptr<Stateful> make_merger(Stateful& sink,
                                      const std::vector<std::filesystem::path>& files);

}  // namespace sparseflow
