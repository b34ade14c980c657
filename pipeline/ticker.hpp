#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "pipeline/parallel.hpp"

namespace sparseflow {

/// Calls a function a few times a second, on one thread of its own, while this object lives.
class Ticker {
 public:
  /// `tick` must not throw.
  explicit Ticker(std::function<void()> tick)
      : thread_([tick = std::move(tick)](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          std::condition_variable_any alarm;
          while (!alarm.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
            on_this_thread(tick);
          }
        }) {}

 private:
  static constexpr std::chrono::milliseconds kInterval{200};

  std::jthread thread_;
};

}  // namespace sparseflow
