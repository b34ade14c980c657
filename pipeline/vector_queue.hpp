#pragma once

#include "pipeline/archive.hpp"

namespace sparseflow {

/// Regroups a stream of vectors into runs of any length.
class VectorQueue {
 public:
  /// Vectors that are not yet copied out of their chunks, so that the copying can be done
  /// elsewhere.
  struct Run {
    std::vector<VectorsPtr> chunks;
    size_t skip = 0;
    size_t count = 0;

    VectorsPtr joined() const;
  };

  size_t size() const { return size_; }
  void push(VectorsPtr chunk);
  /// The first `count` vectors, or all if there are fewer. An empty run cannot be joined.
  Run peek(size_t count) const;
  Run take(size_t count);
  void persist(Archive& archive);

 private:
  std::deque<VectorsPtr> chunks_;
  size_t skip_ = 0;  ///< Vectors of the first chunk that are already taken.
  size_t size_ = 0;
};

}  // namespace sparseflow
