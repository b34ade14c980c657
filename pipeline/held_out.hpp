#pragma once

#include "pipeline/node.hpp"
#include "pipeline/vector_queue.hpp"

namespace sparseflow {

/// Collects the vectors that a coder's `validate` names. It is the last node of a short stage of
/// its own.
class HeldOut final : public Stateful {
 public:
  /// `vectors` gets them at the end.
  explicit HeldOut(VectorsPtr& vectors) : vectors_(vectors) {}

  void push(const Chunk& input) override { queue_.push(std::get<VectorsPtr>(input)); }
  bool satisfied() const override { return queue_.size() >= kVectors; }
  void finish() override {
    if (queue_.size() == 0) throw DataError("its \"validate\" node gave no vectors");
    vectors_ = queue_.take(kVectors).joined();
  }
  void persist(Archive& archive) override { queue_.persist(archive); }

 private:
  static constexpr size_t kVectors = 2048;

  VectorsPtr& vectors_;
  VectorQueue queue_;
};

}  // namespace sparseflow
