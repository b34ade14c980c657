#pragma once

#include "pipeline/archive.hpp"

namespace sparseflow::subspace {

/// What the online rule keeps. Codes U and samples X enter divided by λ.
struct OnlineState {
  Matrix atoms;
  Matrix code_products;    ///< C, a decaying sum of UᵀU.
  Matrix sample_products;  ///< B, a decaying sum of UᵀX.

  explicit OnlineState(Matrix start = zeros(0, 0))
      : atoms(std::move(start)),
        code_products(zeros(atoms.shape(0), atoms.shape(0))),
        sample_products(zeros(atoms.shape(0), atoms.shape(1))) {}

  void persist(Archive& archive) {
    archive("atoms", atoms);
    archive("code_products", code_products);
    archive("sample_products", sample_products);
  }
};

/// Block coordinate descent on the dictionary, from running statistics; it has no learning rate.
class OnlineRule {
 public:
  virtual ~OnlineRule() = default;

  /// C ← keep C + UᵀU and B ← keep B + UᵀX. Returns the diagonal of UᵀU.
  virtual std::vector<float> absorb(const Codes& batch, float keep) = 0;
  /// For each block of atoms in turn, Q_g ← polar(B_g - Σ_{h≠g} C_gh Q_h).
  virtual void sweep() = 0;
  virtual DictionaryPtr snapshot(size_t group_size) const = 0;
  /// Gives `change` the state, and keeps what it leaves there. May be slow.
  virtual void edit(const std::function<void(OnlineState&)>& change) = 0;
};

/// `block` atoms at a time are kept orthonormal: a group for E2, and 1 for E1.
std::unique_ptr<OnlineRule> cpu_online_rule(size_t block, double lambda);

}  // namespace sparseflow::subspace
