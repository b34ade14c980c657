#pragma once

#include "nodes/subspace/math.hpp"
#include "pipeline/items.hpp"

namespace sparseflow::subspace {

/// e1 penalises the length of a group's coefficients, e2 that of its part of the reconstruction.
enum class Energy { e1, e2 };

inline Energy energy_named(std::string_view name) { return name == "E1" ? Energy::e1 : Energy::e2; }

/// A dictionary rewritten so that either energy is a weighted group lasso whose groups have a
/// curvature of at most 1. For E2 each group's rows are an orthonormal basis of its span, with zero
/// rows where its atoms are dependent. For E1 they are its atoms over their spectral norm.
struct Basis {
  size_t group_size;
  Matrix rows;
  std::vector<float> limits;  ///< Each group's weight in the penalty.
  /// One K × K matrix a group: the atoms' coefficients are s = u `to_atoms`, and u = s
  /// `from_atoms`.
  std::vector<double> to_atoms;
  std::vector<double> from_atoms;

  Basis(const Dictionary& dictionary, Energy energy);

  /// Writes a group's code in float32, and moves its coefficients `u` to exactly that code.
  /// `kFixed`, unless it is 0, is the group size.
  template <size_t kFixed = 0>
  void settle(size_t group, double lambda, float* u, float* code) const {
    const size_t size = kFixed > 0 ? kFixed : group_size;
    const size_t at = group * size * size;
    map_group(u, &to_atoms[at], size, lambda, code);
    map_group(code, &from_atoms[at], size, 1 / lambda, u);
  }
};

/// rows rowsᵀ, in double.
std::vector<double> gram_of(ConstView rows);

/// The smallest singular value over the largest: 1 for orthonormal rows, and 0 for dependent ones.
double singular_ratio(ConstView rows);

/// Sets `out` to the nearest matrix to `rows` whose rows are orthonormal. If `rows` has no full
/// rank, returns false and leaves `out` alone.
bool orthonormalize(ConstView rows, View out);

}  // namespace sparseflow::subspace
