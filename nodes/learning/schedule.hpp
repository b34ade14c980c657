#pragma once

#include <optional>

#include "pipeline/archive.hpp"

namespace sparseflow {

/// Plans a learner's course. Its step falls from full size to zero, over the stream if the length
/// of that is known. A replay follows if the stream was short, if it was ordered, or if the step
/// had not come to zero by its end.
class Schedule {
 public:
  struct Options {
    double expected = NAN;  ///< About how many samples the stream has, if that is known.
    double least = 0;       ///< A shorter stream is topped up to this many samples.
    double closing = 0;     ///< The samples over which a replay takes a full step down to zero.
    std::optional<std::uint64_t> replay{};  ///< The samples to replay, if the user has said.
  };

  explicit Schedule(const Options& options) : options_(options) {}

  /// The share of its full size that the step has for the next `samples`.
  double level(size_t samples) const;
  /// Counts samples, of which `filled` are not blank.
  void advance(size_t samples, size_t filled);
  /// The stream has ended. Returns how many samples to replay.
  std::uint64_t plan_replay(bool ordered);

  /// Takes up a run that has had this many samples, and that has no memory to replay from.
  void take_up(std::uint64_t samples) {
    state_ = {.seen = samples, .taught = samples, .online = 1};
  }
  void persist(Archive& archive) { archive("state", state_); }

 private:
  /// The samples to replay for a stream of this length, were it mixed.
  double top_up(double length) const;

  struct State {
    std::uint64_t seen = 0;
    std::uint64_t taught = 0;
    double last_level = 1;  ///< At the last batch of the stream that was not blank.
    std::uint64_t replay = 0;
    std::uint64_t replayed = 0;
    std::uint64_t online = 0;  ///< 1 if no replay can follow.
  };

  Options options_;
  State state_;
};

}  // namespace sparseflow
