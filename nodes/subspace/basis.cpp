#include "nodes/subspace/basis.hpp"

#include <algorithm>

#include "nodes/numeric/kernels.hpp"
#include "nodes/subspace/math.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::subspace {
namespace {

/// With a group's atoms at length 1, a direction belongs to its span if its singular value is above
/// this share of the largest.
constexpr double kRankCut = 1e-3;

/// Diagonalises `gram` and returns its largest eigenvalue.
double largest_eigenvalue(std::vector<double>& gram, std::vector<double>& vectors, size_t n) {
  vectors.resize(n * n);
  diagonalize(gram.data(), vectors.data(), n);
  double largest = 0;
  for (size_t i = 0; i < n; ++i) largest = std::max(largest, gram[i * (n + 1)]);
  return largest;
}

void map_to_span(ConstView atoms, double* to_atoms, double* from_atoms) {
  const size_t n = atoms.rows;
  std::vector<double> gram = gram_of(atoms);
  std::vector<double> lengths(n);
  for (size_t i = 0; i < n; ++i) lengths[i] = std::sqrt(gram[i * (n + 1)]);
  const auto inverse_length = [&](size_t i) { return lengths[i] > 0 ? 1 / lengths[i] : 0; };
  for (size_t i = 0; i < n * n; ++i) gram[i] *= inverse_length(i / n) * inverse_length(i % n);
  std::vector<double> vectors;
  const double largest = largest_eigenvalue(gram, vectors, n);
  for (size_t k = 0; k < n; ++k) {
    if (gram[k * (n + 1)] <= kRankCut * kRankCut * largest) continue;
    const double singular = std::sqrt(gram[k * (n + 1)]);
    for (size_t i = 0; i < n; ++i) {
      to_atoms[k * n + i] = vectors[k * n + i] * inverse_length(i) / singular;
      from_atoms[i * n + k] = vectors[k * n + i] * lengths[i] * singular;
    }
  }
}

/// Returns the group's limit.
float map_to_unit_norm(ConstView atoms, double* to_atoms, double* from_atoms) {
  const size_t n = atoms.rows;
  std::vector<double> gram = gram_of(atoms);
  std::vector<double> vectors;
  const double norm = std::sqrt(largest_eigenvalue(gram, vectors, n));
  if (norm == 0) return 1;
  for (size_t i = 0; i < n; ++i) {
    to_atoms[i * (n + 1)] = 1 / norm;
    from_atoms[i * (n + 1)] = norm;
  }
  return static_cast<float>(1 / norm);
}

}  // namespace

std::vector<double> gram_of(ConstView rows) {
  const size_t n = rows.rows;
  std::vector<double> gram(n * n);
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = 0; j <= i; ++j)
      gram[i * n + j] = gram[j * n + i] = dot(rows.row(i), rows.row(j));
  }
  return gram;
}

double singular_ratio(ConstView rows) {
  std::vector<double> gram = gram_of(rows);
  std::vector<double> vectors;
  const double largest = largest_eigenvalue(gram, vectors, rows.rows);
  double least = largest;
  for (size_t i = 0; i < rows.rows; ++i) least = std::min(least, gram[i * (rows.rows + 1)]);
  return least > 0 ? std::sqrt(least / largest) : 0;
}

Basis::Basis(const Dictionary& dictionary, Energy energy)
    : group_size(dictionary.group_size),
      rows(Matrix::from_shape(dictionary.atoms.shape())),
      limits(rows.shape(0) / group_size, 1),
      to_atoms(rows.shape(0) * group_size),
      from_atoms(to_atoms.size()) {
  const size_t k = group_size;
  for_blocks(limits.size(), 64, [&](size_t begin, size_t end) {
    for (size_t g = begin; g < end; ++g) {
      const ConstView atoms = ConstView(dictionary.atoms).row_range(g * k, g * k + k);
      double* to = &to_atoms[g * k * k];
      double* from = &from_atoms[g * k * k];
      if (energy == Energy::e2) {
        map_to_span(atoms, to, from);
      } else {
        limits[g] = map_to_unit_norm(atoms, to, from);
      }
      mix_rows(to, atoms, View(rows).row_range(g * k, g * k + k));
    }
  });
}

bool orthonormalize(ConstView rows, View out) {
  std::vector<double> gram = gram_of(rows);
  std::vector<double> vectors(gram.size());
  std::vector<double> mixing(gram.size());
  if (!polar_mixing(gram.data(), vectors.data(), mixing.data(), rows.rows)) return false;
  mix_rows(mixing.data(), rows, out);
  return true;
}

}  // namespace sparseflow::subspace
