#pragma once

#include "nodes/learning/model.hpp"
#include "pipeline/registry.hpp"

namespace sparseflow {

Param atoms_param(size_t usual);
/// `fresh` is the word that stands for a start without a saved dictionary.
Param init_param(const std::string& fresh);
Param atoms_in_param();

/// What the dictionary learners share: the `atoms` and `init` parameters, the saved model, and the
/// check that there is something to learn from.
class LearnerBase : public Learner {
 public:
  void finish() override;
  void write(const std::filesystem::path& folder) const override;
  void persist(Archive& archive) override;

 protected:
  LearnerBase(Setup& setup, const std::string& fresh, size_t usual_atoms);

  /// Ends the constructor, once all parameters are resolved. `encoder` is for `encode.json`.
  void describe(Setup& setup, size_t group_size, Step encoder);

  size_t atoms() const { return atoms_; }
  size_t dimension() const { return dimension_; }
  const std::optional<Model>& init() const { return init_; }
  const Stream& input() const { return recipe_.input; }
  TrainingCounts& counts() { return counts_; }
  const TrainingCounts& counts() const { return counts_; }

  /// Counts a batch. Throws if the stream's first non-zero samples all have empty codes; blank
  /// samples, such as a film's black opening, are not held against the settings.
  void count(const Codes& batch, bool any_code);
  bool any_code() const { return any_code_; }
  virtual Continuation continuation() const = 0;
  /// The cause and the cure of empty codes.
  virtual std::string why_no_codes() const = 0;

 private:
  DataError nothing_learned() const;

  std::optional<Model> init_;
  size_t atoms_;
  size_t dimension_;
  Recipe recipe_;
  TrainingCounts counts_;
  bool any_code_ = false;
  std::uint64_t uncoded_samples_ = 0;
};

}  // namespace sparseflow
