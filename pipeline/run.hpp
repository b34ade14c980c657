#pragma once

#include <atomic>
#include <limits>

#include "pipeline/pipeline.hpp"

namespace sparseflow {

/// The last file that a run writes; a folder that has it holds a finished run.
inline constexpr const char* kSummaryFile = "summary.json";

struct Progress {
  struct Node {
    std::uint64_t items;
    Figures figures;  ///< Of its latest batch, if it has any.
  };

  double seconds;
  size_t stage;
  std::vector<Node> nodes;  ///< In the config's order.
};

struct RunOptions {
  std::filesystem::path out;
  size_t threads = 0;  ///< 0: one for each CPU.
  size_t window = 0;   ///< Chunks in flight on an edge. 0: two more than the threads.
  bool resume = false;
  /// Once the time has passed or the flag is set, the run saves a checkpoint and returns.
  double max_seconds = std::numeric_limits<double>::infinity();
  const std::atomic<bool>* stop = nullptr;
  /// Called a few times a second, from any thread, one call at a time.
  std::function<void(const Progress&)> on_progress{};
};

struct RunResult {
  bool finished = false;  ///< False if it stopped early and can be resumed.
  double seconds = 0;
  std::vector<std::string> warnings{};
};

/// Runs a freshly opened pipeline, once, into `options.out`. A node's failure is thrown, with the
/// node's name, after the jobs in flight have ended.
RunResult run(Pipeline& pipeline, const RunOptions& options);

}  // namespace sparseflow
