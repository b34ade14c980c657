#include "nodes/builtin.hpp"
#include "pipeline/team/team.hpp"
#include "pipeline/vector_reservoir.hpp"

namespace sparseflow {
namespace {

class Reservoir final : public Stateful {
 public:
  explicit Reservoir(Setup& setup)
      : count_(setup.params().integer("count")),
        per_chunk_(vectors_per_chunk(setup.input.dimension)),
        sample_(count_, setup.input.dimension, setup.input.items, setup.random) {
    setup.output.even = true;
    setup.output.mixed_by = setup.step.name;
    setup.output.items = std::fmin(setup.input.items, count_);
    setup.output.regular = false;
    setup.spread = Spread::meets;
    setup.memory.buffered = count_;
  }

  void push(const Chunk& input) override {
    const Vectors& in = *std::get<VectorsPtr>(input);
    for (size_t i = 0; i < in.size(); ++i) sample_.offer(in, i);
  }

  void join(Team& team) override {
    team_ = &team;
    sample_.fork(team.rank());
  }

  void finish() override {
    ready_ = sample_.size();
    to_meet_ = team_ != nullptr;
  }

  std::optional<Chunk> pull() override {
    if (to_meet_ && !keep_own_part()) return Chunk();
    if (ready_ == 0) return std::nullopt;
    const size_t count = std::min<size_t>(ready_, per_chunk_);
    Vectors out = sample_.part(ready_ - count, count);
    if (team_ != nullptr) team_->interleave(out, count_ - ready_);
    ready_ -= out.size();
    if (ready_ == 0) sample_.release();
    return share(std::move(out));
  }

  void persist(Archive& archive) override {
    sample_.persist(archive);
    archive("ready", ready_);
    archive("to_meet", to_meet_);
  }

 private:
  /// The ranks keep `count` together, each in proportion to what it has seen.
  bool keep_own_part() {
    const auto all = team_->meet({sample_.seen()});
    if (!all) return false;
    ready_ = std::min(sample_.seen(), team_->part_of(count_, *all));
    to_meet_ = false;
    return true;
  }

  std::uint64_t count_;
  size_t per_chunk_;
  VectorReservoir sample_;
  Team* team_ = nullptr;
  bool to_meet_ = false;
  std::uint64_t ready_ = 0;  ///< Vectors still to give out, once the input has ended.
};

}  // namespace

NodeType reservoir_type() {
  return {.name = "reservoir",
          .help = "Reads its whole input, then gives an even sample of it in random order.",
          .inputs = {Kind::vectors},
          .output = Kind::vectors,
          .params = {Param::integer("count", 1, std::int64_t{1} << 32,
                                    "Vectors to keep; a shorter stream is kept whole.")},
          .create = construct<Reservoir>};
}

}  // namespace sparseflow
