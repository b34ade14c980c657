#pragma once

#include <optional>

#include "pipeline/archive.hpp"
#include "pipeline/random.hpp"

namespace sparseflow::llc {

/// The ball within which the data typically lie.
struct Ball {
  double radius = 1;
  std::vector<float> centre{};  ///< Empty for the origin.
};

/// The mean squared residual of the samples' codes on their five nearest words, as `llc_encode`
/// makes them by default. A codebook is judged by this.
double neighbor_error(ConstView words, ConstView samples);

/// Optimises a codebook as in algorithm 4.1 of Wang et al. 2010. Call a `start`, and then for each
/// batch `summarize`, which may run in parallel with all else, and `update`.
class CodebookLearner {
 public:
  struct Options {
    size_t atoms = 0;
    size_t dimension = 0;
    bool project = true;  ///< Keeps each word within the ball, or as far out as it started.
    bool anneal = true;   ///< Scales the paper's step by the schedule's level.
  };

  struct Report {
    size_t coded = 0;  ///< The non-zero samples whose codes were not empty.
    double moved = 0;  ///< How far they moved the codebook, in all.
  };

  CodebookLearner(const Options& options, Random random) : options_(options), random_(random) {}

  /// Starts from k-means on the samples, which must be at least as many as the words.
  void start(ConstView samples);
  /// Goes on from given words, which have learned from `seen` samples. Without a ball, it measures
  /// that of `samples`.
  void start(Matrix words, std::optional<Ball> ball, std::uint64_t seen, ConstView samples);
  size_t summary_size() const { return options_.atoms * (options_.dimension + 1) + 2; }
  void summarize(const Codes& batch, std::span<float> sums) const;
  /// Learns from `samples` vectors, of which `filled` are not zero. After a review, it goes back to
  /// its start and takes smaller steps if it finds itself not clearly better than that.
  Report update(size_t samples, size_t filled, std::span<const float> sums, double level);

  /// Takes an even sample of the whole stream as the judge. With `fresh`, k-means on the sample
  /// becomes the start if it is better. It goes back to its start, and returns true, unless it
  /// codes the sample clearly better now and is not to `rewind`.
  bool review(ConstView sample, bool fresh, bool rewind);
  /// Ends with the best codebook that the review has seen, unless the present one is better.
  void finish();
  /// The judge's `neighbor_error` for the start, and for the codebook after `finish`.
  std::optional<double> start_error() const;
  double error() const { return best_error_; }

  DictionaryPtr dictionary() const { return dictionary_; }
  const Ball& ball() const { return ball_; }
  /// `samples` are all that it has seen, for a checkpoint that does not have its own count.
  void persist(Archive& archive, std::uint64_t samples);

 private:
  void begin(Matrix words, Ball ball, std::uint64_t seen);
  /// Compares the codebook with the best so far, and returns its error.
  double judge();
  /// Goes back to the start, from where it takes smaller steps if it is to `slow_down`.
  void go_back(bool slow_down);
  void publish(Matrix words);
  double distance_from_centre(std::span<const float> word) const;
  void clip(std::span<float> word, double limit) const;

  const Options options_;
  Random random_;
  Ball ball_;
  std::vector<double> limits_;  ///< How far each word may go from the ball's centre.
  std::uint64_t seen_ = 0;
  DictionaryPtr dictionary_;
  DictionaryPtr start_;
  std::uint64_t seen_at_start_ = 0;
  Matrix judge_ = zeros(0, 0);
  DictionaryPtr best_;
  double caution_ = 1;  ///< A factor on the step.
  double best_error_ = 0;
  double start_error_ = 0;
};

}  // namespace sparseflow::llc
