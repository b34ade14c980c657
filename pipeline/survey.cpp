#include "pipeline/survey.hpp"

#include <algorithm>

#include "pipeline/vector_reservoir.hpp"

namespace sparseflow {
namespace {

/// Vectors of one turn are alike, so a sample comes from at least this many.
constexpr double kLeastTurns = 128;
/// The source gives this many times the vectors that are wanted, since some may be blank.
constexpr double kSpare = 2;

/// The survey for this node alone, unless its input cannot be run ahead or need not be.
std::optional<Survey> survey_of(const Pipeline& pipeline, size_t node) {
  const Plan& plan = pipeline.plan();
  const size_t wanted = pipeline.setup(node).survey;
  if (wanted == 0) return std::nullopt;
  const std::vector<size_t> chain = plan.chain(surveyed_input(plan, node));
  const Stream& input = pipeline.output(chain.back());
  const auto any = [&](const auto& holds) { return std::ranges::any_of(chain, holds); };
  // A coder is always surveyed, or each rank would measure its own first vectors.
  const bool first_will_do = input.even && pipeline.output(node).kind != Kind::codes;
  if (first_will_do || !pipeline.setup(chain.front()).thins ||
      any([&](size_t i) { return plan.nodes[i].feeds_dictionary; }))
    return std::nullopt;
  const bool positional = any([&](size_t i) { return pipeline.setup(i).positional; });
  const double turns = std::clamp(std::ceil(kSpare * wanted / input.per_turn), kLeastTurns, 0x1p53);
  return Survey{{node}, chain.front(), positional ? 0 : static_cast<std::uint64_t>(turns)};
}

class Surveyor final : public Stateful {
 public:
  /// It reads up to `most` vectors.
  Surveyor(Node& node, const Setup& setup, double most, bool& started)
      : node_(node),
        skips_zeros_(dynamic_cast<Learner*>(&node) != nullptr),
        most_(most),
        started_(started),
        sample_(setup.survey, setup.input.dimension, NAN, setup.random.fork("survey")) {}

  void push(const Chunk& input) override {
    const Vectors& in = *std::get<VectorsPtr>(input);
    for (size_t i = 0; i < in.size() && !satisfied(); ++i, ++read_) {
      if (!skips_zeros_ || !is_zero(row(in.values, i))) sample_.offer(in, i);
    }
  }

  bool satisfied() const override { return static_cast<double>(read_) >= most_; }

  void finish() override {
    const Vectors sample = sample_.part(0, sample_.size());
    sample_.release();
    started_ = sample.size() > 0 && node_.survey(sample);
  }

  void persist(Archive& archive) override {
    archive("sample", sample_);
    archive("read", read_);
  }

 private:
  Node& node_;
  bool skips_zeros_;
  double most_;
  bool& started_;
  VectorReservoir sample_;
  std::uint64_t read_ = 0;
};

}  // namespace

size_t surveyed_input(const Plan& plan, size_t node) {
  const size_t input = plan.nodes[node].input.value_or(0);
  const Plan::Links& above = plan.nodes[input];
  return above.feeds_dictionary && above.dictionary == node ? above.input.value_or(0) : input;
}

std::optional<Survey> next_survey(const Pipeline& pipeline, size_t stage,
                                  const std::vector<size_t>& done) {
  const Plan& plan = pipeline.plan();
  std::set<size_t> members;
  for (const size_t node : plan.stages[stage]) {
    members.insert(node);
    if (const auto held_out = plan.nodes[node].validate) {
      for (const size_t above : plan.chain(*held_out)) members.insert(above);
    }
  }
  std::optional<Survey> next;
  std::set<size_t> waiting;
  for (const size_t node : plan.order) {
    if (!members.contains(node) || std::ranges::count(done, node) > 0) continue;
    const std::optional<Survey> own = survey_of(pipeline, node);
    if (!own) continue;
    const bool ready = std::ranges::none_of(plan.chain(node),
                                            [&](size_t above) { return waiting.contains(above); });
    waiting.insert(node);
    // Nodes share a run only if each would have asked for it, so none changes another's sample.
    if (!next) {
      next = own;
    } else if (ready && own->source == next->source && own->turns == next->turns) {
      next->nodes.push_back(node);
    }
  }
  return next;
}

std::unique_ptr<Stateful> make_surveyor(const Pipeline& pipeline, const Survey& survey, size_t node,
                                        bool& started) {
  const Setup& setup = pipeline.setup(node);
  // Where the source is not thinned, one pass stands for them all.
  const bool whole = survey.turns > 0 || std::isnan(setup.input.per_pass);
  const double most = whole ? INFINITY : std::max(setup.input.per_pass, kSpare * setup.survey);
  return std::make_unique<Surveyor>(pipeline.node(node), setup, most, started);
}

}  // namespace sparseflow
