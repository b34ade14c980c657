#pragma once

// Loops over one vector, dispatched at run time to the widest SIMD level that the CPU has.

#include <string>

#include "pipeline/error.hpp"
#include "pipeline/matrix.hpp"

namespace sparseflow {

/// Throws unless the samples are as long as the atoms.
inline void require_length(ConstView samples, ConstView atoms) {
  if (samples.cols == atoms.cols) return;
  throw DataError("the samples have {} values, but the atoms {}", samples.cols, atoms.cols);
}

/// Summed in double, so it neither overflows nor cancels.
double dot(std::span<const float> a, std::span<const float> b);

inline double squared_length(std::span<const float> a) { return dot(a, a); }

struct Moments {
  double mean;
  double squares;  ///< The sum of squared differences from the mean.
};
Moments moments(std::span<const float> values);

/// Whether `count` values differ by no more than float32's rounding of their mean.
inline bool is_constant(const Moments& moments, size_t count) {
  const double rounding = 2e-7 * moments.mean;
  return moments.squares <= rounding * rounding * static_cast<double>(count);
}

/// out = (in - offset) * factor, worked in double.
void shift_and_scale(std::span<const float> in, double offset, double factor, std::span<float> out);

/// y *= a.
void scale(float a, std::span<float> y);

/// y += a x. Returns the new squared length of y.
float add_scaled(float a, std::span<const float> x, std::span<float> y);

/// out = x - sum of weights[i] * atoms.row(rows[i]).
void subtract_rows(std::span<const float> x, ConstView atoms, std::span<const std::uint32_t> rows,
                   std::span<const float> weights, std::span<float> out);

/// out = mixing rows, for a square `mixing`. Summed in double, because the terms may nearly cancel.
void mix_rows(const double* mixing, ConstView rows, View out);

/// The index of the first NaN or infinity, or the size if there is none.
size_t first_not_finite(std::span<const float> values);

/// Lists, in order, the indices of the `count` smallest values and of all within `margin` of those.
void select_smallest(std::span<const float> values, size_t count, float margin,
                     std::vector<std::uint32_t>& indices);

/// The name of the SIMD level in use.
std::string simd_level();

}  // namespace sparseflow
