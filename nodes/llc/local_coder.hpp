#pragma once

#include <optional>

#include "nodes/llc/neighbors.hpp"
#include "pipeline/items.hpp"

namespace sparseflow::llc {

/// The defaults of `llc_encode`.
constexpr size_t kUsualNeighbors = 5;
constexpr double kUsualBeta = 1e-4;

/// The length of the error that conjugate gradients may leave in a code, whose weights sum to 1.
constexpr float kExactCodes = 1e-5F;
/// The same for codes that a codebook learns from just as well.
constexpr float kRoughCodes = 0.05F;

/// The two solves of the codebook optimisation in Wang et al. 2010, algorithm 4.1. The first finds
/// the locality-constrained code; the second refits the sample on the words whose weight in that
/// code is above 0.01.
///
/// Both run as float32 conjugate gradients, a batch at a time, in forms that are well conditioned.
/// A sample for which they are not is solved directly in double.
class LocalCoder {
 public:
  /// `sigma` and `lambda` apply to samples divided by the dictionary's scale.
  LocalCoder(DictionaryPtr dictionary, double sigma, double lambda, float tolerance = kExactCodes);

  SparseRows code(ConstView samples) const;

 private:
  SparseRows code_block(ConstView samples) const;
  Matrix local_codes(ConstView samples, const Matrix& centred, const Matrix& distances) const;
  void refit(ConstView samples, const Matrix& centred, const Matrix& distances,
             SparseRows& codes) const;

  DictionaryPtr dictionary_;
  CentredPoints words_;
  double lambda_;
  float tolerance_;
  double sigma_;    ///< In the units of words_.
  double penalty_;  ///< The first solve's λ in those units.
  /// (B Bᵀ + penalty I)⁻¹ B for the centred words B. Empty if float32 could not use it.
  std::optional<PackedRows> ridge_;
  PackedRows rows_;     ///< B, for its products with residuals.
  PackedRows columns_;  ///< Bᵀ, for its products with codes.
};

/// Approximated LLC (section 3 of the paper): an affine fit on each sample's nearest words, with a
/// ridge of `beta` times the trace of their covariance.
SparseRows neighbor_codes(ConstView words, const NeighborSearch& search, ConstView samples,
                          size_t neighbors, double beta);

}  // namespace sparseflow::llc
