#pragma once

#include <opencv2/core.hpp>
#include <opencv2/core/utils/logger.hpp>

#include "pipeline/items.hpp"

namespace sparseflow {

/// Keeps OpenCV on the calling thread, and silent.
inline void prepare_opencv() {
  [[maybe_unused]] static const bool ready = [] {
    cv::setNumThreads(0);
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
    return true;
  }();
}

/// The frame's pixels, not a copy of them.
inline cv::Mat mat_of(const Frame& frame) {
  prepare_opencv();
  const auto& shape = frame.pixels.shape();
  return {static_cast<int>(shape[0]), static_cast<int>(shape[1]),
          CV_32FC(static_cast<int>(shape[2])), const_cast<float*>(frame.pixels.data())};
}

}  // namespace sparseflow
