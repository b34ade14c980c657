#include "nodes/learning/schedule.hpp"

#include <algorithm>
#include <cmath>

namespace sparseflow {
namespace {

/// More passes than this over a few samples change nothing.
constexpr double kMostPasses = 400;
/// A stream may be this share longer or shorter than expected, and still end the fall of the step.
constexpr double kSlack = 0.05;

}  // namespace

double Schedule::top_up(double length) const {
  if (state_.online != 0) return 0;
  if (options_.replay) return static_cast<double>(*options_.replay);
  return std::max(0.0, std::min(options_.least, kMostPasses * length) - length);
}

double Schedule::level(size_t samples) const {
  const double middle = 0.5 * static_cast<double>(samples);
  if (state_.replay > 0)
    return state_.last_level * std::max(0.0, 1 - (state_.replayed + middle) / state_.replay);
  // A stream that runs well past its estimate is one of unknown length.
  if (!(state_.seen + middle <= (1 + kSlack) * options_.expected)) return 1;
  const double length = options_.expected - static_cast<double>(state_.seen - state_.taught);
  return std::max(0.0, 1 - (state_.taught + middle) / std::max(1.0, length + top_up(length)));
}

void Schedule::advance(size_t samples, size_t filled) {
  state_.taught += filled;
  if (state_.replay > 0) {
    state_.replayed += samples;
    return;
  }
  state_.seen += samples;
  if (filled > 0) state_.last_level = level(0);
}

std::uint64_t Schedule::plan_replay(bool ordered) {
  if (ordered) state_.last_level = 1;
  const auto taught = static_cast<double>(state_.taught);
  const double closing =
      state_.last_level > kSlack ? state_.last_level * std::min(options_.closing, taught) : 0;
  return state_.replay = options_.replay.value_or(std::llround(std::max(top_up(taught), closing)));
}

}  // namespace sparseflow
