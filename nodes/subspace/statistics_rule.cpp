#include "nodes/subspace/statistics_rule.hpp"

#include <algorithm>
#include <numeric>

#include "nodes/numeric/kernels.hpp"

namespace sparseflow::subspace {
namespace {

/// How many batches a trained dictionary is taken to stand for, at the least.
constexpr double kTrainedBatches = 400;
/// Before format 4, the statistics held about this share of the batches so far.
constexpr double kFormerShare = 1.0 / 11;

class StatisticsRule final : public UpdateRule {
 public:
  explicit StatisticsRule(std::unique_ptr<Statistics> statistics)
      : statistics_(std::move(statistics)) {}

  void start(Dictionary first, bool trained) override {
    statistics_->edit([&](RuleState& state) { state = RuleState(first.atoms); });
    dictionary_ = share(std::move(first));
    trained_ = needs_history_ = trained;
    mass_ = 1;
  }

  std::vector<float> update(const Codes& batch, std::span<const float> /*sums*/,
                            const Step& step) override {
    const double batches = static_cast<double>(step.batch) + (trained_ ? kTrainedBatches : 0);
    if (mass_ == 0) mass_ = std::max(1.0, kFormerShare * batches);
    const double mass = 1 / std::max(step.weight, 1 / batches);
    std::vector<float> usage =
        statistics_->absorb(batch, static_cast<float>((mass - 1) / std::exchange(mass_, mass)));
    const double total = std::reduce(usage.begin(), usage.end(), 0.0);
    if (total == 0) return usage;
    if (std::exchange(needs_history_, false)) add_history(total * (mass - 1) / usage.size());
    statistics_->sweep();
    publish();
    return usage;
  }

  void replace(std::span<const size_t> groups, ConstView atoms) override {
    const size_t size = dictionary_->group_size;
    statistics_->edit([&](RuleState& state) {
      replace_groups(groups, atoms, state.atoms);
      for (size_t k = 0; k < atoms.rows; ++k) {
        const size_t i = groups[k / size] * size + k % size;
        std::ranges::fill(row(state.sample_products, i), 0);
        for (size_t j = 0; j < state.atoms.shape(0); ++j)
          state.code_products(i, j) = state.code_products(j, i) = 0;
      }
    });
    publish();
  }

  DictionaryPtr snapshot() const override { return dictionary_; }

  void persist(Archive& archive) override {
    statistics_->edit([&](RuleState& state) {
      archive("atoms", state.atoms);
      archive("code_products", state.code_products);
      archive("sample_products", state.sample_products);
    });
    if (archive.loading()) publish();
    if (!archive.since_format(4)) {
      mass_ = 0;
      needs_history_ = false;
      return;
    }
    archive("mass", mass_);
    archive("trained", trained_);
    archive("needs_history", needs_history_);
  }

 private:
  void publish() {
    dictionary_ =
        share(Dictionary{statistics_->atoms(), dictionary_->group_size, dictionary_->scale});
  }

  /// A loaded dictionary comes without statistics, and the first batch alone would overwrite it. So
  /// it gets the ones that its own training would have left: C = w I and B = w Q.
  void add_history(double weight) {
    statistics_->edit([&](RuleState& state) {
      for (size_t i = 0; i < state.atoms.shape(0); ++i) {
        state.code_products(i, i) += static_cast<float>(weight);
        add_scaled(static_cast<float>(weight), row(state.atoms, i), row(state.sample_products, i));
      }
    });
  }

  std::unique_ptr<Statistics> statistics_;
  DictionaryPtr dictionary_;
  bool trained_ = false;
  bool needs_history_ = false;
  /// How many batches the statistics stand for, or 0 if an older checkpoint did not say.
  double mass_ = 1;
};

}  // namespace

std::unique_ptr<UpdateRule> statistics_rule(std::unique_ptr<Statistics> statistics) {
  return std::make_unique<StatisticsRule>(std::move(statistics));
}

}  // namespace sparseflow::subspace
