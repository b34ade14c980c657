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
/// Sums also spare each rank the products of the others' codes, so they go until they are this many
/// times the codes' size.
constexpr double kSumsUpTo = 1.5;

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

size_t bytes_in(const Codes& codes) {
  return sizeof(float) * (codes.samples->values.size() + 2 * codes.coefficients.values.size()) +
         sizeof(Origin) * codes.samples->size();
}

class RoundDriver final : public Driver {
 public:
  RoundDriver(Learner& node, std::filesystem::path folder, bool only_reader, Team& team)
      : node_(node), folder_(std::move(folder)), only_reader_(only_reader), team_(team) {}

  bool serial() const override { return true; }
  bool meets() const override { return true; }
  bool drains() const override { return !team_.interrupted(); }

  Action next(Inbox& inbox) override {
    if (agreed_) return {.task = std::exchange(agreed_, nullptr)};
    if (finished_) return {.finished = true};
    if (ended_ || (only_reader_ && started_ && node_.satisfied())) {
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

  void write_unfinished() const override {
    if (started_ && !finished_ && team_.rank() == 0) node_.write(folder_);
  }

  void persist(Archive& archive) override {
    archive("started", started_);
    archive("ended", ended_);
    archive("finished", finished_);
    archive("first_samples", first_samples_);
    archive("batch", batch_);
    archive("traffic", traffic_);
    if (started_) archive("node", node_);
  }

 private:
  struct Traffic {
    std::uint64_t rounds = 0;
    std::uint64_t summed_rounds = 0;
    std::uint64_t bytes = 0;
  };

  void pool_start() {
    const auto samples = team_.pool(first_samples_, node_.start_samples());
    if (!samples) return;
    if (!*samples) throw no_samples();
    first_samples_ = {};
    started_ = true;
    agreed_ = [this, samples = *samples] { return start_learner(node_, *samples); };
  }

  void hold_round() {
    const std::uint64_t hash =
        std::has_single_bit(traffic_.rounds) ? hash_of(node_.dictionary()->atoms) : 0;
    const auto offers =
        team_.meet({batch_ ? batch_->samples->size() : 0, batch_ ? bytes_in(*batch_) : 0, hash});
    if (!offers) return;
    size_t samples = 0;
    size_t code_bytes = 0;
    for (const Team::Numbers& offer : *offers) {
      samples += offer[0];
      code_bytes += offer[1];
      if (offer[2] != hash)
        throw DataError(
            "the ranks' dictionaries have come apart; they need one build and one kind of CPU");
    }
    ended_ = samples == 0;
    if (ended_) return;

    CodesPtr own = std::exchange(batch_, nullptr);
    std::vector<float> sums;
    if (const size_t size = node_.summary_size();
        size > 0 && size * sizeof(float) < kSumsUpTo * code_bytes) {
      sums.resize(size);
      if (own) node_.summarize(*own, sums);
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
    node_.finish();
    if (team_.rank() == 0) node_.write(folder_);
    Outcome outcome;
    const auto whole = [](std::uint64_t number) { return static_cast<std::int64_t>(number); };
    outcome.findings = {{"rounds", whole(traffic_.rounds)},
                        {"summed_rounds", whole(traffic_.summed_rounds)},
                        {"exchanged_bytes", whole(traffic_.bytes)}};
    return outcome;
  }

  Learner& node_;
  std::filesystem::path folder_;
  bool only_reader_;
  Team& team_;
  VectorQueue first_samples_;
  CodesPtr batch_;  ///< This rank's part of the next round.
  Task agreed_;     ///< Learns from what the last meeting brought, before any pause.
  Traffic traffic_;
  bool started_ = false;
  bool ended_ = false;  ///< No rank has a further batch.
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Driver> make_round_driver(Learner& node, const std::filesystem::path& folder,
                                          bool only_reader, Team& team) {
  return std::make_unique<RoundDriver>(node, folder, only_reader, team);
}

}  // namespace sparseflow::graph
