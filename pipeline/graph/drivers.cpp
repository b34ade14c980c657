#include "pipeline/graph/drivers.hpp"

#include <bit>

#include "pipeline/team/team.hpp"

namespace sparseflow::graph {
namespace {

namespace fs = std::filesystem;

Outcome outcome_of(std::optional<Chunk> chunk) {
  Outcome outcome;
  outcome.items = chunk ? item_count(*chunk) : 0;
  outcome.chunk = std::move(chunk);
  return outcome;
}

class TransformDriver final : public Driver {
 public:
  TransformDriver(const Transform& node, const Team* team) : node_(node), team_(team) {}

  bool serial() const override { return false; }

  Action next(Inbox& inbox) override {
    while (position_.part == parts_) {
      auto chunk = inbox.take();
      if (!chunk) return {.finished = inbox.exhausted()};
      input_ = std::move(*chunk);
      position_ = {std::exchange(seen_, seen_ + item_count(input_)), 0};
      // A frame gets the same random numbers on any rank, and no two ranks' vectors get the same.
      if (team_ != nullptr && std::holds_alternative<FramePtr>(input_))
        position_.item = origins_of(input_)[0].turn;
      if (team_ != nullptr && std::holds_alternative<VectorsPtr>(input_))
        position_.item += team_->rank() << 44;
      parts_ = node_.parts(input_);
    }
    Task task = [this, input = input_, at = position_] {
      return outcome_of(node_.apply(input, at));
    };
    if (++position_.part == parts_) input_ = {};
    return {.task = std::move(task)};
  }

  void persist(Archive& archive) override {
    archive("input", input_);
    archive("position", position_);
    archive("parts", parts_);
    archive("seen", seen_);
  }

 private:
  const Transform& node_;
  const Team* team_;
  Chunk input_;
  Transform::Position position_{0, 0};
  size_t parts_ = 0;
  std::uint64_t seen_ = 0;
};

class StatefulDriver final : public Driver {
 public:
  StatefulDriver(Stateful& node, bool has_output, const fs::path& folder, Team* team)
      : node_(node), has_output_(has_output), may_close_(team == nullptr) {
    if (team != nullptr) node_.join(*team);
    node_.begin(folder);
  }

  bool serial() const override { return true; }

  Action next(Inbox& inbox) override {
    if (may_have_more_) return {.task = [this] { return pull(); }};
    if (finished_) return {.finished = true};
    // Only input shows that the nodes above have met the other ranks, who would wait for them.
    if (!may_close_ && !inbox.heard()) return {};
    may_close_ = true;
    if (!node_.satisfied()) {
      if (auto chunk = inbox.take()) {
        return {.task = [this, input = std::move(*chunk)] {
          node_.push(input);
          Outcome outcome = pull();
          if (!has_output_) outcome.items = item_count(input);
          return outcome;
        }};
      }
      if (!inbox.exhausted()) return {};
      if (inbox.error()) return {.finished = true};
    }
    finished_ = true;
    return {.task = [this] {
      node_.finish();
      return pull();
    }};
  }

  void persist(Archive& archive) override {
    archive("may_have_more", may_have_more_);
    archive("finished", finished_);
    archive("may_close", may_close_);
    archive("node", node_);
  }

 private:
  Outcome pull() {
    auto chunk = node_.pull();
    may_have_more_ = chunk.has_value();
    Outcome outcome = outcome_of(std::move(chunk));
    outcome.findings = node_.take_findings();
    return outcome;
  }

  Stateful& node_;
  bool has_output_;
  bool may_close_;
  bool may_have_more_ = false;
  bool finished_ = false;
};

/// Cuts the stream into batches, and pairs batch t with snapshot max(0, t - lag).
class CoderDriver final : public Driver {
 public:
  CoderDriver(Coder& node, const Params& params, const Context& context)
      : node_(node),
        batch_(params.integer("batch")),
        lag_(params.integer_or("lag", 0)),
        score_every_((params.integer_or("validate_every", 1) + batch_ - 1) / batch_),
        context_(context),
        fixed_encode_(context.fixed && node.calibrated() ? node.bind(context.fixed) : nullptr),
        started_(context.fixed != nullptr) {}

  bool serial() const override { return false; }

  Action next(Inbox& inbox) override {
    const size_t wanted = !started_            ? context_.start_samples
                          : node_.calibrated() ? batch_
                                               : std::max(batch_, context_.start_samples);
    while (pending_.size() < wanted) {
      const auto chunk = inbox.take();
      if (!chunk) break;
      pending_.push(std::get<VectorsPtr>(*chunk));
    }
    if (pending_.size() < wanted) {
      if (!inbox.exhausted()) return {};
      if (pending_.size() == 0 || (inbox.error() && !started_)) return {.finished = true};
    }
    if (!std::exchange(started_, true)) return {.start = Start{pending_.peek(wanted)}};
    if (!context_.fixed && snapshots_.empty()) return {};
    if (!node_.calibrated() && node_.survey(*pending_.peek(wanted).joined()))
      fixed_encode_ = node_.bind(context_.fixed);
    return {.task = batch_task()};
  }

  void on_snapshot(const Snapshot& snapshot) override { snapshots_.push_back(snapshot.dictionary); }

  void persist(Archive& archive) override {
    archive("started", started_);
    pending_.persist(archive);
    archive("snapshots", snapshots_);
    archive("batches", batches_);
  }

 private:
  bool scores_this_batch() const {
    if (!context_.held_out || context_.fixed) return false;
    return batches_ % score_every_ == 0 ||
           (batches_ < score_every_ && std::has_single_bit(batches_));
  }

  Task batch_task() {
    const DictionaryPtr dictionary = context_.fixed ? context_.fixed : snapshots_.front();
    const bool scores = scores_this_batch();
    if (!context_.fixed && batches_ >= lag_) snapshots_.pop_front();
    ++batches_;
    // Blank vectors calibrate nothing, and have empty codes at any setting.
    const Coder::Encode bound = node_.calibrated() ? fixed_encode_ : node_.bind(dictionary);
    return [this, dictionary, bound, scores, run = pending_.take(batch_)] {
      const VectorsPtr samples = run.joined();
      Coder::Result result = (bound ? bound : node_.bind(dictionary))(*samples);
      Codes& codes = result.codes;
      codes.samples = samples;
      codes.dictionary = dictionary;
      if (const Learner* learner = context_.learner; learner && learner->summary_size() > 0) {
        codes.sums.resize(learner->summary_size());
        learner->summarize(codes, codes.sums);
      }
      codes.residuals = zeros(0, 0);
      Outcome outcome = outcome_of(share(std::move(codes)));
      outcome.figures = std::move(result.figures);
      if (scores)
        outcome.figures.push_back(node_.bind_exactly(dictionary)(*context_.held_out).figures.at(0));
      return outcome;
    };
  }

  Coder& node_;
  size_t batch_;
  size_t lag_;
  size_t score_every_;
  Context context_;
  Coder::Encode fixed_encode_;
  bool started_;
  VectorQueue pending_;
  std::deque<DictionaryPtr> snapshots_;
  std::uint64_t batches_ = 0;
};

class LearnerDriver final : public Driver {
 public:
  LearnerDriver(Learner& node, fs::path folder, const Context& context)
      : node_(node), folder_(std::move(folder)), context_(context), loop_(*context.loop) {}

  bool serial() const override { return true; }
  bool drains() const override { return true; }

  Action next(Inbox& inbox) override {
    if (first_samples_.count > 0) {
      return {.task = [this, run = std::exchange(first_samples_, {})] {
        return start_learner(node_, loop_, *run.joined());
      }};
    }
    if (!context_.only_reader || !loop_.started || !node_.satisfied()) {
      if (auto chunk = inbox.take())
        return {.task = [this, codes = std::get<CodesPtr>(*chunk)] { return learn(*codes); }};
      if (!inbox.exhausted()) return {};
    }
    if (inbox.error() || std::exchange(ended_, true)) return {.finished = true};
    return {.task = [this] { return end_learning(node_, context_, folder_); }};
  }

  void on_start(const Start& start) override { first_samples_ = start.samples; }

  void persist(Archive& archive) override {
    archive("finished", ended_);
    if (!archive.since_format(4)) loop_.persist_with(node_, archive);
  }

 private:
  Outcome learn(const Codes& codes) {
    const size_t samples = codes.samples->size();
    return learned(
        node_,
        codes.sums.empty() ? node_.learn(codes) : node_.learn_summed(codes, samples, codes.sums),
        samples);
  }

  Learner& node_;
  fs::path folder_;
  Context context_;
  LoopState& loop_;
  VectorQueue::Run first_samples_;
  bool ended_ = false;
};

}  // namespace

void LoopState::persist_with(Learner& learner, Archive& archive) {
  archive("started", started);
  archive("finished", finished);
  if (archive.since_format(4)) archive("traffic", traffic);
  if (started && !finished) archive("node", learner);
}

Outcome start_learner(Learner& node, LoopState& loop, const Vectors& samples) {
  if (!loop.started) node.start(samples);
  loop.started = true;
  return learned(node, {}, 0);
}

Outcome end_learning(Learner& node, const Context& context, const fs::path& folder) {
  if (!context.loop->started) throw no_samples();
  if (context.replay_follows) return {};
  node.finish();
  if (context.team == nullptr || context.team->rank() == 0) node.write(folder);
  context.loop->finished = true;
  Outcome outcome = learned(node, {}, 0);
  outcome.findings = node.take_findings();
  return outcome;
}

Outcome learned(const Learner& node, Figures figures, size_t samples) {
  Outcome outcome;
  outcome.figures = std::move(figures);
  outcome.items = samples;
  outcome.usage = node.usage();
  outcome.snapshot = node.dictionary();
  return outcome;
}

DataError no_samples() {
  return DataError("its input ended without a single vector to learn from");
}

std::unique_ptr<Driver> make_driver(Node& node, const Params& params, bool has_output,
                                    const Context& context, const fs::path& folder) {
  if (auto* transform = dynamic_cast<Transform*>(&node)) {
    return std::make_unique<TransformDriver>(*transform, context.team);
  }
  if (auto* coder = dynamic_cast<Coder*>(&node)) {
    return std::make_unique<CoderDriver>(*coder, params, context);
  }
  if (auto* learner = dynamic_cast<Learner*>(&node)) {
    if (context.team != nullptr) return make_round_driver(*learner, folder, context);
    return std::make_unique<LearnerDriver>(*learner, folder, context);
  }
  return std::make_unique<StatefulDriver>(dynamic_cast<Stateful&>(node), has_output, folder,
                                          context.team);
}

}  // namespace sparseflow::graph
