#pragma once

#include "pipeline/pipeline.hpp"

namespace sparseflow {

/// Bytes, for frames of the first one's size.
struct MemoryEstimate {
  double least = 0;     ///< What no schedule could do without.
  double peak = 0;      ///< With every edge full and every thread busy, or during a checkpoint.
  std::string largest;  ///< The node that takes most.
};

/// `threads` is as in `RunOptions`.
MemoryEstimate estimate_memory(const Pipeline& pipeline, size_t threads = 0);

/// Throws if the run cannot fit in the memory that it may use. Gives a warning if it might not,
/// with this many `ranks` on the machine.
std::vector<std::string> check_memory(const MemoryEstimate& estimate, size_t ranks = 1);

/// Such as "1.5 GiB".
std::string bytes_text(double bytes);

}  // namespace sparseflow
