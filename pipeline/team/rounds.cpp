// A learner on several ranks. A round is one batch from each rank that still has any. Every rank
// learns from the whole round, so all hold the same dictionary.

#include <algorithm>
#include <bit>

#include "pipeline/graph/drivers.hpp"
#include "pipeline/team/parcel.hpp"
#include "pipeline/team/team.hpp"

namespace sparseflow::graph {
namespace {

/// The codes that go with a round's summed statistics, from all ranks together.
constexpr size_t kExcerpt = 64;

Codes joined(const std::vector<std::string>& parcels) {
  Codes all;
  VectorQueue samples;
  for (const std::string& bytes : parcels) {
    if (bytes.empty()) continue;
    const CodesPtr part = std::get<CodesPtr>(unpack(bytes));
    samples.push(part->samples);
    all.coefficients.append(part->coefficients, 0, part->coefficients.rows());
    all.errors.insert(all.errors.end(), part->errors.begin(), part->errors.end());
  }
  all.samples = samples.peek(samples.size()).joined();
  return all;
}

class RoundDriver final : public Driver {
 public:
  RoundDriver(Learner& node, std::filesystem::path folder, const Context& context)
      : node_(node),
        folder_(std::move(folder)),
        context_(context),
        team_(*context.team),
        loop_(*context.loop),
        traffic_(loop_.traffic) {}

  bool serial() const override { return true; }
  bool meets() const override { return true; }
  bool drains() const override { return !team_.interrupted(); }

  Action next(Inbox& inbox) override {
    if (agreed_) return {.task = std::exchange(agreed_, nullptr)};
    if (finished_) return {.finished = true};
    if (ended_ || (context_.only_reader && started_ && node_.satisfied())) {
      finished_ = true;
      return {.task = [this] { return finish(); }};
    }
    if (started_ && !batch_) {
      if (auto chunk = inbox.take()) batch_ = std::get<CodesPtr>(*chunk);
    }
    if (!batch_ && first_samples_.size() == 0) {
      if (!inbox.exhausted()) return {};
      if (inbox.error()) return {.finished = true};
    }
    return {.task =
                [this] {
                  started_ ? hold_round() : pool_start();
                  return Outcome{};
                },
            .waits = true};
  }

  void on_start(const Start& start) override { first_samples_.push(start.samples.joined()); }

  void persist(Archive& archive) override {
    archive("started", started_);
    archive("ended", ended_);
    archive("finished", finished_);
    archive("first_samples", first_samples_);
    archive("batch", batch_);
    if (archive.since_format(4)) return;
    archive("traffic", traffic_);
    loop_.persist_with(node_, archive);
  }

 private:
  void pool_start() {
    const auto samples = team_.pool(first_samples_, node_.start_samples());
    if (!samples) return;
    ended_ = !*samples;
    if (ended_) return;
    first_samples_ = {};
    started_ = true;
    agreed_ = [this, samples = *samples] { return start_learner(node_, loop_, *samples); };
  }

  void hold_round() {
    const std::uint64_t hash =
        std::has_single_bit(traffic_.rounds) ? hash_of(node_.dictionary()->atoms) : 0;
    const auto offers = team_.meet({batch_ ? batch_->samples->size() : 0, hash});
    if (!offers) return;
    size_t samples = 0;
    for (const Team::Numbers& offer : *offers) {
      samples += offer[0];
      if (offer[1] != hash)
        throw DataError(
            "the ranks' dictionaries have come apart; they need one build and one kind of CPU");
    }
    ended_ = samples == 0;
    if (ended_) return;

    CodesPtr own = std::exchange(batch_, nullptr);
    std::vector<float> sums;
    if (const size_t size = node_.summary_size(); size > 0) {
      // A batch from a checkpoint before format 4 has no sums.
      if (own) sums = own->sums;
      sums.resize(size);
      if (own && own->sums.empty()) node_.summarize(*own, sums);
      if (own) own = excerpt(*own, (kExcerpt + team_.size() - 1) / team_.size());
      team_.network().sum(sums);
      ++traffic_.summed_rounds;
    }
    const std::vector<std::string> parcels = team_.network().gather(own ? pack(own) : "");
    ++traffic_.rounds;
    traffic_.bytes += sums.size() * sizeof(float);
    for (const std::string& parcel : parcels) traffic_.bytes += parcel.size();
    Codes codes = joined(parcels);
    codes.dictionary = node_.dictionary();
    agreed_ = [this, samples, codes = share(std::move(codes)), sums = share(std::move(sums))] {
      return learned(
          node_, sums->empty() ? node_.learn(*codes) : node_.learn_summed(*codes, samples, *sums),
          samples);
    };
  }

  Outcome finish() {
    Outcome outcome = end_learning(node_, context_, folder_);
    const auto whole = [](std::uint64_t number) { return static_cast<std::int64_t>(number); };
    outcome.findings.insert(outcome.findings.end(),
                            {{"rounds", whole(traffic_.rounds)},
                             {"summed_rounds", whole(traffic_.summed_rounds)},
                             {"exchanged_bytes", whole(traffic_.bytes)}});
    return outcome;
  }

  Learner& node_;
  std::filesystem::path folder_;
  Context context_;
  Team& team_;
  LoopState& loop_;
  LoopState::Traffic& traffic_;
  VectorQueue first_samples_;
  CodesPtr batch_;        ///< This rank's part of the next round.
  Task agreed_;           ///< Learns from what the last meeting brought, before any pause.
  bool started_ = false;  ///< The coder has its first dictionary of this step.
  bool ended_ = false;    ///< No rank has a further batch.
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Driver> make_round_driver(Learner& node, const std::filesystem::path& folder,
                                          const Context& context) {
  return std::make_unique<RoundDriver>(node, folder, context);
}

}  // namespace sparseflow::graph
