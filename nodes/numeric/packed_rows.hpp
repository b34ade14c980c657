#pragma once

// Matrices that are multiplied many times, laid out once for SIMD. BLAS would do that in each call.
// Each product depends on its own vector alone.

#include "nodes/numeric/aligned.hpp"
#include "nodes/numeric/linalg.hpp"

namespace sparseflow {

/// Rows are stored in panels of this many, column by column.
constexpr size_t kPanelRows = 32;

class PackedRows {
 public:
  explicit PackedRows(Operand rows);

  /// Replaces the columns from `first` on with those of `part`.
  void set_columns(size_t first, Operand part);

  /// out(i, j) = kept · out(i, j) + factor · (vector i · row j), for as many rows as `out` has
  /// columns. Threads share the panels.
  void multiply(ConstView vectors, View out, float factor = 1, bool kept = false) const;

 private:
  Aligned<> panels_;
};

/// Rows rounded to 16 bits, whose products take half the time of float32's.
class RoundedRows {
 public:
  explicit RoundedRows(ConstView rows);

  /// Rounding moves a vector by at most this share of its length, and a row by this share of the
  /// longest row's.
  float slip() const;

  /// out(i, j) = offsets[j] + factor · (vector i · row j). The vectors' squared lengths must fit
  /// float32.
  void multiply(ConstView vectors, View out, float factor = 1,
                const float* offsets = nullptr) const;

 private:
  float longest_ = 1e-12F;
  Aligned<std::int32_t> panels_;  ///< Each number holds a pair of columns.
};

}  // namespace sparseflow
