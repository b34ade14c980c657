#pragma once

#include "pipeline/plan.hpp"

namespace sparseflow {

/// Rewrites a plan's stages for several ranks, and fills in `Plan::divided`. Throws a ConfigError
/// for each node that cannot be divided. `setups` are those of the open nodes.
///
/// Two branches whose nodes meet the other ranks could each hold the other back, on different
/// ranks, for good. So each such branch gets a stage of its own, which replays the nodes above it.
void divide(Plan& plan, const std::vector<Setup>& setups);

}  // namespace sparseflow
