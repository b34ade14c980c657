#pragma once

#include <cmath>

#include "pipeline/matrix.hpp"

namespace sparseflow {

/// What a physiologist would measure of an atom. NaN where it has no such property.
struct Tuning {
  double row = NAN;  ///< The centre, in pixels from that of the top left one.
  double column = NAN;
  /// Of the stripes, in degrees anticlockwise from horizontal, from 0 to under 180.
  double orientation = NAN;
  double frequency = NAN;  ///< Around the spectrum's peak, in cycles a pixel.
  double bandwidth = NAN;  ///< Between the frequencies of half the peak's amplitude, in octaves.
  /// In cycles a frame; positive if the stripes move towards 90 degrees anticlockwise of their
  /// orientation.
  double temporal_frequency = NAN;
  /// Between the two atoms of a pair, around the peak of their joint spectrum, from 0 to 180
  /// degrees.
  double phase_difference = NAN;
};

/// Measures the atoms of a group, which are pictures of (frames,) rows, columns and channels.
std::vector<Tuning> measure_tuning(ConstView group, const std::vector<size_t>& patch_shape);

}  // namespace sparseflow
