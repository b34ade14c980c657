#include <algorithm>

#include "nodes/builtin.hpp"
#include "nodes/learning/learner_base.hpp"
#include "nodes/llc/kmeans.hpp"
#include "nodes/llc/neighbors.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow {
namespace {

constexpr size_t kStartSamplesPerAtom = 40;

/// Data whose spread is under this share of their length count as far from the origin.
constexpr double kLeastSpread = 0.4;
/// A batch teaches something if at least one in this many of its non-zero samples has a code.
constexpr size_t kCodedOneIn = 20;

/// The ball that holds the words.
struct Ball {
  double radius = 1;
  std::vector<float> centre{};  ///< Empty for the origin.
};

/// Its radius is the RMS length of the non-zero samples, snapped to 1 when within 1%. Other samples
/// that lie far from the origin are measured from their mean.
Ball typical_ball(ConstView samples) {
  std::vector<std::span<const float>> filled;
  std::vector<double> sums(samples.cols);
  double squares = 0;
  for (size_t i = 0; i < samples.rows; ++i) {
    const double square = squared_length(samples.row(i));
    if (square == 0) continue;
    squares += square;
    std::ranges::transform(filled.emplace_back(samples.row(i)), sums, sums.begin(), std::plus());
  }
  const auto count = static_cast<double>(filled.size());
  const double length = filled.empty() ? 1 : std::sqrt(squares / count);
  if (std::abs(length - 1) <= 0.01) return {};

  Ball around_mean{0, std::vector<float>(samples.cols)};
  std::ranges::transform(sums, around_mean.centre.begin(), [&](double sum) { return sum / count; });
  squares = 0;
  for (const auto sample : filled) squares += llc::squared_distance(sample, around_mean.centre);
  around_mean.radius = std::sqrt(squares / count);
  return around_mean.radius > 0 && around_mean.radius < kLeastSpread * length ? around_mean
                                                                              : Ball{length};
}

class LlcUpdate final : public LearnerBase {
 public:
  explicit LlcUpdate(Setup& setup)
      : LearnerBase(setup, "kmeans", 1024),
        project_(setup.params().flag("project")),
        start_samples_(setup.params().resolve("init_samples", kStartSamplesPerAtom * atoms())),
        most_samples_(setup.params().integer_or("samples", Param::kUnbounded)),
        first_sample_(counts().samples),
        coder_(setup.upstream.back().params),
        random_(setup.random) {
    if (!init() && start_samples_ < atoms()) {
      throw ConfigError(R"("init_samples" is {}, but k-means needs at least the {} of "atoms")",
                        start_samples_, atoms());
    }
    Step encoder{"", "llc_encode", {}};
    if (atoms() < 5) encoder.params.resolve("neighbors", atoms());
    describe(setup, 1, encoder);
    if (setup.params().has("samples")) setup.output.items = std::fmin(input().items, most_samples_);
    setup.memory.state = sizeof(float) * static_cast<double>(atoms()) * dimension();
  }

  size_t start_samples() const override {
    const bool needs_scale = project_ && !(init() && init()->scale);
    return !init() || needs_scale ? start_samples_ : 1;
  }

  void start(const Vectors& samples) override {
    const Ball typical = typical_ball(samples.values);
    if (project_)
      ball_ = init() && init()->scale ? Ball{init()->scale.value_or(1), init()->continuation.centre}
                                      : typical;
    if (!init() && samples.size() < atoms()) {
      throw DataError(
          "k-means needs at least as many vectors as the {} atoms, but the stream has {}", atoms(),
          samples.size());
    }
    words_ = init() ? init()->atoms : llc::kmeans(samples.values, atoms(), typical.radius, random_);
    if (most_samples_ == 0) return;
    for (size_t j = 0; j < atoms(); ++j) clip(j, squared_length(row(words_, j)));
  }

  Figures learn(const Codes& batch) override {
    const size_t left = most_samples_ - (counts().samples - first_sample_);
    if (left == 0) return {0};
    if (left >= batch.samples->size()) return take_steps(batch);
    return take_steps(*std::get<CodesPtr>(first_items(share(batch), left)));
  }

  bool satisfied() const override { return counts().samples - first_sample_ == most_samples_; }

  void finish() override {
    if (most_samples_ > 0) LearnerBase::finish();
  }

  DictionaryPtr dictionary() const override {
    return share(Dictionary{.atoms = words_, .scale = ball_.radius});
  }

  void persist(Archive& archive) override {
    LearnerBase::persist(archive);
    archive("words", words_);
    archive("scale", ball_.radius);
    if (archive.since_format(2)) archive("centre", ball_.centre);
  }

 private:
  /// Each sample's step uses its residual against the codebook as the earlier steps left it.
  Figures take_steps(const Codes& batch) {
    std::vector<float> residual(dimension());
    double moved = 0;
    size_t filled = 0;
    size_t coded = 0;
    for (size_t i = 0; i < batch.samples->size(); ++i) {
      const auto support = batch.coefficients.columns_of(i);
      const auto code = batch.coefficients.values_of(i);
      const bool blank = squared_length(row(batch.samples->values, i)) == 0;
      filled += blank ? 0 : 1;
      if (support.empty()) continue;
      coded += blank ? 0 : 1;
      subtract_rows(row(batch.samples->values, i), words_, support, code, residual);
      const double rate = 2 / std::sqrt(static_cast<double>(counts().samples + i + 1));
      const double factor = rate / std::sqrt(squared_length(code));
      moved += rate * std::sqrt(squared_length(residual));
      for (size_t k = 0; k < support.size(); ++k) {
        const auto word = row(words_, support[k]);
        const float square = add_scaled(static_cast<float>(factor * code[k]), residual, word);
        clip(support[k], std::isnormal(square) ? square : squared_length(word));
      }
    }
    count(batch, coded > 0 && kCodedOneIn * coded >= filled);
    return {moved / static_cast<double>(batch.samples->size())};
  }

  Continuation continuation() const override { return {.centre = ball_.centre}; }

  std::string why_no_codes() const override {
    return fmt::format(
        "sigma {} and lambda {} spread each code so thinly that no weight is above 0.01; lower "
        "them",
        coder_.number("sigma"), coder_.number("lambda"));
  }

  /// Pulls a word of this squared length back into the ball.
  void clip(size_t word, double square) {
    if (!project_) return;
    const auto values = row(words_, word);
    const std::vector<float>& centre = ball_.centre;
    if (!centre.empty()) square = llc::squared_distance(values, centre);
    if (square <= ball_.radius * ball_.radius) return;
    const auto factor = static_cast<float>(ball_.radius / std::sqrt(square));
    if (centre.empty()) return scale(factor, values);
    for (size_t j = 0; j < values.size(); ++j)
      values[j] = centre[j] + factor * (values[j] - centre[j]);
  }

  bool project_;
  size_t start_samples_;
  size_t most_samples_;
  size_t first_sample_;  ///< What the model of `init` had seen.
  Params coder_;
  Random random_;
  Matrix words_;
  Ball ball_;
};

}  // namespace

NodeType llc_update_type() {
  return {
      .name = "llc_update",
      .help = "Learns an LLC codebook from the codes of an llc_infer node.",
      .inputs = {Kind::codes},
      .output = Kind::dictionary,
      .learns_from = "llc_infer",
      .params = {atoms_param(1024), init_param("kmeans"), atoms_in_param(),
                 Param::integer("init_samples", 1, Param::kUnbounded,
                                fmt::format("The first vectors, from which k-means starts and the "
                                            "data's scale is measured. Default: {} for each atom.",
                                            kStartSamplesPerAtom))
                     .optional(),
                 Param::integer("samples", 0, Param::kUnbounded,
                                "Optimises on the first vectors only; 0 keeps the k-means "
                                "codebook. Default: all.")
                     .optional(),
                 Param::flag("project", "Keeps each word no longer than a typical vector.")
                     .with_default(true)},
      .figures = {{"step", Figure::Total::mean,
                   "How far a vector moved the codebook, on average."}},
      .create = construct<LlcUpdate>};
}

}  // namespace sparseflow
