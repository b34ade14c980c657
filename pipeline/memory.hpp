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

/// Why the run cannot fit in the memory that it may use, or else why it might not.
struct MemoryVerdict {
  bool fits = true;
  std::string message;  ///< Empty if there is room.
};
MemoryVerdict judge_memory(const MemoryEstimate& estimate);

/// Such as "1.5 GiB".
std::string bytes_text(double bytes);

}  // namespace sparseflow
