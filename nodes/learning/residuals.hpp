#pragma once

#include "pipeline/items.hpp"

namespace sparseflow {

/// Each sample less its code times the atoms.
Matrix residuals_of(ConstView samples, ConstView atoms, const SparseRows& codes);

/// The batch's residuals: a copy of the coder's, or else those against the batch's dictionary.
Matrix residuals_of(const Codes& batch);

/// Adds codesᵀ rows to `sums`, which has a row for each atom. With residuals as the rows, that is
/// the downhill gradient of half the squared error.
void add_code_products(const SparseRows& codes, ConstView rows, View sums);

}  // namespace sparseflow
