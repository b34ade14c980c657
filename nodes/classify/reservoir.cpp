#include "nodes/builtin.hpp"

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

  void finish() override { ready_ = std::min(seen_, count_); }

  std::optional<Chunk> pull() override {
    if (ready_ == 0) return std::nullopt;
    Vectors out(std::min<size_t>(ready_, vectors_per_chunk(dimension())), dimension());
    ready_ -= out.size();
    out.copy_from(held_, ready_, 0, out.size());
    if (ready_ == 0) held_ = Vectors(0, dimension());
    return share(std::move(out));
  }

  void persist(Archive& archive) override {
    archive("held", held_);
    archive("seen", seen_);
    archive("ready", ready_);
  }

 private:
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
