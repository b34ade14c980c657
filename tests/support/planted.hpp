#pragma once

// Samples made from known subspaces, and how well a dictionary has found those.

#include "pipeline/matrix.hpp"

namespace sparseflow::test {

Matrix orthonormal_groups(size_t atoms, size_t dimension, size_t size, std::uint64_t seed);
/// Each sample mixes two of the planted subspaces, with a little noise.
Matrix planted_samples(const Matrix& planted, size_t size, size_t count);
/// The mean squared cosine between the worst recovered planted subspace and its best match.
double worst_recovery(const Matrix& planted, const Matrix& learned, size_t size);
/// The mean E2 with these atoms in pairs, recomputed in double.
double held_out_energy(const Matrix& atoms, const Matrix& samples, double lambda);

Matrix stacked(const std::vector<Matrix>& parts);
/// The same rows in a random order.
Matrix shuffled(const Matrix& matrix);

}  // namespace sparseflow::test
