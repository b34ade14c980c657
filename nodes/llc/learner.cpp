#include "nodes/llc/learner.hpp"

#include <algorithm>

#include "nodes/learning/residuals.hpp"
#include "nodes/learning/sample_statistics.hpp"
#include "nodes/llc/kmeans.hpp"
#include "nodes/llc/local_coder.hpp"
#include "nodes/numeric/kernels.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::llc {
namespace {

/// Data whose spread is under this share of their length count as far from the origin.
constexpr double kLeastSpread = 0.4;
/// A longer residual, in radii of the ball, is that of a wild sample and counts as this long.
constexpr double kLongestResidual = 4;
/// Given words count as having learned from at most this many samples, so that they still adapt.
constexpr std::uint64_t kMostSeen = 16384;
constexpr size_t kJudgeSamples = 8192;
/// After a review, the codebook is judged once in this many samples.
constexpr std::uint64_t kJudgeEvery = 4096;
/// The paper's steps suit whitened patches, and are too large for data of few dimensions.
constexpr double kSlowDown = 0.25;
/// Steps count as too large while the error is above this share of the start's.
constexpr double kClearGain = 0.97;
/// Values that one thread updates at a time.
constexpr size_t kValuesPerTask = size_t{1} << 15;

/// Its radius is the RMS length of the samples, snapped to 1 when within 1%. Other samples that lie
/// far from the origin are measured from their mean.
Ball typical_ball(ConstView samples) {
  if (samples.rows == 0) return {};
  std::vector<double> sums(samples.cols);
  double squares = 0;
  for (size_t i = 0; i < samples.rows; ++i) {
    squares += squared_length(samples.row(i));
    std::ranges::transform(samples.row(i), sums, sums.begin(), std::plus());
  }
  const auto count = static_cast<double>(samples.rows);
  const double length = std::sqrt(squares / count);
  if (std::abs(length - 1) <= 0.01) return {};

  Ball around_mean{0, std::vector<float>(samples.cols)};
  std::ranges::transform(sums, around_mean.centre.begin(), [&](double sum) { return sum / count; });
  squares = 0;
  for (size_t i = 0; i < samples.rows; ++i)
    squares += squared_distance(samples.row(i), around_mean.centre);
  around_mean.radius = std::sqrt(squares / count);
  return around_mean.radius > 0 && around_mean.radius < kLeastSpread * length ? around_mean
                                                                              : Ball{length};
}

}  // namespace

double neighbor_error(ConstView words, ConstView samples) {
  const SparseRows codes = neighbor_codes(words, NeighborSearch(words), samples,
                                          std::min(kUsualNeighbors, words.rows), kUsualBeta);
  const Matrix residuals = residuals_of(samples, words, codes);
  return squared_length({residuals.data(), residuals.size()}) / static_cast<double>(samples.rows);
}

void CodebookLearner::start(ConstView samples) {
  const Matrix usual = usual_samples(samples);
  Ball ball = typical_ball(usual);
  Matrix words = kmeans(usual.shape(0) >= options_.atoms ? ConstView(usual) : samples,
                        options_.atoms, ball.radius, random_);
  begin(std::move(words), std::move(ball), 0);
}

void CodebookLearner::start(Matrix words, std::optional<Ball> ball, std::uint64_t seen,
                            ConstView samples) {
  begin(std::move(words), ball ? std::move(*ball) : typical_ball(usual_samples(samples)),
        options_.anneal ? std::min(seen, kMostSeen) : seen);
}

void CodebookLearner::begin(Matrix words, Ball ball, std::uint64_t seen) {
  ball_ = options_.project ? std::move(ball) : Ball();
  limits_.resize(options_.atoms);
  for (size_t j = 0; j < options_.atoms; ++j)
    limits_[j] = std::max(ball_.radius, distance_from_centre(row(words, j)));
  seen_ = seen_at_start_ = seen;
  publish(std::move(words));
  start_ = dictionary_;
}

void CodebookLearner::publish(Matrix words) {
  dictionary_ = share(Dictionary{.atoms = std::move(words), .scale = ball_.radius});
}

// With c a code and r its residual, the sums are Σ cᵀr / ‖c‖, each word's Σ c_j² / ‖c‖, the number
// of samples with a code, and their Σ ‖r‖. Lengths are in radii of the ball.
void CodebookLearner::summarize(const Codes& batch, std::span<float> sums) const {
  const SparseRows& codes = batch.coefficients;
  const size_t values = options_.atoms * options_.dimension;
  const std::span<float> curvature = sums.subspan(values, options_.atoms);
  const double radius = batch.dictionary->scale;
  Matrix residuals = residuals_of(batch);
  for (size_t i = 0; i < codes.rows(); ++i) {
    const bool blank = is_zero(row(batch.samples->values, i));
    if (codes.values_of(i).empty() || (blank && options_.project)) {
      std::ranges::fill(row(residuals, i), 0);
      continue;
    }
    const double error = batch.errors[i] / radius;
    const double tamed = options_.project ? std::min(1.0, kLongestResidual / error) : 1;
    const double weight = tamed / std::sqrt(squared_length(codes.values_of(i)));
    shift_and_scale(row(residuals, i), 0, weight / radius, row(residuals, i));
    for (size_t k = codes.offsets[i]; k < codes.offsets[i + 1]; ++k)
      curvature[codes.columns[k]] += static_cast<float>(weight) * codes.values[k] * codes.values[k];
    sums[sums.size() - 2] += blank ? 0 : 1;
    sums.back() += static_cast<float>(tamed * error);
  }
  add_code_products(codes, residuals,
                    {sums.data(), options_.atoms, options_.dimension, options_.dimension});
}

CodebookLearner::Report CodebookLearner::update(size_t samples, size_t filled,
                                                std::span<const float> sums, double level) {
  const size_t dimension = options_.dimension;
  const size_t counted = options_.project ? filled : samples;
  if (counted == 0) return {};
  // The paper's step for sample i is 2 / √i. A batch takes that of its middle sample.
  const double rate =
      (options_.anneal ? caution_ * level : 1) * 2 / std::sqrt(seen_ + (counted + 1) / 2.0);
  seen_ += counted;
  const std::span<const float> curvature = sums.subspan(options_.atoms * dimension);
  Matrix words = dictionary_->atoms;
  for_blocks(options_.atoms, 1 + kValuesPerTask / dimension, [&](size_t begin, size_t end) {
    for (size_t j = begin; j < end; ++j) {
      // Steps in turn would correct each other. Their sum is held back where it would overshoot.
      const double damping = samples > 1 ? std::max(1.0, 2 * rate * curvature[j]) : 1;
      add_scaled(static_cast<float>(rate * ball_.radius / damping),
                 sums.subspan(j * dimension, dimension), row(words, j));
      if (options_.project) clip(row(words, j), limits_[j]);
    }
  });
  publish(std::move(words));
  if (best_ && seen_ % kJudgeEvery < counted && judge() > kClearGain * start_error_ &&
      caution_ >= kSlowDown)
    go_back(true);
  return {static_cast<size_t>(sums[sums.size() - 2]), rate * ball_.radius * sums.back()};
}

double CodebookLearner::distance_from_centre(std::span<const float> word) const {
  return std::sqrt(ball_.centre.empty() ? squared_length(word)
                                        : squared_distance(word, ball_.centre));
}

void CodebookLearner::clip(std::span<float> word, double limit) const {
  const double distance = distance_from_centre(word);
  if (distance <= limit) return;
  const auto factor = static_cast<float>(limit / distance);
  const std::vector<float>& centre = ball_.centre;
  if (centre.empty()) return scale(factor, word);
  for (size_t j = 0; j < word.size(); ++j) word[j] = centre[j] + factor * (word[j] - centre[j]);
}

bool CodebookLearner::review(ConstView sample, bool fresh, bool rewind) {
  const Matrix usual = usual_samples(sample);
  const size_t count = std::min(kJudgeSamples, usual.shape(0));
  judge_ = uninitialized(count, sample.cols);
  for (size_t i = 0; i < count; ++i)
    std::ranges::copy(row(usual, i * usual.shape(0) / count), row(judge_, i).begin());
  const auto error_of = [this](const DictionaryPtr& words) {
    return neighbor_error(words->atoms, judge_);
  };
  best_ = dictionary_;
  best_error_ = error_of(best_);
  start_error_ = error_of(start_);
  if (fresh && usual.shape(0) >= options_.atoms) {
    CodebookLearner rival(options_, random_);
    rival.start(usual);
    if (const double error = error_of(rival.start_);
        error < start_error_ && (rewind || error < best_error_)) {
      begin(rival.start_->atoms, rival.ball_, 0);
      start_error_ = error;
    }
  }
  if (start_error_ < best_error_) {
    best_ = start_;
    best_error_ = start_error_;
  }
  if (!rewind && best_error_ <= kClearGain * start_error_) return false;
  go_back(!rewind && !fresh);
  return true;
}

void CodebookLearner::go_back(bool slow_down) {
  dictionary_ = start_;
  seen_ = seen_at_start_;
  if (slow_down) caution_ *= kSlowDown;
}

double CodebookLearner::judge() {
  const double error = neighbor_error(dictionary_->atoms, judge_);
  if (error < best_error_) {
    best_ = dictionary_;
    best_error_ = error;
  }
  return error;
}

void CodebookLearner::finish() {
  if (!best_ || best_ == dictionary_) return;
  judge();
  publish(best_->atoms);
}

std::optional<double> CodebookLearner::start_error() const {
  return best_ ? std::optional(start_error_) : std::nullopt;
}

void CodebookLearner::persist(Archive& archive, std::uint64_t samples) {
  archive("scale", ball_.radius);
  archive("centre", ball_.centre);
  if (!archive.since_format(4)) {
    Matrix words;
    archive("words", words);
    return begin(std::move(words), ball_, samples);
  }
  archive("limits", limits_);
  archive("seen", seen_);
  archive("dictionary", dictionary_);
  archive("start", start_);
  archive("seen_at_start", seen_at_start_);
  archive("judge", judge_);
  archive("caution", caution_);
  archive("best", best_);
  archive("best_error", best_error_);
  archive("start_error", start_error_);
}

}  // namespace sparseflow::llc
