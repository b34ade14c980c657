#pragma once

#include "pipeline/matrix.hpp"
#include "pipeline/random.hpp"

namespace sparseflow::subspace {

/// Makes the rows orthonormal, filling in at random any direction that they lack.
void make_orthonormal(View rows, Random random);

/// A first dictionary, whose groups are grown from randomly drawn samples and their neighbours.
///
/// Alternating minimisation is very slow to move an atom from one group to another, so from noise
/// it ends with most true subspaces split across groups. Noise is used only where samples are too
/// few.
Matrix random_start(ConstView samples, size_t groups, size_t group_size, Random random);

}  // namespace sparseflow::subspace
