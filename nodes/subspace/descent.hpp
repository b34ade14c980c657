#pragma once

#include <hwy/aligned_allocator.h>

#include "nodes/subspace/basis.hpp"
#include "nodes/subspace/math.hpp"

namespace sparseflow::subspace {

/// A basis and its Gram matrix, laid out for SIMD.
///
/// Groups are dealt in turn into `kSections` sections of slots, and vectors are planar: member m of
/// the group in slot s is entry m * slots + s. The descent is bound by how fast it can stream Gram
/// rows from the cache, so these are 16-bit, with two members' rows interleaved for one
/// multiply-and-add-pairs instruction.
struct PackedBasis {
  static constexpr size_t kSections = 4;

  size_t groups;
  size_t group_size;
  size_t section;  ///< Slots in a section: a multiple of the widest vector.
  size_t slots;
  size_t width;  ///< The length of a planar vector.
  size_t pairs;  ///< Interleaved rows for each slot.
  size_t stride;
  Matrix rows;
  std::vector<float> limits;
  hwy::AlignedFreeUniquePtr<float[]> weights;  ///< 1 / limit²
  hwy::AlignedFreeUniquePtr<std::int16_t[]> gram;

  explicit PackedBasis(const Basis& basis);

  size_t slot_of(size_t group) const { return group % kSections * section + group / kSections; }
  std::int16_t* gram_rows(size_t slot) const { return gram.get() + slot * pairs * stride; }
};

/// One sample's problem, in planar vectors.
struct Descent {
  const float* start_correlations;  ///< Q x
  const float* correlations;        ///< Q r at the current coefficients.
  float* coefficients;              ///< Improved in place.
  float sample_square;
};

/// Steps each sample until its estimated gap is under `target`, or the cap on steps.
void descend(const PackedBasis& basis, std::span<const Descent> samples, float target);

GapTerms gap_terms(const PackedBasis& basis, const Descent& sample);

}  // namespace sparseflow::subspace
