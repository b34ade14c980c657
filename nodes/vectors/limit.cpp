#include "nodes/builtin.hpp"
#include "pipeline/team/team.hpp"

namespace sparseflow {
namespace {

/// On several ranks, each passes on its own part of the first items. Where only the whole stream
/// can tell which vectors those are, every rank sees it, and this node deals them.
class Limit final : public Stateful {
 public:
  explicit Limit(Setup& setup)
      : count_(setup.params().integer("count")),
        left_(count_),
        per_turn_(setup.input.per_turn),
        deals_(setup.input.kind == Kind::vectors && !setup.input.regular) {
    if (setup.input.kind != Kind::frames) setup.output.mixed_by = setup.step.name;
    setup.positional = !(setup.input.items <= static_cast<double>(count_));
    setup.output.items = std::fmin(setup.input.items, left_);
    setup.spread = deals_ ? Spread::deals : Spread::local;
    if (!deals_) return;
    setup.output.per_turn = Team::kVectorsPerTurn;
    setup.output.regular = true;
  }

  void join(Team& team) override {
    if (deals_) {
      dealing_to_ = &team;
    } else {
      left_ = team.share_of(left_, per_turn_);
    }
  }

  void push(const Chunk& input) override {
    const Chunk kept = first_items(input, left_);
    ready_ = dealing_to_ != nullptr ? own_turns(*std::get<VectorsPtr>(kept)) : kept;
    left_ -= item_count(kept);
  }

  std::optional<Chunk> pull() override { return std::exchange(ready_, std::nullopt); }
  bool satisfied() const override { return left_ == 0; }
  void persist(Archive& archive) override { archive("left", left_); }

 private:
  VectorsPtr own_turns(const Vectors& all) const {
    const auto turn_of = [&](size_t i) { return (count_ - left_ + i) / Team::kVectorsPerTurn; };
    const auto owned = [&](size_t count) {
      return dealing_to_->share_of(count_ - left_ + count, Team::kVectorsPerTurn);
    };
    Vectors own(owned(all.size()) - owned(0), all.values.shape(1));
    for (size_t i = 0, next = 0; i < all.size(); ++i) {
      if (!dealing_to_->has_turn(turn_of(i))) continue;
      own.copy_from(all, i, next);
      own.origins[next++].turn = turn_of(i);
    }
    return share(std::move(own));
  }

  size_t count_;
  size_t left_;
  double per_turn_;
  bool deals_;
  const Team* dealing_to_ = nullptr;
  std::optional<Chunk> ready_;
};

}  // namespace

NodeType limit_type() {
  return {.name = "limit",
          .help = "Passes on the first items, then ends its branch.",
          .inputs = {Kind::frames, Kind::vectors, Kind::codes},
          .output = std::nullopt,
          .params = {Param::integer("count", 0, Param::kUnbounded,
                                    "Frames, vectors or codes to keep.")},
          .create = construct<Limit>};
}

}  // namespace sparseflow
