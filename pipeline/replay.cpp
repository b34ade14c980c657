#include "pipeline/replay.hpp"

#include "pipeline/team/team.hpp"

namespace sparseflow {
namespace {

class Recorder final : public Stateful {
 public:
  Recorder(VectorReservoir& memory, std::uint64_t count) : memory_(memory), left_(count) {}

  void join(Team& team) override {
    if (left_ != UINT64_MAX) left_ = team.share_of(left_, 1);
  }

  void push(const Chunk& input) override {
    const Vectors& in = *std::get<VectorsPtr>(input);
    for (size_t i = 0; i < in.size() && left_ > 0; ++i, --left_) {
      if (is_zero(row(in.values, i))) continue;
      // The turn becomes the vector's place in the stream, by which the review is put in order.
      if (Origin* kept = memory_.offer(in, i)) kept->turn = memory_.seen();
    }
  }

  bool satisfied() const override { return left_ == 0; }
  void persist(Archive& archive) override { archive("left", left_); }

 private:
  VectorReservoir& memory_;
  std::uint64_t left_;
};

class Replayer final : public Stateful {
 public:
  Replayer(Learner& learner, const Setup& setup, const VectorReservoir& memory, Team& team)
      : learner_(learner),
        reviewed_(setup.replay.reviewed),
        random_(setup.random.fork("replay").fork(team.rank())),
        memory_(memory),
        team_(team) {}

  std::optional<Chunk> pull() override {
    if (!has_reviewed_ && !review()) return Chunk();
    if (given_ == count_) return std::nullopt;
    const size_t dimension = memory_.held().values.shape(1);
    const size_t size = memory_.size();
    Vectors out(std::min<std::uint64_t>(vectors_per_chunk(dimension), count_ - given_), dimension);
    for (size_t i = 0; i < out.size(); ++i, ++given_)
      out.copy_from(memory_.held(), permuted(given_ % size, size, random_.fork(given_ / size)), i);
    return share(std::move(out));
  }

  void persist(Archive& archive) override {
    archive("has_reviewed", has_reviewed_);
    archive("count", count_);
    archive("given", given_);
  }

 private:
  /// Every rank's learner reviews the same sample. False if the other ranks are not ready.
  bool review() {
    const auto sizes = team_.meet({memory_.size()});
    if (!sizes) return false;
    VectorQueue own;
    if (memory_.size() > 0) own.push(share(memory_.part(0, std::min(reviewed_, memory_.size()))));
    const auto sample = team_.pool(own, reviewed_);
    if (!sample) return false;
    has_reviewed_ = true;
    if (*sample) count_ = team_.part_of(learner_.review(**sample), *sizes);
    return true;
  }

  Learner& learner_;
  size_t reviewed_;
  Random random_;
  const VectorReservoir& memory_;
  Team& team_;
  bool has_reviewed_ = false;
  std::uint64_t count_ = 0;
  std::uint64_t given_ = 0;
};

}  // namespace

VectorReservoir make_memory(const Setup& learner, const Team& team) {
  return {(learner.replay.capacity + team.size() - 1) / team.size(), learner.input.dimension,
          std::fmin(learner.input.items, learner.replay.from_first) / team.size(),
          learner.random.fork("memory").fork(team.rank())};
}

std::unique_ptr<Stateful> make_recorder(VectorReservoir& memory, const ReplayMemory& wanted) {
  return std::make_unique<Recorder>(memory, wanted.from_first);
}

std::unique_ptr<Stateful> make_replayer(Learner& learner, const Setup& setup,
                                        const VectorReservoir& memory, Team& team) {
  return std::make_unique<Replayer>(learner, setup, memory, team);
}

}  // namespace sparseflow
