#pragma once

#include "pipeline/run.hpp"

namespace sparseflow::cli {

void warn(const std::vector<std::string>& warnings);

/// Runs the pipeline with its progress, report and closing summary, and stops it cleanly on a
/// signal. Without `options.out`, it makes a new folder under runs/. `options.network` must be set.
/// Returns the exit status.
int run_command(Pipeline& pipeline, RunOptions options, bool quiet);

}  // namespace sparseflow::cli
