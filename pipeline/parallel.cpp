#include "pipeline/parallel.hpp"

#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>

#include "pipeline/machine.hpp"

namespace sparseflow {

using std::size_t;

void for_blocks(size_t count, size_t block, const std::function<void(size_t, size_t)>& body) {
  if (count == 0) return;
  if (count <= block) return body(0, count);
  // Isolated, so that a thread waiting here does not pick up another node's long job.
  tbb::this_task_arena::isolate([&] {
    tbb::parallel_for(
        size_t{0}, count, block, [&](size_t begin) { body(begin, std::min(begin + block, count)); },
        tbb::simple_partitioner());
  });
}

void with_threads(size_t threads, const std::function<void()>& body) {
  // TBB's pool stops at the CPU count unless it is raised.
  const tbb::global_control pool(tbb::global_control::max_allowed_parallelism,
                                 std::max(threads, available_threads()));
  tbb::task_arena(static_cast<int>(threads)).execute(body);
}

void on_this_thread(const std::function<void()>& body) { tbb::task_arena(1).execute(body); }

size_t current_threads() { return static_cast<size_t>(tbb::this_task_arena::max_concurrency()); }

size_t available_threads() {
  static const double quota = std::ceil(cgroup_allowance().cpus);
  return static_cast<size_t>(std::min<double>(tbb::info::default_concurrency(), quota));
}

}  // namespace sparseflow
