#include <algorithm>
#include <numeric>

#include "nodes/builtin.hpp"
#include "nodes/learning/learner_base.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/subspace/cuda/backend.hpp"
#include "nodes/subspace/math.hpp"
#include "nodes/subspace/online_rule.hpp"
#include "nodes/subspace/start.hpp"

namespace sparseflow {
namespace {

using subspace::OnlineState;

constexpr size_t kStartSamples = 4096;
/// A group is reseeded once this many samples in a row have had no use for it.
constexpr std::uint64_t kIdleSamples = 2048;
/// How many batches a dictionary without a model is taken to have learned from.
constexpr std::uint64_t kAssumedBatches = 400;

class SubspaceUpdate final : public LearnerBase {
 public:
  explicit SubspaceUpdate(Setup& setup)
      : LearnerBase(setup, "random", 512),
        group_size_(
            setup.params().resolve("group_size", init() ? init()->group_size.value_or(2) : 2)),
        forget_(setup.params().number("forget")),
        lambda_(setup.upstream.back().params.number("lambda")),
        block_(setup.upstream.back().params.text("energy") == "E1" ? 1 : group_size_),
        random_(setup.random),
        idle_(atoms() / group_size_) {
    if (atoms() % group_size_ != 0) {
      throw ConfigError("{} atoms do not divide into groups of {}", atoms(), group_size_);
    }
    if (group_size_ > dimension()) {
      throw ConfigError("groups of {} do not fit in vectors of {} values", group_size_,
                        dimension());
    }
    describe(setup, group_size_);
    setup.waits = setup.upstream.back().params.text("device") == "cuda";
    rule_ = setup.waits ? subspace::cuda_online_rule(block_)
                        : subspace::cpu_online_rule(block_, lambda_);
  }

  size_t start_samples() const override { return init() ? 1 : kStartSamples; }

  void start(const Vectors& samples) override {
    Matrix start = init()
                       ? init()->atoms
                       : subspace::random_start(samples.values, idle_.size(), group_size_, random_);
    if (init() && counts().batches == 0) counts().batches = kAssumedBatches;
    for (size_t first = 0; first < atoms(); first += block_) {
      subspace::make_orthonormal(View(start).row_range(first, first + block_), random_.fork(first));
    }
    rule_->edit([&](OnlineState& state) { state = OnlineState(std::move(start)); });
    needs_history_ = init().has_value();
  }

  Figures learn(const Codes& batch) override {
    // A batch of blank samples teaches nothing, and must not wear the statistics away.
    if (std::ranges::max(batch.errors) == 0) {
      counts().samples += batch.samples->size();
      return {0};
    }
    const auto t = static_cast<double>(counts().batches + 1);
    const std::vector<float> usage = rule_->absorb(batch, std::pow(1 - 1 / t, forget_));
    const double total = std::accumulate(usage.begin(), usage.end(), 0.0);
    count(batch, total > 0);
    if (total == 0) return {0};
    if (std::exchange(needs_history_, false))
      add_history(total * (t - 1) / (forget_ + 1) / atoms());
    rule_->sweep();
    return {static_cast<double>(reseed(batch, usage))};
  }

  DictionaryPtr dictionary() const override { return rule_->snapshot(group_size_); }

  void persist(Archive& archive) override {
    LearnerBase::persist(archive);
    archive("idle", idle_);
    archive("needs_history", needs_history_);
    rule_->edit([&](OnlineState& state) { archive("state", state); });
  }

 private:
  std::string why_no_codes() const override {
    return fmt::format(
        "lambda {} is too large for vectors of this length; lower it, or normalize them", lambda_);
  }

  /// A loaded dictionary comes without statistics, and the first batch alone would overwrite it. So
  /// it gets the ones that its own training would have left: C = w I and B = w Q.
  void add_history(double weight) {
    rule_->edit([&](OnlineState& state) {
      for (size_t i = 0; i < atoms(); ++i) {
        state.code_products(i, i) += static_cast<float>(weight);
        add_scaled(static_cast<float>(weight), row(state.atoms, i), row(state.sample_products, i));
      }
    });
  }

  /// Restarts idle groups from the batch's worst coded samples, and returns how many.
  size_t reseed(const Codes& batch, const std::vector<float>& usage) {
    const size_t size = group_size_;
    const auto filled = static_cast<size_t>(
        std::ranges::count_if(batch.errors, [](float error) { return error > 0; }));
    std::vector<size_t> groups;
    for (size_t g = 0; g < idle_.size(); ++g) {
      const bool used = std::ranges::max(std::span(usage).subspan(g * size, size)) > 0;
      idle_[g] = used ? 0 : idle_[g] + filled;
      if (idle_[g] >= kIdleSamples && groups.size() < filled) groups.push_back(g);
    }
    if (groups.empty()) return 0;

    std::vector<size_t> worst(batch.errors.size());
    std::iota(worst.begin(), worst.end(), 0);
    std::ranges::stable_sort(worst, std::greater(), [&](size_t i) { return batch.errors[i]; });
    rule_->edit([&](OnlineState& state) {
      for (size_t k = 0; k < groups.size(); ++k) {
        restart_group(state, groups[k], row(batch.samples->values, worst[k]));
      }
    });
    return groups.size();
  }

  /// The group's first atom points along the sample, and the others at random.
  void restart_group(OnlineState& state, size_t group, std::span<const float> sample) {
    const size_t first = group * group_size_;
    for (size_t i = first; i < first + group_size_; ++i) {
      std::ranges::fill(row(state.atoms, i), 0);
      std::ranges::fill(row(state.sample_products, i), 0);
      for (size_t j = 0; j < atoms(); ++j)
        state.code_products(i, j) = state.code_products(j, i) = 0;
    }
    std::ranges::copy(sample, row(state.atoms, first).begin());
    for (size_t i = first; i < first + group_size_; i += block_) {
      subspace::make_orthonormal(View(state.atoms).row_range(i, i + block_),
                                 random_.fork(i).fork(counts().batches));
    }
    idle_[group] = 0;
  }

  size_t group_size_;
  double forget_;
  double lambda_;
  size_t block_;
  Random random_;
  std::vector<std::uint64_t> idle_;  ///< Samples since each group was last used.
  bool needs_history_ = false;
  std::unique_ptr<subspace::OnlineRule> rule_;
};

}  // namespace

NodeType subspace_update_type() {
  return {
      .name = "subspace_update",
      .help = "Learns a dictionary of subspaces from the codes of a subspace_infer node.",
      .inputs = {Kind::codes},
      .output = Kind::dictionary,
      .learns_from = "subspace_infer",
      .params = {atoms_param(512),
                 Param::integer("group_size", 1, subspace::kMaxGroupSize,
                                "Atoms in a subspace. Default: that of the model in init, else 2.")
                     .optional(),
                 Param::choice("rule", {"online"}, "The update rule.").with_default("online"),
                 Param::positive(
                     "forget",
                     "At batch t, older statistics are scaled by (1 - 1/t) to this power.")
                     .with_default(10.0),
                 init_param("random")},
      .figures = {{"reseeded", Figure::Total::sum, "Unused groups that were started afresh."}},
      .create = construct<SubspaceUpdate>};
}

}  // namespace sparseflow
