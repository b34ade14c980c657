#include "nodes/llc/neighbors.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "pipeline/error.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::llc {
namespace {

/// Samples whose scores stay in the cache together.
constexpr size_t kScoredTogether = 32;

float checked_square(std::span<const float> centred_sample) {
  const double square = squared_length(centred_sample);
  if (!(square < 1e30)) {
    throw DataError(
        "a vector lies over 1e15 times as far from the codebook as its words lie apart");
  }
  return static_cast<float>(square);
}

}  // namespace

CentredPoints::CentredPoints(ConstView points) : mean_(points.cols), squares_(points.rows) {
  std::vector<double> sums(points.cols);
  for (size_t i = 0; i < points.rows; ++i) {
    for (size_t j = 0; j < points.cols; ++j) sums[j] += points(i, j);
  }
  for (size_t j = 0; j < points.cols; ++j) mean_[j] = static_cast<float>(sums[j] / points.rows);
  double spread = 0;
  for (size_t i = 0; i < points.rows; ++i) spread += squared_distance(points.row(i), mean_);
  if (!std::isfinite(spread)) {
    throw DataError("the codebook has diverged beyond float32; set \"project\" to true");
  }
  if (spread > 0) unit_ = std::sqrt(spread / points.rows);
  points_ = centre(points);
  for (size_t i = 0; i < points.rows; ++i) squares_[i] = squared_length(row(points_, i));
}

Matrix CentredPoints::centre(ConstView others) const {
  Matrix centred = uninitialized(others.rows, others.cols);
  const auto factor = static_cast<float>(1 / unit_);
  for (size_t i = 0; i < others.rows; ++i)
    scaled_difference(others.row(i), mean_, factor, row(centred, i).data());
  return centred;
}

Matrix CentredPoints::squared_distances(ConstView samples) const {
  Matrix distances = uninitialized(samples.rows, squares_.size());
  for (size_t i = 0; i < samples.rows; ++i) {
    const float square = checked_square(samples.row(i));
    float* out = row(distances, i).data();
    for (size_t j = 0; j < squares_.size(); ++j) out[j] = squares_[j] + square;
  }
  multiply(samples, transposed(points_), distances, -2, 1);
  return distances;
}

NeighborSearch::NeighborSearch(ConstView points)
    : points_(points),
      centred_(points),
      rounded_(centred_.points()),
      longest_(std::sqrt(std::max(1.0F, std::ranges::max(centred_.squares())))) {}

MatrixOf<std::uint32_t> NeighborSearch::nearest(ConstView samples, size_t count) const {
  require_length(samples, points_);
  if (count == 0 || count > points_.rows)
    throw ConfigError("{} neighbours were asked for, of {} words", count, points_.rows);
  auto result = uninitialized<std::uint32_t>(samples.rows, count);
  // There is nothing to choose, and a lone point has no spread to measure distances by.
  if (count == points_.rows) {
    for (size_t k = 0; k < result.size(); ++k) result.data()[k] = k % count;
    return result;
  }
  for_blocks(samples.rows, 256, [&](size_t begin, size_t end) {
    for (size_t top = begin; top < end; top += kScoredTogether) {
      const size_t bottom = std::min(top + kScoredTogether, end);
      search_block(samples.row_range(top, bottom),
                   ViewOf<std::uint32_t>(result).row_range(top, bottom));
    }
  });
  return result;
}

void NeighborSearch::search_block(ConstView samples, ViewOf<std::uint32_t> result) const {
  const Matrix centred = centred_.centre(samples);
  std::array<float, kScoredTogether> lengths{};
  for (size_t i = 0; i < samples.rows; ++i) lengths[i] = std::sqrt(checked_square(row(centred, i)));
  const Aligned<> scores(samples.rows, points_.rows);
  rounded_.multiply(centred, scores, -2, centred_.squares().data());

  // Rounding moves both factors of -2 x·b, in both of two scores. The rest of the margin is for
  // float32.
  const float slip = rounded_.slip();
  std::vector<std::uint32_t> found;
  for (size_t i = 0; i < samples.rows; ++i) {
    const float margin = longest_ * (8 * slip * lengths[i] + 2e-6F * (longest_ + 2 * lengths[i]));
    select_smallest(scores.row(i), result.cols, margin, found);
    if (found.size() > result.cols) keep_nearest(samples.row(i), result.cols, found);
    std::ranges::copy(found, result.row(i).begin());
  }
}

void NeighborSearch::keep_nearest(std::span<const float> sample, size_t count,
                                  std::vector<std::uint32_t>& found) const {
  std::vector<std::pair<double, std::uint32_t>> exact;
  exact.reserve(found.size());
  for (const auto j : found) exact.emplace_back(squared_distance(sample, points_.row(j)), j);
  std::ranges::sort(exact);
  found.resize(count);
  for (size_t k = 0; k < count; ++k) found[k] = exact[k].second;
  std::ranges::sort(found);
}

}  // namespace sparseflow::llc
