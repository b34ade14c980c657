#pragma once

// The online rule as a GPU runs it: block coordinate descent from running statistics.

#include "nodes/subspace/update_rule.hpp"

namespace sparseflow::subspace {

/// Codes U and samples X enter the products divided by λ.
struct RuleState {
  Matrix atoms;
  Matrix code_products;    ///< C, a weighted sum of UᵀU.
  Matrix sample_products;  ///< B, a weighted sum of UᵀX.

  explicit RuleState(Matrix start = zeros(0, 0))
      : atoms(std::move(start)),
        code_products(zeros(atoms.shape(0), atoms.shape(0))),
        sample_products(zeros(atoms.shape(0), atoms.shape(1))) {}
};

/// A `RuleState` that lies on a device.
class Statistics {
 public:
  virtual ~Statistics() = default;

  /// C ← keep C + UᵀU and B ← keep B + UᵀX. Returns the diagonal of UᵀU.
  virtual std::vector<float> absorb(const Codes& batch, float keep) = 0;
  /// For each block in turn, Q_g ← polar(B_g - Σ_{h≠g} C_gh Q_h).
  virtual void sweep() = 0;
  virtual Matrix atoms() const = 0;
  /// Gives `change` the state, and keeps what it leaves there. May be slow.
  virtual void edit(const std::function<void(RuleState&)>& change) = 0;
};

/// Gives batch t the step's weight as its share of the statistics, and at least 1 / t.
std::unique_ptr<UpdateRule> statistics_rule(std::unique_ptr<Statistics> statistics);

}  // namespace sparseflow::subspace
