#pragma once

// Kernel launches on the calling thread's stream. All pointers are to device memory, and all
// matrices are dense and row-major, with atoms in their given order.

#include "nodes/subspace/math.hpp"

namespace sparseflow::subspace::cuda {

using std::size_t;

/// Lets a kernel have up to `shared_memory_limit` bytes of dynamic shared memory.
void allow_all_shared_memory(const void* kernel);

constexpr int kMaxThreads = 1024;

/// The group sizes that have a kernel of their own, with the correlations in registers.
SPARSEFLOW_ANYWHERE constexpr bool in_registers(int group_size) {
  return group_size == 1 || group_size == 2 || group_size == 4;
}

SPARSEFLOW_ANYWHERE constexpr int groups_per_thread(int group_size) {
  return group_size == 1 || group_size == 2 ? 8 : 4;
}

/// A `Basis` on the device.
struct Problem {
  int groups;
  int group_size;
  int dimension;
  const float* limits;
  const double* to_atoms;
  const double* from_atoms;
  std::uint32_t* gram;  ///< As in `PackedBasis`: planar, with two members' rows in each word.
  Standard standard;

  SPARSEFLOW_ANYWHERE int atoms() const { return groups * group_size; }
  SPARSEFLOW_ANYWHERE int threads() const {
    return (groups - 1) / (32 * groups_per_thread(group_size)) * 32 + 32;
  }
  SPARSEFLOW_ANYWHERE int slots() const { return threads() * groups_per_thread(group_size); }
  SPARSEFLOW_ANYWHERE int width() const { return group_size * slots(); }
  SPARSEFLOW_ANYWHERE int pairs() const { return (group_size + 1) / 2; }
  SPARSEFLOW_ANYWHERE size_t gram_size() const {
    return static_cast<size_t>(groups) * pairs() * width();
  }
  /// Holds a sample's coefficients and masks, and its correlations if registers cannot.
  size_t shared_bytes() const {
    return sizeof(float) * ((in_registers(group_size) ? 1 : 2) * width() + slots());
  }
};

/// One exact check of the open samples, and a descent for those that fail it.
struct Pass {
  int earlier_descents;
  int count;
  std::uint32_t* open;
  // Row k of these two belongs to sample open[k].
  const float* residuals;
  const float* correlations;
  // These have a row for every sample.
  const double* squares;
  const float* start_correlations;
  float* coefficients;
  float* codes;
  SampleReport* reports;
};

/// `gram` is the atoms × atoms Gram matrix.
void pack_gram(const Problem& problem, const float* gram);
/// Multiplies each row by `factor`, and gives its new squared length unless `squares` is null.
void scale_rows(float* matrix, size_t rows, size_t cols, double factor, double* squares);
/// Row k of `out` becomes row `chosen[k]` of `matrix`.
void gather_rows(const float* matrix, const std::uint32_t* chosen, size_t count, size_t cols,
                 float* out);
void refine(const Problem& problem, const Pass& pass);
/// Removes the settled samples from `pass.open`, and counts the rest.
void keep_open(const Pass& pass, int* kept);
/// Writes the members of each row's non-zero groups, from that row's offset on.
void compress_codes(const Problem& problem, const float* codes, size_t rows,
                    const std::uint64_t* offsets, std::uint32_t* columns, float* values);

/// sums = keep sums + added, for square matrices, and `diagonal` becomes that of `added`.
void decay_and_add(float* sums, float keep, const float* added, size_t size, float* diagonal);

/// Consecutive atoms for the online rule to move.
struct Panel {
  int rows;
  int dimension;
  int block;
  int stride;             ///< Of `products`.
  const float* products;  ///< The panel's own square of C.
  float* targets;         ///< Its rows of B - C Q; overwritten.
  float* moves;           ///< Scratch of the same size.
  float* atoms;

  static size_t shared_bytes(size_t block) { return 3 * sizeof(double) * block * block; }
};

void sweep_panel(const Panel& panel);

}  // namespace sparseflow::subspace::cuda
