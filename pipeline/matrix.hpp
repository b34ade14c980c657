#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#if __has_include(<xtensor/containers/xtensor.hpp>)
#include <xtensor/containers/xtensor.hpp>
#else
#include <xtensor/xtensor.hpp>
#endif

namespace sparseflow {

using std::size_t;

/// Row-major storage. Rows are samples or atoms.
template <class T>
using MatrixOf = xt::xtensor<T, 2>;
using Matrix = MatrixOf<float>;

template <class T = float>
MatrixOf<T> uninitialized(size_t rows, size_t cols) {
  return MatrixOf<T>::from_shape({rows, cols});
}

template <class T = float>
MatrixOf<T> zeros(size_t rows, size_t cols) {
  return MatrixOf<T>(typename MatrixOf<T>::shape_type{rows, cols}, T{});
}

/// The product of the sizes, in double, which cannot overflow.
double values_in(std::span<const size_t> shape);

/// A window on row-major numbers. Kernels take these: xtensor's own views are slow in hot loops.
template <class T>
struct ViewOf {
  using Value = std::remove_const_t<T>;

  T* data = nullptr;
  size_t rows = 0;
  size_t cols = 0;
  size_t stride = 0;

  ViewOf() = default;
  ViewOf(T* data, size_t rows, size_t cols, size_t stride)
      : data(data), rows(rows), cols(cols), stride(stride) {}
  ViewOf(std::conditional_t<std::is_const_v<T>, const MatrixOf<Value>, MatrixOf<Value>>& matrix)
      : ViewOf(matrix.data(), matrix.shape(0), matrix.shape(1), matrix.shape(1)) {}
  template <class Mutable, class = std::enable_if_t<std::is_same_v<const Mutable, T>>>
  ViewOf(const ViewOf<Mutable>& other) : ViewOf(other.data, other.rows, other.cols, other.stride) {}

  T& operator()(size_t i, size_t j) const { return data[i * stride + j]; }
  std::span<T> row(size_t i) const { return {data + i * stride, cols}; }
  ViewOf row_range(size_t begin, size_t end) const {
    return {data + begin * stride, end - begin, cols, stride};
  }
  ViewOf col_range(size_t begin, size_t end) const {
    return {data + begin, rows, end - begin, stride};
  }
};
using View = ViewOf<float>;
using ConstView = ViewOf<const float>;

template <class T>
std::span<T> row(MatrixOf<T>& matrix, size_t i) {
  return ViewOf<T>(matrix).row(i);
}

template <class T>
std::span<const T> row(const MatrixOf<T>& matrix, size_t i) {
  return ViewOf<const T>(matrix).row(i);
}

/// Whether every value is 0, as in a patch of a black frame.
bool is_zero(std::span<const float> values);

/// Rows with few non-zero entries, in compressed (CSR) form.
struct SparseRows {
  std::vector<std::uint64_t> offsets{0};
  std::vector<std::uint32_t> columns;
  std::vector<float> values;

  size_t rows() const { return offsets.size() - 1; }
  std::span<const std::uint32_t> columns_of(size_t i) const {
    return {columns.data() + offsets[i], offsets[i + 1] - offsets[i]};
  }
  std::span<const float> values_of(size_t i) const {
    return {values.data() + offsets[i], offsets[i + 1] - offsets[i]};
  }

  void add(size_t column, float value) {
    columns.push_back(static_cast<std::uint32_t>(column));
    values.push_back(value);
  }
  void reserve(size_t entries) {
    columns.reserve(entries);
    values.reserve(entries);
  }
  void end_row() { offsets.push_back(columns.size()); }

  /// Adds rows `begin` to `end` of `other` below.
  void append(const SparseRows& other, size_t begin, size_t end);
  Matrix dense(size_t width) const;
  SparseRows transposed(size_t width) const;
};

/// Stacks the rows that `make(begin, end)` gives for each block of 0 .. count, made in parallel.
SparseRows rows_in_blocks(size_t count, size_t block,
                          const std::function<SparseRows(size_t, size_t)>& make);

}  // namespace sparseflow
