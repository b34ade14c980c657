#pragma once

#include "pipeline/archive.hpp"

namespace sparseflow {

/// Finds the cuts in a film: a frame whose thumbnail differs much from the one before, and far more
/// than the last few did. Fast motion or flicker that goes on is therefore no cut.
class ShotChanges {
 public:
  /// Whether the frame begins a new shot. It is compared with the last one only if it `follows` it.
  bool is_cut(const Frame& frame, bool follows);
  void persist(Archive& archive);

 private:
  std::vector<float> thumbnail_;
  std::vector<double> changes_;  ///< The latest ones.
};

}  // namespace sparseflow
