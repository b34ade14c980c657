#include <algorithm>
#include <numeric>

#include "nodes/builtin.hpp"
#include "nodes/learning/learner_base.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "nodes/subspace/atom_table.hpp"
#include "nodes/subspace/cuda/backend.hpp"
#include "nodes/subspace/math.hpp"
#include "nodes/subspace/start.hpp"
#include "nodes/subspace/tally.hpp"
#include "nodes/subspace/update_rule.hpp"

namespace sparseflow {
namespace {

using subspace::RuleState;

constexpr size_t kStartSamples = 4096;
/// A group is reseeded once this many samples in a row have had no use for it.
constexpr std::uint64_t kIdleSamples = 2048;
/// How many batches a dictionary without a model is taken to have learned from.
constexpr std::uint64_t kAssumedBatches = 400;
constexpr double kUsualRate = 0.01;
/// A group whose singular ratio is under this has collapsed.
constexpr double kCollapsed = 0.1;

class SubspaceUpdate final : public LearnerBase {
 public:
  explicit SubspaceUpdate(Setup& setup)
      : LearnerBase(setup, "random", 512),
        group_size_(
            setup.params().resolve("group_size", init() ? init()->group_size.value_or(2) : 2)),
        forget_(setup.params().number("forget")),
        lambda_(setup.upstream.back().params.number("lambda")),
        energy_(subspace::energy_named(setup.upstream.back().params.text("energy"))),
        by_gradient_(setup.params().text("rule") == "gradient"),
        block_(by_gradient_ || energy_ == subspace::Energy::e1 ? 1 : group_size_),
        random_(setup.random),
        idle_(atoms() / group_size_),
        tally_(idle_.size(), group_size_, lambda_ / 64) {
    if (atoms() % group_size_ != 0) {
      throw ConfigError("{} atoms do not divide into groups of {}", atoms(), group_size_);
    }
    if (group_size_ > dimension()) {
      throw ConfigError("groups of {} do not fit in vectors of {} values", group_size_,
                        dimension());
    }
    const bool cuda = setup.upstream.back().params.text("device") == "cuda";
    setup.waits = cuda;
    rule_ = make_rule(setup.params(), cuda);
    describe(setup, group_size_, setup.upstream.back());
    const double size = sizeof(float) * atoms();
    setup.memory.state = size * (by_gradient_ || cuda ? dimension() : atoms() + 2 * dimension());
    // For each group, the start weighs candidates against its samples.
    setup.memory.job = 2 * size * dimension() + (start_samples() > 1 ? size * kStartSamples : 0);
  }

  size_t start_samples() const override { return init() || by_gradient_ ? 1 : kStartSamples; }

  void start(const Vectors& samples) override {
    // The gradient rule starts from noise, as the original did.
    Matrix start = init() ? init()->atoms
                   : by_gradient_
                       ? zeros(atoms(), dimension())
                       : subspace::random_start(samples.values, idle_.size(), group_size_, random_);
    if (init() && counts().batches == 0) counts().batches = kAssumedBatches;
    for (size_t first = 0; first < atoms(); first += block_) {
      subspace::make_orthonormal(View(start).row_range(first, first + block_), random_.fork(first));
    }
    rule_->edit([&](RuleState& state) {
      if (by_gradient_) {
        state.atoms = std::move(start);
        state.rate = first_rate_;
      } else {
        state = RuleState(std::move(start));
      }
    });
    needs_history_ = init() && !by_gradient_;
    snapshot_ = rule_->snapshot(group_size_);
  }

  Figures learn(const Codes& batch) override {
    return learn_summed(batch, batch.samples->size(), {});
  }

  size_t summary_size() const override { return rule_->summary_size(); }
  void summarize(const Codes& batch, std::span<float> sums) const override {
    rule_->summarize(batch, sums);
  }

  /// Without `sums`, the batch is whole.
  Figures learn_summed(const Codes& batch, size_t samples, std::span<const float> sums) override {
    // A batch of blank samples teaches nothing, and must not wear the statistics away.
    if (std::ranges::max(batch.errors) == 0 && squared_length(sums) == 0) {
      counts().samples += samples;
      return {0, collapsed_share()};
    }
    const auto t = static_cast<double>(counts().batches + 1);
    const double keep = std::pow(1 - 1 / t, forget_);
    const std::vector<float> usage = sums.empty()
                                         ? rule_->absorb(batch, static_cast<float>(keep))
                                         : rule_->absorb_summed(sums, static_cast<float>(keep));
    tally_.add(batch.coefficients, keep);
    const double total = std::accumulate(usage.begin(), usage.end(), 0.0);
    if (total == 0 && !any_code()) note_reach(batch.samples->values);
    count(batch, total > 0);
    counts().samples += samples - batch.samples->size();
    if (total == 0) return {0, collapsed_share()};
    if (std::exchange(needs_history_, false))
      add_history(total * (t - 1) / (forget_ + 1) / atoms());
    rule_->sweep();
    const size_t reseeded = reseed(batch, samples, usage);
    snapshot_ = rule_->snapshot(group_size_);
    return {static_cast<double>(reseeded), collapsed_share()};
  }

  DictionaryPtr dictionary() const override { return snapshot_; }
  std::vector<double> usage() const override { return tally_.usage(); }

  void write(const std::filesystem::path& folder) const override {
    LearnerBase::write(folder);
    write_file(folder / "atoms.csv", subspace::atom_table(*snapshot_, input(), tally_.usage()));
    write_file(folder / "histogram.csv", tally_.histogram_csv());
  }

  void persist(Archive& archive) override {
    LearnerBase::persist(archive);
    archive("idle", idle_);
    archive("needs_history", needs_history_);
    rule_->edit([&](RuleState& state) { archive("state", state); });
    if (archive.loading()) snapshot_ = rule_->snapshot(group_size_);
    if (!archive.since_format(2)) return;
    archive("tally", tally_);
    archive("reach", reach_);
  }

 private:
  std::unique_ptr<subspace::UpdateRule> make_rule(Params& params, bool cuda) {
    if (!by_gradient_) {
      if (params.has("rate"))
        throw ConfigError(R"("rate" is for the gradient rule; the online rule has none)");
      return cuda ? subspace::cuda_online_rule(block_) : subspace::cpu_online_rule(block_, lambda_);
    }
    if (cuda) throw ConfigError(R"(the gradient rule runs only with "device": "cpu")");
    // The online rule leaves a dictionary far finer than steps at the usual rate would.
    const double fresh = counts().batches > 0 ? kUsualRate / 100 : kUsualRate;
    if (!params.has("rate"))
      params.set("rate", init() ? init()->continuation.rate.value_or(fresh) : fresh);
    first_rate_ = params.number("rate");
    return subspace::gradient_rule(group_size_, energy_, lambda_);
  }

  Continuation continuation() const override {
    Continuation result;
    if (by_gradient_) rule_->edit([&](RuleState& state) { result.rate = state.rate; });
    return result;
  }

  double collapsed_share() const {
    size_t collapsed = 0;
    for (size_t first = 0; first < atoms(); first += group_size_) {
      const ConstView group = ConstView(snapshot_->atoms).row_range(first, first + group_size_);
      collapsed += subspace::singular_ratio(group) < kCollapsed ? 1 : 0;
    }
    return static_cast<double>(collapsed) / static_cast<double>(idle_.size());
  }

  /// A code is empty if and only if no group's correlation with the sample is longer than λ.
  void note_reach(ConstView samples) {
    const subspace::Basis basis(*snapshot_, energy_);
    Matrix correlations = uninitialized(samples.rows, atoms());
    multiply(samples, transposed(basis.rows), correlations);
    for (size_t first = 0; first < correlations.size(); first += group_size_) {
      const double length = std::sqrt(squared_length({correlations.data() + first, group_size_}));
      reach_ = std::max(reach_, length / basis.limits[first % atoms() / group_size_]);
    }
  }

  std::string why_no_codes() const override {
    // Rounded down, and by more than the tolerance lets a faint code be taken for an empty one.
    return fmt::format(
        "lambda {} is too large for vectors of this length; the largest lambda that would work is "
        "about {:.3g}, and a tenth of that is a good start",
        lambda_, 0.95 * reach_);
  }

  /// A loaded dictionary comes without statistics, and the first batch alone would overwrite it. So
  /// it gets the ones that its own training would have left: C = w I and B = w Q.
  void add_history(double weight) {
    rule_->edit([&](RuleState& state) {
      for (size_t i = 0; i < atoms(); ++i) {
        state.code_products(i, i) += static_cast<float>(weight);
        add_scaled(static_cast<float>(weight), row(state.atoms, i), row(state.sample_products, i));
      }
    });
  }

  /// Restarts idle groups from the batch's worst coded samples, and returns how many.
  size_t reseed(const Codes& batch, size_t samples, const std::vector<float>& usage) {
    const size_t size = group_size_;
    const auto filled = static_cast<size_t>(
        std::ranges::count_if(batch.errors, [](float error) { return error > 0; }));
    std::vector<size_t> groups;
    for (size_t g = 0; g < idle_.size(); ++g) {
      const bool used = std::ranges::max(std::span(usage).subspan(g * size, size)) > 0;
      idle_[g] = used ? 0 : idle_[g] + filled * samples / batch.errors.size();
      if (idle_[g] >= kIdleSamples && groups.size() < filled) groups.push_back(g);
    }
    if (groups.empty()) return 0;

    std::vector<size_t> worst(batch.errors.size());
    std::iota(worst.begin(), worst.end(), 0);
    std::ranges::stable_sort(worst, std::greater(), [&](size_t i) { return batch.errors[i]; });
    rule_->edit([&](RuleState& state) {
      for (size_t k = 0; k < groups.size(); ++k) {
        restart_group(state, groups[k], row(batch.samples->values, worst[k]));
      }
    });
    return groups.size();
  }

  /// The group's first atom points along the sample, and the others at random.
  void restart_group(RuleState& state, size_t group, std::span<const float> sample) {
    const size_t first = group * group_size_;
    for (size_t i = first; i < first + group_size_; ++i) {
      std::ranges::fill(row(state.atoms, i), 0);
      if (by_gradient_) continue;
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
  subspace::Energy energy_;
  bool by_gradient_;
  double first_rate_ = 0;
  size_t block_;  ///< Atoms that are kept orthonormal together.
  Random random_;
  std::vector<std::uint64_t> idle_;  ///< Samples since each group was last used.
  subspace::Tally tally_;
  bool needs_history_ = false;
  double reach_ = 0;  ///< The largest λ at which one of the uncoded samples would have had a code.
  DictionaryPtr snapshot_;
  std::unique_ptr<subspace::UpdateRule> rule_;
};

}  // namespace

NodeType subspace_update_type() {
  return {
      .name = "subspace_update",
      .help = "Learns a dictionary of subspaces from the codes of a subspace_infer node.",
      .inputs = {Kind::codes},
      .output = Kind::dictionary,
      .learns_from = "subspace_infer",
      .params =
          {atoms_param(512),
           Param::integer("group_size", 1, subspace::kMaxGroupSize,
                          "Atoms in a subspace. Default: that of the model in init, else 2.")
               .optional(),
           Param::choice("rule", {"online", "gradient"},
                         "online needs no learning rate; gradient is the original model's rule.")
               .with_default("online"),
           Param::positive(
               "rate",
               fmt::format(
                   "The gradient rule's first rate. Default: that of the model in init, else {}.",
                   kUsualRate))
               .optional(),
           Param::positive("forget",
                           "At batch t, older statistics are scaled by (1 - 1/t) to this power.")
               .with_default(10.0),
           init_param("random"), atoms_in_param()},
      .figures = {{"reseeded", Figure::Total::sum, "Unused groups that were started afresh."},
                  {"collapsed", Figure::Total::last,
                   "The share of groups whose smallest singular value is under a tenth of their "
                   "largest."}},
      .create = construct<SubspaceUpdate>};
}

}  // namespace sparseflow
