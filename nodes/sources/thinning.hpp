#pragma once

#include <algorithm>
#include <cstdint>

namespace sparseflow {

/// Picks `picks` of `items`, evenly spread, in runs of `run` consecutive ones.
struct Thinning {
  std::uint64_t items = 0;
  std::uint64_t picks = 0;
  std::uint64_t run = 1;

  /// The thinning of one of several passes that give `total` items together. All but the last are
  /// whole.
  static Thinning of_pass(std::uint64_t pass, std::uint64_t items, std::uint64_t total,
                          std::uint64_t run) {
    return {items, std::min(items, total - std::min(total, pass * items)), run};
  }

  bool skips() const { return picks < items; }
  /// Whether items are passed over, or may be, just before this pick.
  bool starts_run(std::uint64_t pick) const { return skips() && pick % run == 0; }
  /// The item that is picked as this number, both from 0.
  std::uint64_t item(std::uint64_t pick) const {
    if (!skips()) return pick;
    const long double first = pick - pick % run;
    return static_cast<std::uint64_t>(first * items / picks) + pick % run;
  }
};

/// The length of the runs for a node that needs this many consecutive frames. Twice that lets more
/// than half of the frames end a window.
inline std::uint64_t run_for(std::uint64_t consecutive) {
  return consecutive > 1 ? 2 * consecutive : 1;
}

}  // namespace sparseflow
