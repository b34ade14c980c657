#pragma once

#include "nodes/subspace/tally.hpp"
#include "nodes/subspace/update_rule.hpp"
#include "pipeline/random.hpp"

namespace sparseflow::subspace {

/// Learns a dictionary of subspaces from batches of codes. Call `start`, and then for each batch
/// `summarize`, which may run in parallel with all else, and `update`.
class DictionaryLearner {
 public:
  enum class Rule { online, online_cuda, gradient };

  struct Options {
    size_t atoms = 0;
    size_t dimension = 0;
    size_t group_size = 1;
    Energy energy = Energy::e2;
    /// Left out, it is measured at the start and becomes the `scale` of each snapshot.
    std::optional<double> lambda{};
    Rule rule = Rule::online;
    double rate = 0;  ///< The gradient rule's first.
    /// At batch t, the usage and the histogram so far are scaled by (1 - 1/t) to this power.
    double forget = 1;
    size_t lag = 0;        ///< The batches by which a coder's dictionary trails behind.
    bool trained = false;  ///< It starts from given atoms.
  };

  struct Report {
    bool any_code = false;
    size_t reseeded = 0;
  };

  /// The samples that `start` makes good use of.
  static constexpr size_t kStartSamples = 4096;

  DictionaryLearner(const Options& options, Random random);

  /// Starts from `trained` if the options say so, and else from the samples.
  void start(const Vectors& samples, const Matrix* trained);
  /// 0 if the rule needs the codes themselves.
  size_t summary_size() const;
  void summarize(const Codes& batch, std::span<float> sums) const;
  /// Learns from `samples` non-zero vectors, with a step that has the share `level` of its full
  /// size. With `sums`, the batch need have only a few of them.
  Report update(const Codes& batch, size_t samples, std::span<const float> sums, double level);

  /// An ordered stream, or a start from other data, can leave groups in places that no step gets
  /// them out of. So this trains a rival from nothing on an even sample of the whole stream. If
  /// that codes the sample better, it takes over, and the result is true. With `measure`, it also
  /// does so if a left-out λ is far from the sample's.
  bool review(const Vectors& sample, bool measure);

  DictionaryPtr dictionary() const { return snapshot_; }
  double lambda() const { return lambda_of(*snapshot_); }
  std::optional<double> rate() const { return rule_->rate(); }
  const Tally& tally() const { return tally_; }
  /// The share of groups whose smallest singular value is under a tenth of their largest.
  double collapsed() const { return collapsed_; }
  /// `samples` and `batches` are this run's so far, for a checkpoint that does not have them.
  void persist(Archive& archive, std::uint64_t samples, std::uint64_t batches);

 private:
  double lambda_of(const Dictionary& dictionary) const {
    return options_.lambda.value_or(dictionary.scale);
  }
  void begin(Dictionary first, bool trained);
  /// Learns from one pass over the samples, which it codes itself.
  void learn_from(const VectorsPtr& samples);
  double mean_energy(ConstView samples) const;
  double collapsed_in(const Dictionary& dictionary) const;
  double step_weight(size_t samples, double level) const;
  /// Restarts idle groups from the batch's worst coded samples, and returns how many.
  size_t reseed(const Codes& batch, size_t samples, const std::vector<float>& usage, bool allowed);
  void make_blocks_orthonormal(View atoms, Random random) const;

  const Options options_;
  const size_t block_;  ///< Atoms that are kept orthonormal together.
  Random random_;
  std::unique_ptr<UpdateRule> rule_;
  DictionaryPtr snapshot_;
  std::uint64_t samples_ = 0;
  std::uint64_t batches_ = 0;
  std::vector<std::uint64_t> idle_;  ///< Samples since each group was last used.
  Tally tally_;
  double collapsed_ = 0;
};

}  // namespace sparseflow::subspace
