#pragma once

#include "nodes/subspace/basis.hpp"
#include "pipeline/archive.hpp"

namespace sparseflow::subspace {

/// What a rule keeps. Only the online rule has the products, which codes U and samples X enter
/// divided by λ.
struct RuleState {
  Matrix atoms;
  Matrix code_products;    ///< C, a decaying sum of UᵀU.
  Matrix sample_products;  ///< B, a decaying sum of UᵀX.
  double rate = 0;         ///< The gradient rule's.

  explicit RuleState(Matrix start = zeros(0, 0))
      : atoms(std::move(start)),
        code_products(zeros(atoms.shape(0), atoms.shape(0))),
        sample_products(zeros(atoms.shape(0), atoms.shape(1))) {}

  void persist(Archive& archive) {
    archive("atoms", atoms);
    archive("code_products", code_products);
    archive("sample_products", sample_products);
    if (archive.since_format(2)) archive("rate", rate);
  }
};

/// Moves a dictionary, once for each batch.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  /// Takes in a batch, scaling what it remembers by `keep`. Returns the diagonal of UᵀU.
  virtual std::vector<float> absorb(const Codes& batch, float keep) = 0;
  /// If it learns from UᵀU and UᵀX alone: how many values those have. They can then be summed over
  /// several batches, and taken in together.
  virtual size_t summary_size() const { return 0; }
  virtual void summarize(const Codes& /*batch*/, std::span<float> /*sums*/) const {}
  virtual std::vector<float> absorb_summed(std::span<const float> /*sums*/, float /*keep*/) {
    return {};
  }
  /// Moves the atoms.
  virtual void sweep() = 0;
  virtual DictionaryPtr snapshot(size_t group_size) const = 0;
  /// Gives `change` the state, and keeps what it leaves there. May be slow.
  virtual void edit(const std::function<void(RuleState&)>& change) = 0;
};

/// Block coordinate descent from running statistics, with no learning rate: C ← keep C + UᵀU and
/// B ← keep B + UᵀX, then for each block in turn Q_g ← polar(B_g - Σ_{h≠g} C_gh Q_h).
/// `block` atoms at a time are kept orthonormal: a group for E2, and 1 for E1.
std::unique_ptr<UpdateRule> cpu_online_rule(size_t block, double lambda);

/// The original model's rule: a step against the gradient, then each atom to length 1. The rate
/// grows by 1% after a step that turned the dictionary by under 0.1 radians, and else shrinks by
/// 1%.
std::unique_ptr<UpdateRule> gradient_rule(size_t group_size, Energy energy, double lambda);

/// The gradient with respect to the atoms of the energy, summed over the samples at fixed codes.
Matrix energy_gradient(ConstView atoms, size_t group_size, Energy energy, double lambda,
                       ConstView samples, const SparseRows& codes);

}  // namespace sparseflow::subspace
