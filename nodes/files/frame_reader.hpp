#pragma once

#include <opencv2/core.hpp>

#include "pipeline/items.hpp"

namespace sparseflow {

/// The frames of one file, in order. Errors do not name the file; the caller adds that.
class FrameReader {
 public:
  virtual ~FrameReader() = default;

  /// Moves to the next frame; false at the end. Skipped frames are never converted.
  virtual bool advance() = 0;
  /// The current frame, upright: grey or BGR, in any depth.
  virtual cv::Mat picture(bool color) = 0;
};

/// Chooses the reader by the file's first bytes.
std::unique_ptr<FrameReader> open_frames(const std::string& path);
std::unique_ptr<FrameReader> open_tiff(const std::string& path);
std::unique_ptr<FrameReader> open_video(const std::string& path);

/// RGB, or Rec. 601 luma. Unsigned integers are scaled to 0..1, and other values are kept.
xt::xtensor<float, 3> pixels_of(const cv::Mat& picture, bool color);

}  // namespace sparseflow
