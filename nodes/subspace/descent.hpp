#pragma once

#include <hwy/aligned_allocator.h>

#include "nodes/numeric/packed_rows.hpp"
#include "nodes/subspace/basis.hpp"
#include "nodes/subspace/math.hpp"

namespace sparseflow::subspace {

/// A basis and its Gram matrix, laid out for SIMD.
///
/// Vectors are planar: member m of group g is entry m * slots + g. The descent is bound by how fast
/// it can stream Gram rows from the cache, so these are 16-bit, with two members' rows interleaved
/// for one multiply-and-add-pairs instruction.
struct PackedBasis {
  size_t groups;
  size_t group_size;
  size_t slots;  ///< The groups, and empty ones up to a multiple of the widest vector.
  size_t width;  ///< The length of a planar vector.
  size_t pairs;  ///< Interleaved rows for each slot.
  size_t stride;
  Aligned<> rows;
  PackedRows panels;  ///< The same rows, for their products with samples.
  std::vector<float> limits;
  hwy::AlignedFreeUniquePtr<float[]> floors;  ///< -limit²
  hwy::AlignedFreeUniquePtr<std::int16_t[]> gram;

  explicit PackedBasis(const Basis& basis);

  std::int16_t* gram_rows(size_t slot) const { return gram.get() + slot * pairs * stride; }
};

/// One sample's problem, in planar vectors.
struct Descent {
  const float* start_correlations;  ///< Q x
  const float* correlations;        ///< Q r at the current coefficients.
  float* coefficients;              ///< Improved in place.
  float sample_square;
};

/// Steps each sample until its copy of `pace` says to stop. False if it gave up, after `most_steps`
/// for all of them together.
bool descend(const PackedBasis& basis, std::span<const Descent> samples, const Pace& pace,
             double most_steps = INFINITY);

GapTerms gap_terms(const PackedBasis& basis, const Descent& sample);

}  // namespace sparseflow::subspace
