#include "nodes/builtin.hpp"
#include "pipeline/team/team.hpp"

namespace sparseflow {
namespace {

class Limit final : public Stateful {
 public:
  explicit Limit(Setup& setup)
      : left_(setup.params().integer("count")), per_turn_(setup.input.per_turn) {
    setup.spread = Spread::local;
    if (setup.input.kind != Kind::frames) setup.output.mixed_by = setup.step.name;
    setup.output.items = std::fmin(setup.input.items, left_);
  }

  void join(Team& team) override { left_ = team.share_of(left_, per_turn_); }

  void push(const Chunk& input) override {
    ready_ = first_items(input, left_);
    left_ -= item_count(*ready_);
  }

  std::optional<Chunk> pull() override { return std::exchange(ready_, std::nullopt); }
  bool satisfied() const override { return left_ == 0; }
  void persist(Archive& archive) override { archive("left", left_); }

 private:
  size_t left_;
  double per_turn_;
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
