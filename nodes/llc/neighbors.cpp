#include "nodes/llc/neighbors.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "pipeline/error.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::llc {

double squared_distance(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                               [](double x, double y) { return (x - y) * (x - y); });
}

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
  for (size_t i = 0; i < others.rows; ++i) {
    const float* in = others.row(i).data();
    float* out = row(centred, i).data();
    for (size_t j = 0; j < others.cols; ++j) out[j] = (in[j] - mean_[j]) * factor;
  }
  return centred;
}

Matrix CentredPoints::squared_distances(ConstView samples) const {
  Matrix distances = uninitialized(samples.rows, squares_.size());
  for (size_t i = 0; i < samples.rows; ++i) {
    const double square = squared_length(samples.row(i));
    if (!(square < 1e30)) {
      throw DataError(
          "a vector lies over 1e15 times as far from the codebook as its words lie apart");
    }
    float* out = row(distances, i).data();
    for (size_t j = 0; j < squares_.size(); ++j) out[j] = squares_[j] + static_cast<float>(square);
  }
  multiply(samples, transposed(points_), distances, -2, 1);
  return distances;
}

MatrixOf<std::uint32_t> NeighborSearch::nearest(ConstView samples, size_t count) const {
  auto result = uninitialized<std::uint32_t>(samples.rows, count);
  const float rounding = 1e-6F * std::sqrt(static_cast<float>(samples.cols) + 16);
  for_blocks(samples.rows, 256, [&](size_t begin, size_t end) {
    const Matrix centred = centred_.centre(samples.row_range(begin, end));
    const Matrix distances = centred_.squared_distances(centred);
    std::vector<std::uint32_t> found;
    std::vector<std::pair<double, std::uint32_t>> exact;
    for (size_t i = begin; i < end; ++i) {
      found.clear();
      // The error of a distance grows with ‖x‖² + ‖b‖², and the points' mean ‖b‖² is 1.
      const auto margin =
          static_cast<float>(rounding * (1 + squared_length(row(centred, i - begin))));
      select_smallest(row(distances, i - begin), count, margin, found);
      if (found.size() > count) {
        exact.clear();
        for (const auto j : found)
          exact.emplace_back(squared_distance(samples.row(i), points_.row(j)), j);
        std::ranges::sort(exact);
        found.resize(count);
        for (size_t k = 0; k < count; ++k) found[k] = exact[k].second;
      }
      std::ranges::sort(found);
      std::ranges::copy(found, row(result, i).begin());
    }
  });
  return result;
}

}  // namespace sparseflow::llc
