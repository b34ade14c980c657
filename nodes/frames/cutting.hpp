#pragma once

// What the nodes that cut frames into vectors share, and those that put them together again.

#include "pipeline/node.hpp"

namespace sparseflow {

/// Describes the output of a node that cuts vectors of this length from its input's frames,
/// `per_frame` of them from the first.
void describe_cut(Setup& setup, std::vector<size_t> shape, size_t dimension, double per_frame);

/// The origin of the patch with this top left pixel. `last` marks the frame's last vector.
Origin patch_origin(const Frame& frame, size_t row, size_t column, size_t size, bool last);

/// Copies the square patch at `origin` to `out`, in the order row, column, channel.
void copy_patch(const Frame& frame, const Origin& origin, float* out);

/// Refuses frames with fewer than `least` rows or columns.
class FrameFit {
 public:
  /// Checks the first frame, if its size is known. `what` is the subject of "needs a frame of".
  FrameFit(const Stream& input, size_t least, std::string what);
  void check(const Frame& frame) const;

 private:
  void check(size_t rows, size_t cols, const std::string& file) const;

  Stream input_;
  size_t least_;
  std::string what_;
};

/// Throws a ConfigError unless each frame's vectors arrive whole and together.
void require_whole_frames(const Setup& setup);

}  // namespace sparseflow
