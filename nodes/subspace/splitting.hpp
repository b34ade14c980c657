#pragma once

#include "nodes/numeric/packed_rows.hpp"
#include "nodes/subspace/descent.hpp"

namespace sparseflow::subspace {

/// Over-relaxed ADMM on many samples at once. A step moves all groups by one matrix product, so it
/// brings dense codes near their optimum far sooner than moving the groups one by one.
///
/// With t the point that is shrunk to give the coefficients u, and P = Q (QᵀQ + ρ I)⁻¹ Qᵀ, a step
/// is t += α d, where d is how far the ridge solution lies from u. Only changes go through P, so
/// the steps come to rest although P is rounded to 16 bits.
class Splitting {
 public:
  Splitting(const PackedBasis& basis, float rho);

  /// The ρ for these samples: a power of 2, so that batches can share it.
  static float rho_for(const PackedBasis& basis, std::span<const Descent> samples);
  /// How many of the descent's steps a sample must need for this to pay, if `samples` share its
  /// set-up. It is worked out from sizes alone, so that results do not depend on timing.
  static double break_even(const PackedBasis& basis, double samples);

  /// Takes each sample from coefficients of zero until its correlations are about `accuracy` from
  /// the optimum's.
  void approach(std::span<const Descent> samples, float accuracy) const;

 private:
  const PackedBasis& basis_;
  float rho_;
  std::vector<RoundedRows> factors_;  ///< Of P: itself, or two where those are smaller.
};

}  // namespace sparseflow::subspace
