#pragma once

#include "pipeline/matrix.hpp"

namespace sparseflow::llc {

/// Many positive definite systems H x = b, one a row, solved together so that their products with
/// the codebook are matrix products.
struct RowSystems {
  /// Sets `out` to P⁻¹ `residuals`, for the preconditioner P.
  std::function<void(const Matrix& residuals, Matrix& out)> precondition;
  /// Sets `out` to H `directions`. `known` is P `directions`.
  std::function<void(const Matrix& directions, const Matrix& known, Matrix& out)> apply;
};

/// Improves `solutions`, whose residuals b - H x are given, until each row's preconditioned
/// residual is no longer than its tolerance. Returns whether each row got there.
std::vector<bool> conjugate_gradients(const RowSystems& systems, Matrix& solutions,
                                      Matrix residuals, std::span<const float> tolerances);

}  // namespace sparseflow::llc
