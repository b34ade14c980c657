#pragma once

#include "nodes/learning/model.hpp"
#include "nodes/learning/schedule.hpp"
#include "pipeline/registry.hpp"
#include "pipeline/vector_queue.hpp"

namespace sparseflow {

Param atoms_param(size_t usual);
/// `fresh` is the word that stands for a start without a saved dictionary.
Param init_param(const std::string& fresh);
Param atoms_in_param();
Param replay_param();

/// What the nodes of the dictionary learners share: their common parameters, the start, the
/// schedule, the saved model, and the check that there is something to learn from.
class LearnerBase : public Learner {
 public:
  size_t start_samples() const final { return needs_.start_samples; }
  bool survey(const Vectors& sample) final;
  void start(const Vectors& samples) final;
  size_t summary_size() const final;
  void summarize(const Codes& batch, std::span<float> sums) const final;
  Figures learn(const Codes& batch) override;
  Figures learn_summed(const Codes& batch, size_t samples, std::span<const float> sums) final;
  std::uint64_t review(const Vectors& sample) final;
  void finish() override;
  void write(const std::filesystem::path& folder) const override;
  void persist(Archive& archive) override;

 protected:
  /// How much a learner needs of its stream.
  struct Needs {
    size_t start_samples = 1;
    size_t least_start = 1;      ///< It cannot start from fewer.
    bool first_samples = false;  ///< The user has asked for a start from the first ones.
    size_t memory = 0;           ///< The samples that stand for a whole stream.
    size_t reviewed = 0;         ///< How many of those `reconsider` wants to see.
    /// As in `Schedule::Options`.
    double least = 0;
    double closing = 0;
    bool replays = true;                      ///< Whether it replays if `replay` is left out.
    std::uint64_t most_samples = UINT64_MAX;  ///< Of the stream.
  };
  /// What came of a batch.
  struct Lesson {
    Figures figures;
    bool any_code = false;
  };

  LearnerBase(Setup& setup, const std::string& fresh, size_t usual_atoms);

  /// Ends the constructor, once all parameters are resolved. `encoder` is for `encode.json`.
  void describe(Setup& setup, size_t group_size, Step encoder, const Needs& needs);

  /// Makes the first dictionary. It is called again if the first samples were nearly all blank.
  virtual void begin(const Vectors& samples) = 0;
  /// As `summary_size` and `summarize`, for the learner's own part of the sums.
  virtual size_t own_summary_size() const = 0;
  virtual void own_summarize(const Codes& batch, std::span<float> sums) const = 0;
  /// Learns from `samples` vectors, of which `filled` are not blank, with a step of this `level`.
  /// With `sums`, the batch may have only a few of them.
  virtual Lesson take_step(const Codes& batch, size_t samples, size_t filled,
                           std::span<const float> sums, double level) = 0;
  /// The figures of a batch that changes nothing.
  virtual Figures idle_figures() const = 0;
  /// Prepares for the end, given an even sample of the stream. Returns true if it has begun anew.
  virtual bool reconsider(const Vectors& /*sample*/, bool /*ordered*/, bool /*even_start*/) {
    return false;
  }
  virtual Continuation continuation() const = 0;
  /// The cause and the cure of empty codes.
  virtual std::string why_no_codes() const = 0;
  /// Lets a learner fill in the settings that its coder took from the data.
  virtual void complete(Step& /*coder*/) const {}

  size_t atoms() const { return atoms_; }
  size_t dimension() const { return dimension_; }
  size_t lag() const { return lag_; }
  const std::optional<Model>& init() const { return init_; }
  const Stream& input() const { return recipe_.input; }
  const TrainingCounts& counts() const { return counts_; }
  /// The samples of this run, without those of `init`.
  std::uint64_t own_samples() const {
    return counts_.samples - (init_ ? init_->counts.samples : 0);
  }
  bool any_code() const { return any_code_; }

 private:
  /// Collects the batch's non-zero samples for a late start, and makes that once they are enough.
  void collect(const Vectors& samples);
  void start_late();
  DataError nothing_learned() const;

  std::optional<Model> init_;
  size_t atoms_;
  size_t dimension_;
  size_t lag_;
  Needs needs_;
  Recipe recipe_;
  Schedule schedule_{{}};
  TrainingCounts counts_;
  bool even_start_ = false;
  bool provisional_ = false;  ///< It has started from blank samples, and will start again.
  VectorQueue collected_;
  size_t stale_batches_ = 0;  ///< Still to come, and coded before a late start.
  bool any_code_ = false;
  std::uint64_t uncoded_samples_ = 0;
  double loudness_ = 0;  ///< Of the survey's sample.
  std::uint64_t typical_uncoded_ = 0;
};

}  // namespace sparseflow
