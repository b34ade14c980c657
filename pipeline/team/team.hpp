#pragma once

#include <atomic>
#include <optional>

#include "pipeline/team/network.hpp"
#include "pipeline/vector_queue.hpp"

namespace sparseflow {

/// How the ranks of a run agree. Each exchange opens with a meeting, to which a rank comes either
/// with work or because its graph has halted. Work goes ahead only if all came with it, so every
/// rank's checkpoint has the same exchanges behind it.
///
/// A stream is dealt to the ranks in turns: see `Origin::turn`.
class Team {
 public:
  /// Vectors in a turn, where they are not cut from frames.
  static constexpr size_t kVectorsPerTurn = 128;

  explicit Team(Network& network) : network_(network) {}

  size_t rank() const { return network_.rank(); }
  size_t size() const { return network_.size(); }
  bool has_turn(std::uint64_t turn) const { return turn % size() == rank(); }
  /// Gives vectors in a mixed order a turn each, so that the ranks' alternate when they are
  /// gathered. `first` counts this rank's vectors before them.
  void interleave(Vectors& vectors, std::uint64_t first) const {
    for (Origin& origin : vectors.origins) origin.turn = first++ * size() + rank();
  }
  /// How many of a stream's first `count` items are this rank's, if each turn has `per_turn`.
  std::uint64_t share_of(std::uint64_t count, double per_turn) const;

  using Numbers = std::array<std::uint64_t, 3>;
  /// Waits for all ranks, and gives each one's numbers. The caller may then use `network`.
  /// Nothing if a rank has paused: the run then pauses too, and the caller must come again after.
  std::optional<std::vector<Numbers>> meet(Numbers own);
  /// This rank's part of `count`, if the parts are in proportion to the ranks' first numbers.
  std::uint64_t part_of(std::uint64_t count, const std::vector<Numbers>& all) const;
  Network& network() const { return network_; }
  bool interrupted() const { return interrupted_; }

  /// A meeting that gives every rank the same `wanted` vectors, or all that there are: the first
  /// ones of each rank, in shares as even as can be, in the order of their turns. Null if there are
  /// none.
  std::optional<VectorsPtr> pool(const VectorQueue& own, size_t wanted);

  struct Halt {
    bool ended;     ///< The stage has; else it has paused.
    bool stop;      ///< The run is to stop.
    bool troubled;  ///< An error is on its way to the end of a branch.
  };
  /// Waits until every graph has halted. The stage has ended if it has for all; the rest holds
  /// if it does for any.
  Halt muster(Halt own);

 private:
  enum class Call : std::uint64_t { work, pause, end };
  struct Word {
    Call call;
    Numbers numbers;
  };

  std::vector<Word> exchange(Word own);

  Network& network_;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace sparseflow
