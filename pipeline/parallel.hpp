#pragma once

#include <cstddef>
#include <functional>

namespace sparseflow {

/// Calls `body(begin, end)` on consecutive blocks of 0 .. count, in parallel. The blocks depend on
/// `block` alone, so results do not depend on the number of threads.
void for_blocks(std::size_t count, std::size_t block,
                const std::function<void(std::size_t, std::size_t)>& body);

/// Runs `body` with at most `threads` threads for the graphs and loops inside it.
void with_threads(std::size_t threads, const std::function<void()>& body);

/// Runs `body` and the loops inside it on the calling thread alone.
void on_this_thread(const std::function<void()>& body);

/// The most threads that a loop here can have.
std::size_t current_threads();

/// The number of CPUs that this process may run on, or its cgroup's quota if that is lower.
std::size_t available_threads();

}  // namespace sparseflow
