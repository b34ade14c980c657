#pragma once

#include "pipeline/archive.hpp"
#include "pipeline/random.hpp"

namespace sparseflow {

/// An even sample of a stream of any length, in random order. This is Fisher and Yates's shuffle in
/// its growing form, of which only the first places are kept.
class VectorReservoir {
 public:
  /// `expected` is about how many vectors will be offered, or NaN.
  VectorReservoir(size_t capacity, size_t dimension, double expected, Random random)
      : capacity_(capacity), expected_(expected), random_(random), held_(0, dimension) {}

  /// Gives this rank draws of its own.
  void fork(std::uint64_t rank) { random_ = random_.fork(rank); }
  /// Offers one of the vectors. If that is kept, returns the origin of its copy.
  Origin* offer(const Vectors& vectors, size_t index);

  std::uint64_t seen() const { return seen_; }
  size_t size() const { return std::min<std::uint64_t>(seen_, held_.size()); }
  /// The sample is the first `size()` of these.
  const Vectors& held() const { return held_; }
  /// A copy of those from `begin` on.
  Vectors part(size_t begin, size_t count) const;
  void release() { held_ = Vectors(0, held_.values.shape(1)); }
  void persist(Archive& archive);

 private:
  void grow();

  size_t capacity_;
  double expected_;
  Random random_;
  Vectors held_;
  std::uint64_t seen_ = 0;
};

}  // namespace sparseflow
