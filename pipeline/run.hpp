#pragma once

#include <atomic>
#include <limits>

#include "pipeline/pipeline.hpp"
#include "pipeline/progress.hpp"
#include "pipeline/team/network.hpp"

namespace sparseflow {

/// The last file that a run writes; a folder that has it holds a finished run.
inline constexpr const char* kSummaryFile = "summary.json";

struct RunOptions {
  std::filesystem::path out;
  size_t threads = 0;  ///< 0: one for each CPU.
  size_t window = 0;   ///< Chunks in flight on an edge. 0: two more than the threads.
  bool resume = false;
  /// Once the time has passed or the flag is set, the run saves a checkpoint and returns.
  double max_seconds = std::numeric_limits<double>::infinity();
  const std::atomic<bool>* stop = nullptr;
  /// Called a few times a second and once at the end, from any thread, one call at a time. The run
  /// goes on meanwhile.
  std::function<void(const Progress&)> on_progress{};
  /// Called with each dictionary that a learner makes, from any thread, one call at a time. That
  /// learner waits for it.
  std::function<void(const std::string& learner, const DictionaryPtr&)> on_dictionary{};
  /// The ranks that share the run. After an error on one, the caller must `abort` the others.
  Network* network = nullptr;
};

/// With the threads and the window that a run would use.
RunOptions resolved(RunOptions options);

struct RunResult {
  bool finished = false;  ///< False if it stopped early and can be resumed.
  double seconds = 0;
  std::vector<std::string> warnings{};
};

/// Runs a freshly opened pipeline, once, into `options.out`. A node's failure is thrown, with the
/// node's name, after the jobs in flight have ended. A run that cannot fit in memory is refused.
RunResult run(Pipeline& pipeline, const RunOptions& options);

}  // namespace sparseflow
