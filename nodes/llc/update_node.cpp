#include <algorithm>

#include "nodes/builtin.hpp"
#include "nodes/learning/learner_base.hpp"
#include "nodes/llc/learner.hpp"
#include "nodes/llc/local_coder.hpp"

namespace sparseflow {
namespace {

constexpr size_t kStartSamplesPerAtom = 40;
/// A batch teaches something if at least one in this many of its non-zero samples has a code.
constexpr size_t kCodedOneIn = 20;
/// A codebook needs about this many samples, in no more than these many batches.
constexpr double kNeededSamples = 20000;
constexpr double kMostNeededBatches = 400;
/// The samples that stand for a whole stream, unless k-means needs more.
constexpr size_t kMemory = 32768;

class LlcUpdate final : public LearnerBase {
 public:
  explicit LlcUpdate(Setup& setup)
      : LearnerBase(setup, "kmeans", 1024),
        first_samples_(setup.params().has("init_samples")),
        kmeans_samples_(setup.params().integer_or("init_samples", kStartSamplesPerAtom * atoms())),
        most_samples_(setup.params().integer_or("samples", UINT64_MAX)),
        strictly_online_(setup.params().integer_or("replay", 1) == 0),
        coder_(setup.upstream.back().params),
        learner_({atoms(), dimension(), setup.params().flag("project"), !strictly_online_},
                 setup.random) {
    if (!init() && kmeans_samples_ < atoms()) {
      throw ConfigError(R"("init_samples" is {}, but k-means needs at least the {} of "atoms")",
                        kmeans_samples_, atoms());
    }
    if (limited() && setup.params().integer_or("replay", 0) > 0)
      throw ConfigError(R"("samples" ends the learning, so "replay" cannot add to it)");
    Step encoder{"", "llc_encode", {}};
    if (atoms() < llc::kUsualNeighbors) encoder.params.resolve("neighbors", atoms());
    const bool needs_scale = setup.params().flag("project") && !(init() && init()->scale);
    const size_t memory = std::max(kMemory, kStartSamplesPerAtom * atoms());
    describe(setup, 1, encoder,
             {.start_samples = !init() || needs_scale ? kmeans_samples_ : 1,
              .least_start = init() ? 1 : atoms(),
              .first_samples = first_samples_,
              .memory = std::min(memory, most_samples_),
              .reviewed = kStartSamplesPerAtom * atoms(),
              .least = std::min(kNeededSamples, kMostNeededBatches * coder_.integer("batch")),
              .closing = static_cast<double>(memory),
              .replays = !limited(),
              .most_samples = most_samples_});
    setup.output.needs_exact_codes = strictly_online_;
    if (limited()) setup.output.items = std::fmin(input().items, most_samples_);
    const double words = sizeof(float) * static_cast<double>(atoms()) * dimension();
    setup.memory.state = 3 * words;
    setup.memory.fixed = words * (lag() + 1.0);
  }

  Figures learn(const Codes& batch) override {
    const size_t left = most_samples_ - own_samples();
    if (left == 0) return idle_figures();
    if (left >= batch.samples->size()) return LearnerBase::learn(batch);
    return LearnerBase::learn(*std::get<CodesPtr>(first_items(share(batch), left)));
  }

  bool satisfied() const override { return own_samples() == most_samples_; }

  void finish() override {
    if (most_samples_ > 0) LearnerBase::finish();
    learner_.finish();
  }

  std::vector<Finding> take_findings() override {
    const std::optional<double> at_start = learner_.start_error();
    if (!at_start) return {};
    return {{"neighbor_error", learner_.error()}, {"start_neighbor_error", *at_start}};
  }

  DictionaryPtr dictionary() const override { return learner_.dictionary(); }

  void persist(Archive& archive) override {
    LearnerBase::persist(archive);
    learner_.persist(archive, counts().samples);
  }

 private:
  bool limited() const { return most_samples_ != UINT64_MAX; }

  void begin(const Vectors& samples) override {
    if (const std::optional<Model>& model = init()) {
      std::optional<llc::Ball> ball;
      if (model->scale) ball = {*model->scale, model->continuation.centre};
      return learner_.start(model->atoms, ball, model->counts.samples, samples.values);
    }
    if (samples.size() < atoms()) {
      throw DataError(
          "k-means needs at least as many vectors as the {} atoms, but the stream has {}", atoms(),
          samples.size());
    }
    learner_.start(samples.values);
  }

  // With a limit, the last batch may have to be cut before it is summed.
  size_t own_summary_size() const override { return limited() ? 0 : learner_.summary_size(); }
  void own_summarize(const Codes& batch, std::span<float> sums) const override {
    learner_.summarize(batch, sums);
  }

  Lesson take_step(const Codes& batch, size_t samples, size_t filled, std::span<const float> sums,
                   double level) override {
    std::vector<float> own(sums.empty() ? learner_.summary_size() : 0);
    if (sums.empty()) learner_.summarize(batch, own);
    const auto report = learner_.update(samples, filled, sums.empty() ? own : sums, level);
    return {{report.moved / static_cast<double>(samples)},
            report.coded > 0 && kCodedOneIn * report.coded >= filled};
  }

  Figures idle_figures() const override { return {0}; }

  bool reconsider(const Vectors& sample, bool ordered, bool even_start) override {
    // Given words meet k-means only if the sample is too large for that to learn it by heart.
    const bool fresh = init() ? sample.size() >= kStartSamplesPerAtom * atoms()
                              : ordered && !even_start && !first_samples_;
    // Replayed from its start, an ordered stream gives what it would have given if mixed.
    return learner_.review(sample.values, fresh && !limited(), ordered && !limited() && !init());
  }

  Continuation continuation() const override { return {.centre = learner_.ball().centre}; }

  std::string why_no_codes() const override {
    return fmt::format(
        "sigma {} and lambda {} spread each code so thinly that no weight is above 0.01; lower "
        "them",
        coder_.number("sigma"), coder_.number("lambda"));
  }

  bool first_samples_;
  size_t kmeans_samples_;
  size_t most_samples_;
  bool strictly_online_;
  Params coder_;
  llc::CodebookLearner learner_;
};

}  // namespace

NodeType llc_update_type() {
  return {.name = "llc_update",
          .help = "Learns an LLC codebook from the codes of an llc_infer node.",
          .inputs = {Kind::codes},
          .output = Kind::dictionary,
          .learns_from = "llc_infer",
          .params =
              {atoms_param(1024), init_param("kmeans"), atoms_in_param(),
               Param::integer(
                   "init_samples", 1, Param::kUnbounded,
                   fmt::format(
                       "Starts k-means, and measures the data's scale, from this many of the first "
                       "vectors. Default: an even sample of the whole input, of {} for each atom.",
                       kStartSamplesPerAtom))
                   .optional()
                   .formerly({}),
               Param::integer("samples", 0, Param::kUnbounded,
                              "Optimises on the first vectors only; 0 keeps the k-means "
                              "codebook. Default: all.")
                   .optional(),
               Param::flag(
                   "project",
                   "Keeps each word no longer than a typical vector, or than it was at the start.")
                   .with_default(true),
               replay_param()},
          .figures = {{"step", Figure::Total::mean,
                       "How far a vector moved the codebook, on average."}},
          .create = construct<LlcUpdate>};
}

}  // namespace sparseflow
