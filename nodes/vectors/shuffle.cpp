#include <algorithm>

#include "nodes/builtin.hpp"
#include "pipeline/team/team.hpp"

namespace sparseflow {
namespace {

/// Once the buffer is full, each new vector replaces a random one, which goes out.
class Shuffle final : public Stateful {
 public:
  explicit Shuffle(Setup& setup)
      : capacity_(setup.params().integer("buffer")),
        dimension_(setup.input.dimension),
        random_(setup.random) {
    setup.output.mixed_by = setup.step.name;
    setup.output.regular = false;
    setup.spread = Spread::local;
    setup.memory.buffered = capacity_;
  }

  void join(Team& team) override {
    team_ = &team;
    random_ = random_.fork(team.rank());
  }

  void push(const Chunk& input) override {
    const Vectors& in = *std::get<VectorsPtr>(input);
    const size_t stored = std::min(in.size(), capacity_ - origins_.size());
    // Reserved memory costs nothing until it is used, but a huge reservation could be refused.
    values_.reserve(std::min(capacity_ * dimension_, size_t{1} << 28));
    values_.insert(values_.end(), in.values.data(), in.values.data() + stored * dimension_);
    origins_.insert(origins_.end(), in.origins.data(), in.origins.data() + stored);
    if (stored == in.size()) return;
    Vectors out(in.size() - stored, dimension_);
    for (size_t i = 0; i < out.size(); ++i) {
      replace_random(out, i, row(in.values, stored + i), in.origins[stored + i]);
    }
    ready_ = dealt(std::move(out));
  }

  void finish() override { draining_ = true; }

  std::optional<Chunk> pull() override {
    if (ready_) return std::exchange(ready_, nullptr);
    if (!draining_ || origins_.empty()) return std::nullopt;
    Vectors out(std::min(origins_.size(), vectors_per_chunk(dimension_)), dimension_);
    for (size_t i = 0; i < out.size(); ++i) {
      replace_random(out, i, std::span(values_).last(dimension_), origins_.back());
      values_.resize(values_.size() - dimension_);
      origins_.pop_back();
    }
    return dealt(std::move(out));
  }

  void persist(Archive& archive) override {
    archive("values", values_);
    archive("origins", origins_);
    archive("draws", draws_);
    archive("draining", draining_);
  }

 private:
  VectorsPtr dealt(Vectors out) const {
    if (team_ != nullptr) team_->interleave(out, draws_ - out.size());
    return share(std::move(out));
  }

  /// Moves a random vector of the buffer to `out`, and puts the given one in its place.
  void replace_random(Vectors& out, size_t i, std::span<const float> values, const Origin& origin) {
    const size_t slot = random_.fork(draws_++).below(origins_.size());
    float* held = &values_[slot * dimension_];
    std::copy_n(held, dimension_, row(out.values, i).data());
    std::memmove(held, values.data(), values.size_bytes());
    out.origins[i] = std::exchange(origins_[slot], Origin(origin));
  }

  size_t capacity_;
  size_t dimension_;
  Random random_;
  const Team* team_ = nullptr;
  std::vector<float> values_;
  std::vector<Origin> origins_;
  std::uint64_t draws_ = 0;
  bool draining_ = false;
  VectorsPtr ready_;
};

}  // namespace

NodeType shuffle_type() {
  return {.name = "shuffle",
          .help = "Mixes the order of vectors through a buffer.",
          .inputs = {Kind::vectors},
          .output = Kind::vectors,
          .params = {Param::integer("buffer", 1, std::int64_t{1} << 32, "Vectors held at a time.")
                         .with_default(16384)},
          .create = construct<Shuffle>};
}

}  // namespace sparseflow
