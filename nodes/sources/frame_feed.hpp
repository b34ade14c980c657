#pragma once

#include <future>

#include "pipeline/run.hpp"

namespace sparseflow {

/// Runs a pipeline on frames that the program pushes from its own loop.
class FrameFeed {
 public:
  /// For frames of 1 or 3 channels, and any sizes.
  explicit FrameFeed(size_t channels = 1);
  FrameFeed(const FrameFeed&) = delete;
  FrameFeed& operator=(const FrameFeed&) = delete;
  /// Stops a run that has not been finished, and waits for it.
  ~FrameFeed();

  /// The source of the frames, for a `Registry`. One node of a config may have this type.
  NodeType node_type(const std::string& name = "feed") const;

  /// Starts the run on threads of its own. It cannot be resumed, and `options.stop` is the feed's.
  void start(Config config, RunOptions options);
  /// Takes rows × columns × channels, and waits while the pipeline is behind. False once the run
  /// has ended, by a `limit` or an error.
  bool push(xt::xtensor<float, 3> pixels);
  /// Ends the stream, waits for the run, and throws its error if it had one.
  RunResult finish();

 private:
  struct Queue;
  class Source;

  std::shared_ptr<Queue> queue_;
  std::atomic<bool> stop_ = false;
  std::future<RunResult> result_;
};

}  // namespace sparseflow
