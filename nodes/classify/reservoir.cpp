#include "nodes/builtin.hpp"
#include "pipeline/team/team.hpp"

namespace sparseflow {
namespace {

/// Fisher and Yates's shuffle in its growing form, keeping only the first `count` places.
class Reservoir final : public Stateful {
 public:
  explicit Reservoir(Setup& setup)
      : count_(setup.params().integer("count")),
        held_(0, setup.input.dimension),
        random_(setup.random) {
    setup.output.mixed_by = setup.step.name;
    setup.output.items = std::fmin(setup.input.items, count_);
    setup.output.regular = false;
    setup.spread = Spread::meets;
    setup.memory.buffered = count_;
  }

  void push(const Chunk& input) override {
    const Vectors& in = *std::get<VectorsPtr>(input);
    for (size_t i = 0; i < in.size(); ++i, ++seen_) {
      const size_t place = random_.fork(seen_).below(seen_ + 1);
      if (place >= count_) continue;
      if (seen_ < count_) {
        if (seen_ == held_.size()) grow();
        if (place < seen_) held_.copy_from(held_, place, seen_);
      }
      held_.copy_from(in, i, place);
    }
  }

  void join(Team& team) override {
    team_ = &team;
    random_ = random_.fork(team.rank());
  }

  void finish() override {
    ready_ = std::min(seen_, count_);
    to_meet_ = team_ != nullptr;
  }

  std::optional<Chunk> pull() override {
    if (to_meet_ && !keep_own_part()) return Chunk();
    if (ready_ == 0) return std::nullopt;
    Vectors out(std::min<size_t>(ready_, vectors_per_chunk(dimension())), dimension());
    out.copy_from(held_, ready_ - out.size(), 0, out.size());
    if (team_ != nullptr) team_->interleave(out, count_ - ready_);
    ready_ -= out.size();
    if (ready_ == 0) held_ = Vectors(0, dimension());
    return share(std::move(out));
  }

  void persist(Archive& archive) override {
    archive("held", held_);
    archive("seen", seen_);
    archive("ready", ready_);
    if (archive.since_format(3)) archive("to_meet", to_meet_);
  }

 private:
  /// The ranks keep `count` together, each in proportion to what it has seen.
  bool keep_own_part() {
    const auto all = team_->meet({seen_});
    if (!all) return false;
    long double before = 0;
    long double total = 0;
    for (size_t rank = 0; rank < all->size(); ++rank) {
      if (rank == team_->rank()) before = total;
      total += (*all)[rank][0];
    }
    const auto kept_of = [&](long double seen) { return std::llround(seen * count_ / total); };
    if (total > count_) ready_ = kept_of(before + seen_) - kept_of(before);
    to_meet_ = false;
    return true;
  }

  size_t dimension() const { return held_.values.shape(1); }

  void grow() {
    Vectors larger(std::min(count_, 2 * seen_ + 1), dimension());
    larger.values.fill(0);
    larger.copy_from(held_, 0, 0, held_.size());
    held_ = std::move(larger);
  }

  std::uint64_t count_;
  Vectors held_;
  Random random_;
  Team* team_ = nullptr;
  bool to_meet_ = false;
  std::uint64_t seen_ = 0;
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
