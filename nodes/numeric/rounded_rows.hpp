#pragma once

#include <array>

#include "pipeline/matrix.hpp"

namespace sparseflow {

/// Rows rounded to 16 bits, whose products with other vectors take half the time of float32's.
class RoundedRows {
 public:
  /// Rows are stored in panels of this many, with a line for each pair of columns.
  static constexpr size_t kPanel = 32;
  struct alignas(64) Line {
    std::array<std::int16_t, 2 * kPanel> pairs{};
  };

  explicit RoundedRows(ConstView rows);

  /// The rows, and empty ones up to a whole panel.
  size_t padded_rows() const { return padded_rows_; }
  /// Rounding moves a vector by at most this share of its length, and a row by this share of the
  /// longest row's.
  float slip() const;

  /// out(i, j) = offsets[j] + factor · (vector i · row j). `out` and `offsets`, if given, have
  /// `padded_rows` columns. The vectors' squared lengths must fit float32.
  void multiply(ConstView vectors, float factor, View out, const float* offsets = nullptr) const;

 private:
  size_t padded_rows_;
  size_t width_;  ///< The columns, made even.
  float longest_ = 1e-12F;
  std::vector<Line> lines_;
};

}  // namespace sparseflow
