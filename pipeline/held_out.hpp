#pragma once

#include "pipeline/graph/gate.hpp"

namespace sparseflow {

/// Collects the vectors that a coder's `validate` names. It is the last node of a short stage of
/// its own, and that stage's supervisor: the stage never pauses, and runs again after a resume.
class HeldOut final : public Stateful, public graph::Supervisor {
 public:
  /// Its number among the nodes.
  static constexpr size_t kNode = SIZE_MAX;

  /// `run` hears of the other nodes' work.
  explicit HeldOut(graph::Supervisor& run) : run_(run) {}

  /// Throws what ended the stream, if that was an error or came before any vector.
  VectorsPtr vectors() const {
    if (error_) std::rethrow_exception(error_);
    if (queue_.size() == 0) throw DataError("its \"validate\" node gave no vectors");
    return queue_.peek(kVectors).joined();
  }

  void push(const Chunk& input) override { queue_.push(std::get<VectorsPtr>(input)); }
  bool satisfied() const override { return queue_.size() >= kVectors; }
  void persist(Archive& /*archive*/) override {}

  bool pausing() override { return false; }
  void record(const graph::Mark& mark, const graph::Outcome& outcome) override {
    if (mark.node != kNode) run_.record(mark, outcome);
  }
  void arrive(const graph::End& end) override {
    error_ = end.error;
    run_.arrive({{end.trail.begin(), end.trail.end() - 1}, nullptr});
  }

 private:
  static constexpr size_t kVectors = 2048;

  graph::Supervisor& run_;
  VectorQueue queue_;
  std::exception_ptr error_;
};

}  // namespace sparseflow
