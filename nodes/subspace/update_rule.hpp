#pragma once

#include <optional>

#include "nodes/subspace/basis.hpp"
#include "pipeline/archive.hpp"

namespace sparseflow::subspace {

/// Moves a dictionary, once for each batch.
class UpdateRule {
 public:
  struct Step {
    double lambda;
    size_t samples;  ///< Those of the batch that are not blank.
    /// How far to go towards the atoms that would suit this batch best, from 0 to 1.
    double weight;
    std::uint64_t batch;  ///< Counted from 1.
  };

  virtual ~UpdateRule() = default;

  /// `first` has the atoms, and the group size and scale of all snapshots. A `trained` dictionary
  /// must not be overwritten by the first batch.
  virtual void start(Dictionary first, bool trained) = 0;
  /// If all that it learns from a batch is a sum over the samples, how many values that has.
  virtual size_t summary_size() const { return 0; }
  /// Fills `sums`, which are zeros. It may run beside the other calls.
  virtual void summarize(const Codes& /*batch*/, double /*lambda*/,
                         std::span<float> /*sums*/) const {}
  /// Returns a number for each atom that is 0 only if the batch has not used it.
  virtual std::vector<float> update(const Codes& batch, std::span<const float> sums,
                                    const Step& step) = 0;
  /// Replaces these groups by the rows of `atoms`, and forgets what it knew of them.
  virtual void replace(std::span<const size_t> groups, ConstView atoms) = 0;
  virtual DictionaryPtr snapshot() const = 0;
  /// The learning rate, if it has one.
  virtual std::optional<double> rate() const { return std::nullopt; }
  /// Before loading, it has been started with a dictionary of the right group size and scale.
  virtual void persist(Archive& archive) = 0;
};

/// A scaled gradient step, which needs no learning rate. `block` atoms at a time are kept
/// orthonormal: a group for E2, and 1 for E1.
std::unique_ptr<UpdateRule> cpu_online_rule(size_t atoms, size_t dimension, size_t block);

/// The original model's rule: a step against the gradient, then each atom to length 1. The rate
/// grows by 1% after a step that turned the dictionary by under 0.1 radians, and else shrinks by
/// 1%.
std::unique_ptr<UpdateRule> gradient_rule(Energy energy, double rate);

/// The gradient with respect to the atoms of the energy, summed over the samples at fixed codes.
Matrix energy_gradient(ConstView atoms, size_t group_size, Energy energy, double lambda,
                       ConstView samples, const SparseRows& codes);

/// Copies the rows of `atoms` over those of these groups.
void replace_groups(std::span<const size_t> groups, ConstView atoms, View dictionary);

}  // namespace sparseflow::subspace
