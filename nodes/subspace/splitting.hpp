#pragma once

#include "nodes/numeric/packed_rows.hpp"
#include "nodes/subspace/descent.hpp"

namespace sparseflow::subspace {

/// Over-relaxed ADMM on many samples at once. A step moves all groups by one matrix product, so it
/// brings dense codes near their optimum far sooner than moving the groups one by one.
///
/// With t the point that is shrunk to give the coefficients u, and P = Q (QᵀQ + ρ I)⁻¹ Qᵀ, a step
/// is t += α d, where d is how far the ridge solution lies from u. Only changes go through P, so
/// the steps come to rest although P is rounded to 16 bits. The first changes are so large that
/// their rounding would move that resting point by many tolerances, so after them d is worked out
/// afresh.
class Splitting {
 public:
  /// A `sibling` of the same basis shares what does not depend on ρ.
  Splitting(const PackedBasis& basis, float rho, const Splitting* sibling = nullptr);

  /// The ρ for these samples: a power of 2, so that batches can share it.
  static float rho_for(const PackedBasis& basis, std::span<const Descent> samples);
  /// How many of the descent's steps a sample must need for this to pay, if `samples` share its
  /// set-up. It is worked out from sizes alone, so that results do not depend on timing.
  static double break_even(const PackedBasis& basis, double samples);

  /// Takes each sample from coefficients of zero until its correlations are about `accuracy` from
  /// the optimum's.
  void approach(std::span<const Descent> samples, float accuracy) const;
  /// Row k of `out` becomes sample k's correlations at its coefficients, in float32.
  void correlate(std::span<const Descent> samples, View out) const;

 private:
  const PackedBasis& basis_;
  float rho_;
  std::shared_ptr<const PackedRows> columns_;  ///< Qᵀ
  std::vector<RoundedRows> factors_;           ///< Of P: itself, or two where those are smaller.
};

}  // namespace sparseflow::subspace
