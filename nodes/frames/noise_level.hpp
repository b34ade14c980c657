#pragma once

#include "pipeline/items.hpp"

namespace sparseflow {

struct Noise {
  double deviation = 0;
  double threshold = 0;  ///< The λ that removes it best.
};

/// The white noise in a frame. Both values are 0 if the frame is too small or too flat to tell.
///
/// Noise adds its variance to every eigenvalue of the covariance of small patches, while a picture
/// adds least to the smallest, and least in its smoothest parts. So the estimate is the smallest
/// eigenvalue for the patches that vary little more than noise would.
Noise noise_level(const Frame& frame);

}  // namespace sparseflow
