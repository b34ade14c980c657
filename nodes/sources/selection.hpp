#pragma once

#include <bit>

#include "pipeline/params.hpp"
#include "pipeline/random.hpp"

namespace sparseflow {

/// The parameters with which a source picks from its items.
inline Param start_param() {
  return Param::integer("start", 0, Param::kUnbounded, "How many to skip at the beginning.")
      .with_default(0);
}

inline Param count_param() {
  return Param::integer("count", 1, Param::kUnbounded,
                        "The most to take in one pass. Default: all.")
      .optional();
}

inline Param repeat_param() {
  return Param::integer("repeat", 1, Param::kUnbounded, "Passes over what was picked.")
      .with_default(1);
}

inline Param variable_param() {
  return Param::text("variable", "The array in a MAT or .npz file. Default: the only one.")
      .optional();
}

/// Entry `index` of a random permutation of 0 .. count - 1, which takes no memory: a Feistel
/// network permutes the numbers up to a power of 4, and is applied until the result is in range.
inline std::uint64_t permuted(std::uint64_t index, std::uint64_t count, const Random& random) {
  const int half = std::max(3, static_cast<int>(std::bit_width(count - 1) + 1) / 2);
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  do {
    for (std::uint64_t round = 0; round < 6; ++round) {
      const std::uint64_t low = index & mask;
      index = low << half | ((index >> half) ^ (random.fork(low << 3 | round).bits() & mask));
    }
  } while (index >= count);
  return index;
}

}  // namespace sparseflow
