#include "nodes/subspace/learner.hpp"

#include <algorithm>
#include <numeric>

#include "nodes/learning/sample_statistics.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/subspace/cuda/backend.hpp"
#include "nodes/subspace/lambda.hpp"
#include "nodes/subspace/solver.hpp"
#include "nodes/subspace/start.hpp"

namespace sparseflow::subspace {
namespace {

/// A group is reseeded once this many samples in a row have had no use for it,
constexpr std::uint64_t kIdleSamples = 2048;
/// but only while the step is still at this level, so that the group has time to settle.
constexpr double kLeastReseedLevel = 0.5;
/// A group whose singular ratio is under this has collapsed.
constexpr double kCollapsed = 0.1;

/// At its full size, the step takes the dictionary most of the way to a new optimum within some
/// number of samples, whatever the size of the batches. That span starts at the first of these, and
/// grows as the root of the samples past the second.
constexpr double kFirstSpan = 600;
constexpr double kEarlySamples = 15000;
/// The span then stays here for a long while: steps this large still let a filter find its place.
/// It grows again only in a run that may be stopped long before its planned end.
constexpr double kUsualSpan = 1200;
constexpr double kLongRunSamples = 4e6;
/// The step of a trained dictionary grows to its full size over this many samples, so that a few
/// leave it as it was.
constexpr double kWarmUpSamples = 16384;
/// The steps that are under way at one time, through the lag, go at most this far together.
constexpr double kMostUnderWay = 1.2;
/// No batch is held to a smaller weight than this, which that of the usual batch stays under.
constexpr double kSafeWeight = 0.35;

/// A rival is trained in batches of this size, if there are enough samples beside those that judge
/// it.
constexpr size_t kRivalBatch = 256;
constexpr size_t kLeastRivalSamples = 8192;
constexpr size_t kJudgeSamples = 1024;
/// A measured λ that is off by more than this share was taken from samples unlike the rest.
constexpr double kLambdaSlack = 0.1;

/// Some of the samples, in a random order.
Vectors drawn(const Vectors& samples, size_t begin, size_t end, Random random) {
  Vectors part(end - begin, samples.values.shape(1));
  for (size_t i = begin; i < end; ++i)
    part.copy_from(samples, permuted(i, samples.size(), random), i - begin);
  return part;
}

std::unique_ptr<UpdateRule> make_rule(const DictionaryLearner::Options& options, size_t block) {
  using Rule = DictionaryLearner::Rule;
  if (options.rule == Rule::gradient) return gradient_rule(options.energy, options.rate);
  if (options.rule == Rule::online_cuda) return statistics_rule(cuda_statistics(block));
  return cpu_online_rule(options.atoms, options.dimension, block);
}

}  // namespace

DictionaryLearner::DictionaryLearner(const Options& options, Random random)
    : options_(options),
      block_(options.rule == Rule::gradient || options.energy == Energy::e1 ? 1
                                                                            : options.group_size),
      random_(random),
      rule_(make_rule(options, block_)),
      idle_(options.atoms / options.group_size),
      tally_(idle_.size(), options.group_size) {}

void DictionaryLearner::start(const Vectors& samples, const Matrix* trained) {
  // The gradient rule starts from noise, as the original did.
  Matrix atoms = options_.trained ? *trained
                 : options_.rule == Rule::gradient
                     ? zeros(options_.atoms, options_.dimension)
                     : random_start(samples.values, idle_.size(), options_.group_size, random_);
  make_blocks_orthonormal(atoms, random_);
  const double scale = options_.lambda ? 1 : lambda_for(samples).value_or(1);
  begin({std::move(atoms), options_.group_size, scale}, options_.trained);
}

void DictionaryLearner::begin(Dictionary first, bool trained) {
  rule_->start(std::move(first), trained);
  snapshot_ = rule_->snapshot();
  samples_ = batches_ = 0;
  std::ranges::fill(idle_, 0);
  tally_.reset(lambda());
  collapsed_ = collapsed_in(*snapshot_);
}

// The sums are the rule's, the tally's, the collapsed shares of the coders' dictionaries, and the
// number of those.
size_t DictionaryLearner::summary_size() const {
  return rule_->summary_size() > 0 ? rule_->summary_size() + tally_.counts_size() + 2 : 0;
}

void DictionaryLearner::summarize(const Codes& batch, std::span<float> sums) const {
  const double lambda = lambda_of(*batch.dictionary);
  rule_->summarize(batch, lambda, sums.first(rule_->summary_size()));
  tally_.count(batch.coefficients, lambda,
               sums.subspan(rule_->summary_size(), tally_.counts_size()));
  sums[sums.size() - 2] = static_cast<float>(collapsed_in(*batch.dictionary));
  sums.back() = 1;
}

DictionaryLearner::Report DictionaryLearner::update(const Codes& batch, size_t samples,
                                                    std::span<const float> sums, double level) {
  const std::vector<float> usage =
      rule_->update(batch, sums.first(rule_->summary_size()),
                    {lambda(), samples, step_weight(samples, level), ++batches_});
  samples_ += samples;
  const bool any_code = !is_zero(usage);
  const size_t reseeded =
      any_code ? reseed(batch, samples, usage,
                        level >= kLeastReseedLevel || options_.rule == Rule::gradient)
               : 0;
  snapshot_ = rule_->snapshot();

  const double keep = std::pow(1 - 1 / static_cast<double>(batches_), options_.forget);
  if (sums.empty()) {
    std::vector<float> counts(tally_.counts_size());
    tally_.count(batch.coefficients, lambda(), counts);
    tally_.add(counts, keep);
    collapsed_ = collapsed_in(*snapshot_);
  } else {
    tally_.add(sums.subspan(rule_->summary_size(), tally_.counts_size()), keep);
    collapsed_ = sums[sums.size() - 2] / sums.back();
  }
  return {any_code, reseeded};
}

bool DictionaryLearner::review(const Vectors& sample, bool measure) {
  if (options_.rule == Rule::gradient || sample.size() < kLeastRivalSamples) return false;
  const double measured = measure && !options_.lambda ? lambda_for(sample).value_or(1) : lambda();
  const bool other_scale = std::abs(measured / lambda() - 1) > kLambdaSlack;
  Options plain = options_;
  plain.lambda = other_scale ? measured : lambda();
  plain.rule = Rule::online;
  plain.lag = 0;
  plain.trained = false;
  const Random order = random_.fork("review");
  const VectorsPtr training = share(drawn(sample, kJudgeSamples, sample.size(), order));
  DictionaryLearner rival(plain, random_.fork("rival"));
  rival.start(drawn(*training, 0, kStartSamples, order), nullptr);
  rival.learn_from(training);
  if (!other_scale) {
    // What a few batches would mend is not held against the present dictionary.
    DictionaryLearner mended(plain, random_.fork("mended"));
    mended.begin(*snapshot_, false);
    mended.learn_from(training);
    const Matrix judge = usual_samples(drawn(sample, 0, kJudgeSamples, order).values);
    if (rival.mean_energy(judge) >= mended.mean_energy(judge)) return false;
  }
  begin({rival.snapshot_->atoms, options_.group_size, other_scale ? measured : snapshot_->scale},
        true);
  samples_ = rival.samples_;
  return true;
}

void DictionaryLearner::learn_from(const VectorsPtr& samples) {
  for (size_t first = 0; first < samples->size(); first += kRivalBatch) {
    Codes batch;
    batch.samples = std::get<VectorsPtr>(
        items_between(samples, first, std::min(samples->size(), first + kRivalBatch)));
    batch.dictionary = snapshot_;
    Solution solution = coordinate_solver(*snapshot_, {.lambda = lambda(),
                                                       .energy = options_.energy,
                                                       .tolerance = kRoughTolerance,
                                                       .residuals = true})
                            ->solve(batch.samples->values);
    batch.coefficients = std::move(solution.coefficients);
    batch.residuals = std::move(solution.residuals);
    for (const SampleReport& report : solution.reports) batch.errors.push_back(report.error);
    std::vector<float> sums(summary_size());
    summarize(batch, sums);
    update(batch, batch.samples->size(), sums, 1 - static_cast<double>(first) / samples->size());
  }
}

double DictionaryLearner::mean_energy(ConstView samples) const {
  const Solution solution =
      coordinate_solver(*snapshot_, {.lambda = lambda(), .energy = options_.energy})
          ->solve(samples);
  double sum = 0;
  for (const SampleReport& report : solution.reports) sum += report.energy;
  return sum / static_cast<double>(samples.rows);
}

double DictionaryLearner::step_weight(size_t samples, double level) const {
  const auto batch = static_cast<double>(samples);
  const double seen = static_cast<double>(samples_) + batch;
  double rate = 1 / std::min(kFirstSpan * std::sqrt(1 + seen / kEarlySamples),
                             kUsualSpan * std::sqrt(1 + seen / kLongRunSamples));
  if (options_.trained) rate *= std::min(1.0, seen / kWarmUpSamples);
  // By chance alone, a batch's codes are correlated up to Marchenko and Pastur's bound. A step
  // overshoots if its weight times that is above 2.
  const double by_chance = std::pow(1 + std::sqrt(options_.atoms / batch), 2);
  return level * std::min({1 - std::exp(-rate * batch), kMostUnderWay / (options_.lag + 1),
                           std::max(kSafeWeight, 2 / by_chance)});
}

double DictionaryLearner::collapsed_in(const Dictionary& dictionary) const {
  const size_t size = options_.group_size;
  if (block_ == size) return 0;  // Its groups are kept orthonormal.
  size_t collapsed = 0;
  for (size_t first = 0; first < options_.atoms; first += size) {
    const ConstView group = ConstView(dictionary.atoms).row_range(first, first + size);
    collapsed += singular_ratio(group) < kCollapsed ? 1 : 0;
  }
  return static_cast<double>(collapsed * size) / static_cast<double>(options_.atoms);
}

size_t DictionaryLearner::reseed(const Codes& batch, size_t samples,
                                 const std::vector<float>& usage, bool allowed) {
  const size_t size = options_.group_size;
  const auto candidates = static_cast<size_t>(
      std::ranges::count_if(batch.errors, [](float error) { return error > 0; }));
  std::vector<size_t> groups;
  for (size_t g = 0; g < idle_.size(); ++g) {
    idle_[g] = is_zero(std::span(usage).subspan(g * size, size)) ? idle_[g] + samples : 0;
    if (allowed && idle_[g] >= kIdleSamples && groups.size() < candidates) groups.push_back(g);
  }
  if (groups.empty()) return 0;

  std::vector<size_t> worst(batch.errors.size());
  std::iota(worst.begin(), worst.end(), 0);
  std::ranges::stable_sort(worst, std::greater(), [&](size_t i) { return batch.errors[i]; });
  // A group's first atom points along its sample, and the others at random.
  Matrix fresh = zeros(groups.size() * size, options_.dimension);
  for (size_t k = 0; k < groups.size(); ++k) {
    std::ranges::copy(row(batch.samples->values, worst[k]), row(fresh, k * size).begin());
    idle_[groups[k]] = 0;
  }
  make_blocks_orthonormal(fresh, random_.fork("reseed").fork(batches_));
  rule_->replace(groups, fresh);
  return groups.size();
}

void DictionaryLearner::make_blocks_orthonormal(View atoms, Random random) const {
  for (size_t first = 0; first < atoms.rows; first += block_)
    make_orthonormal(atoms.row_range(first, first + block_), random.fork(first));
}

void DictionaryLearner::persist(Archive& archive, std::uint64_t samples, std::uint64_t batches) {
  double scale = snapshot_ ? snapshot_->scale : 1;
  if (archive.since_format(4)) {
    archive("scale", scale);
    archive("samples", samples_);
    archive("batches", batches_);
    archive("collapsed", collapsed_);
  } else {
    samples_ = samples;
    batches_ = batches;
  }
  if (archive.loading()) {
    rule_->start({zeros(options_.atoms, options_.dimension), options_.group_size, scale},
                 options_.trained);
    tally_.reset(options_.lambda.value_or(scale));
  }
  archive("idle", idle_);
  archive("state", *rule_);
  if (archive.loading()) snapshot_ = rule_->snapshot();
  archive("tally", tally_);
}

}  // namespace sparseflow::subspace
