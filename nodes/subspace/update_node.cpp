#include <algorithm>

#include "nodes/builtin.hpp"
#include "nodes/learning/learner_base.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "nodes/subspace/atom_table.hpp"
#include "nodes/subspace/learner.hpp"
#include "nodes/subspace/solver.hpp"
#include "pipeline/files.hpp"

namespace sparseflow {
namespace {

using subspace::DictionaryLearner;

constexpr size_t kStartSamples = DictionaryLearner::kStartSamples;
constexpr double kUsualRate = 0.01;
/// A dictionary needs about this many samples, in no more and no fewer than these many batches.
constexpr double kNeededSamples = 102400;
constexpr double kMostNeededBatches = 400;
constexpr double kLeastNeededBatches = 64;
/// The samples that stand for a whole stream: for each atom, and at the least and the most.
constexpr size_t kMemoryPerAtom = 512;
constexpr size_t kLeastMemory = 32768;
constexpr size_t kMostMemory = 131072;

double tolerance_in_loop(const Params& coder) {
  return coder.has("tolerance") ? coder.number("tolerance") : subspace::kRoughTolerance;
}

class SubspaceUpdate final : public LearnerBase {
 public:
  explicit SubspaceUpdate(Setup& setup)
      : LearnerBase(setup, "random", 512),
        options_(options_of(setup)),
        learner_(options_, setup.random),
        tolerance_(tolerance_in_loop(setup.upstream.back().params)) {
    const bool online = options_.rule != DictionaryLearner::Rule::gradient;
    const bool from_samples = online && !init();
    const double batch = setup.upstream.back().params.integer("batch");
    const double needed =
        std::clamp(kNeededSamples, kLeastNeededBatches * batch, kMostNeededBatches * batch);
    const size_t memory = std::clamp(kMemoryPerAtom * atoms(), kLeastMemory, kMostMemory);
    describe(setup, options_.group_size, setup.upstream.back(),
             {.start_samples = from_samples || !options_.lambda ? kStartSamples : 1,
              .memory = online || setup.params().has("replay") ? memory : 0,
              .least = needed,
              .closing = std::max<double>(needed, memory),
              .replays = online});
    setup.waits = options_.rule == DictionaryLearner::Rule::online_cuda;
    const double size = sizeof(float) * atoms();
    setup.memory.state = size * dimension();
    setup.memory.fixed = sizeof(float) * summary_size() * (lag() + 1.0);
    // For each group, the start weighs candidates against its samples.
    setup.memory.job = 2 * size * dimension() + (from_samples ? size * kStartSamples : 0);
  }

  DictionaryPtr dictionary() const override { return learner_.dictionary(); }
  std::vector<double> usage() const override { return learner_.tally().usage(); }

  void write(const std::filesystem::path& folder) const override {
    LearnerBase::write(folder);
    write_file(folder / "atoms.csv", subspace::atom_table(*dictionary(), input(), usage()));
    write_file(folder / "histogram.csv", learner_.tally().histogram_csv());
  }

  void persist(Archive& archive) override {
    LearnerBase::persist(archive);
    learner_.persist(archive, own_samples(), counts().batches);
    archive("reach", reach_);
  }

 private:
  DictionaryLearner::Options options_of(Setup& setup) const {
    Params& params = setup.params();
    const Params& coder = setup.upstream.back().params;
    DictionaryLearner::Options options{
        .atoms = atoms(),
        .dimension = dimension(),
        .group_size = params.resolve("group_size", init() ? init()->group_size.value_or(2) : 2),
        .energy = subspace::energy_named(coder.text("energy")),
        .forget = params.number("forget"),
        .lag = lag(),
        .trained = init().has_value()};
    if (coder.has("lambda")) options.lambda = coder.number("lambda");
    if (atoms() % options.group_size != 0)
      throw ConfigError("{} atoms do not divide into groups of {}", atoms(), options.group_size);
    if (options.group_size > dimension()) {
      throw ConfigError("groups of {} do not fit in vectors of {} values", options.group_size,
                        dimension());
    }
    const bool cuda = coder.text("device") == "cuda";
    if (params.text("rule") == "online") {
      if (params.has("rate"))
        throw ConfigError(R"("rate" is for the gradient rule; the online rule has none)");
      if (cuda) options.rule = DictionaryLearner::Rule::online_cuda;
      return options;
    }
    if (cuda) throw ConfigError(R"(the gradient rule runs only with "device": "cpu")");
    // The online rule leaves a dictionary far finer than steps at the usual rate would.
    const double fresh = counts().batches > 0 ? kUsualRate / 100 : kUsualRate;
    if (!params.has("rate"))
      params.set("rate", init() ? init()->continuation.rate.value_or(fresh) : fresh);
    options.rule = DictionaryLearner::Rule::gradient;
    options.rate = params.number("rate");
    return options;
  }

  void begin(const Vectors& samples) override {
    learner_.start(samples, init() ? &init()->atoms : nullptr);
  }

  size_t own_summary_size() const override { return learner_.summary_size(); }
  void own_summarize(const Codes& batch, std::span<float> sums) const override {
    learner_.summarize(batch, sums);
  }

  Lesson take_step(const Codes& batch, size_t /*samples*/, size_t filled,
                   std::span<const float> sums, double level) override {
    if (filled == 0) return {idle_figures()};
    const DictionaryLearner::Report report = learner_.update(batch, filled, sums, level);
    if (!report.any_code && !any_code()) note_reach(batch.samples->values);
    return {{static_cast<double>(report.reseeded), learner_.collapsed()}, report.any_code};
  }

  bool reconsider(const Vectors& sample, bool ordered, bool even_start) override {
    // A mixed stream leaves a dictionary no worse off than its own start would be.
    return (ordered || init()) && learner_.review(sample, ordered && !even_start);
  }

  Figures idle_figures() const override { return {0, learner_.collapsed()}; }
  Continuation continuation() const override { return {.rate = learner_.rate()}; }
  void complete(Step& coder) const override {
    coder.params.set("lambda", learner_.lambda());
    coder.params.set("tolerance", tolerance_);
  }

  /// A code is empty if and only if no group's correlation with the sample is longer than λ.
  void note_reach(ConstView samples) {
    const size_t size = options_.group_size;
    const subspace::Basis basis(*dictionary(), options_.energy);
    Matrix correlations = uninitialized(samples.rows, atoms());
    multiply(samples, transposed(basis.rows), correlations);
    for (size_t first = 0; first < correlations.size(); first += size) {
      const double length = std::sqrt(squared_length({correlations.data() + first, size}));
      reach_ = std::max(reach_, length / basis.limits[first % atoms() / size]);
    }
  }

  std::string why_no_codes() const override {
    // The tolerance lets a faint code be taken for an empty one.
    return fmt::format(
        "lambda {:.6g} is too large for vectors of this length; the largest lambda that would work "
        "is "
        "about {:.3g}, and a tenth of that is a good start{}",
        learner_.lambda(), 0.98 * (1 - std::sqrt(tolerance_)) * reach_,
        init() ? R"(; left out, lambda is that of the model in "init")" : "");
  }

  DictionaryLearner::Options options_;
  DictionaryLearner learner_;
  double tolerance_;
  double reach_ = 0;  ///< The largest λ at which one of the uncoded samples would have had a code.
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
                           "For usage and the histogram: at batch t, older codes are scaled by (1 "
                           "- 1/t) to this power.")
               .with_default(10.0),
           init_param("random"), atoms_in_param(), replay_param()},
      .figures = {{"reseeded", Figure::Total::sum, "Unused groups that were started afresh."},
                  {"collapsed", Figure::Total::last,
                   "The share of groups whose smallest singular value is under a tenth of their "
                   "largest."}},
      .create = construct<SubspaceUpdate>};
}

}  // namespace sparseflow
