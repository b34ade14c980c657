#pragma once

// Dense linear algebra through xtensor-blas. OpenBLAS runs on the calling thread; large products
// are cut into fixed tiles for TBB, so that results do not depend on the number of threads.

#include <functional>
#include <string>

#include "pipeline/matrix.hpp"

namespace sparseflow {

template <class T>
struct OperandOf {
  ViewOf<const T> view;
  bool transposed = false;

  OperandOf(ViewOf<const T> view, bool transposed = false) : view(view), transposed(transposed) {}
  OperandOf(ViewOf<T> view) : view(view) {}
  OperandOf(const MatrixOf<T>& matrix) : view(matrix) {}

  size_t rows() const { return transposed ? view.cols : view.rows; }
  size_t cols() const { return transposed ? view.rows : view.cols; }
  OperandOf flipped() const { return {view, !transposed}; }
  OperandOf row_range(size_t begin, size_t end) const {
    return {transposed ? view.col_range(begin, end) : view.row_range(begin, end), transposed};
  }
};
using Operand = OperandOf<float>;

inline Operand transposed(ConstView view) { return {view, true}; }
inline OperandOf<double> transposed(ViewOf<const double> view) { return {view, true}; }

/// c = alpha a b + beta c.
void multiply(Operand a, Operand b, View c, float alpha = 1, float beta = 0);

/// Copies a square matrix's lower triangle into its upper one.
void mirror_lower(View a);

/// y = a x, given the upper triangle of a symmetric `a`.
void multiply_symmetric(ViewOf<const double> a, std::span<const double> x, std::span<double> y);

/// Computes a aᵀ in parallel, handing each tile to `use(tile, first row, first column)`.
void for_gram_tiles(Operand a, const std::function<void(ConstView, size_t, size_t)>& use);

/// Sets the upper triangle of `gram` to that of a aᵀ + beta gram.
void upper_gram(OperandOf<double> a, ViewOf<double> gram, double beta = 0);

/// Solves a x = b in place for each row of `b`, given the upper triangle of a positive definite
/// `a`, which is overwritten.
void solve_positive(ViewOf<double> a, ViewOf<double> b);

/// (A Aᵀ + penalty I)⁻¹ A, worked in double.
Matrix ridge_map(ConstView rows, double penalty);

/// Given the upper triangle of a symmetric `a`, replaces its rows by its eigenvectors, and returns
/// their eigenvalues, which ascend.
std::vector<double> eigen_symmetric(ViewOf<double> a);

/// OpenBLAS's version and kernel.
std::string blas_description();

}  // namespace sparseflow
