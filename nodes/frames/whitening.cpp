#include "nodes/frames/whitening.hpp"

#include <algorithm>
#include <cstring>
#include <opencv2/core.hpp>

#include "nodes/numeric/aligned.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow {
namespace {

/// Pairs of rows that are moved into the columns together, which fills whole cache lines.
constexpr size_t kBand = 8;

/// Turns 2 × 2 values of a pair of rows into those of a pair of columns, or back.
void cross(const float* in, float* out) {
  using Four = float __attribute__((vector_size(16)));
  Four values;
  std::memcpy(&values, in, sizeof values);
  values = Four{values[0], values[2], values[1], values[3]};
  std::memcpy(out, &values, sizeof values);
}

}  // namespace

WhiteningFilter::WhiteningFilter(size_t rows, size_t cols, double cutoff, bool mirror)
    : down_(rows, mirror), across_(cols, mirror), gains_(uninitialized((cols + 1) / 2, 2 * rows)) {
  std::vector<float> heights(2 * rows);
  for (size_t i = 0; i < heights.size(); ++i) heights[i] = std::pow(down_.frequency(i / 2), 2);
  const auto steepness = static_cast<float>(std::min(1e30, std::pow(cutoff, -4)));
  cv::Mat decay(1, heights.size(), CV_32F);
  for (size_t pair = 0; pair < gains_.shape(0); ++pair) {
    const std::array<double, 2> widths{across_.frequency(2 * pair),
                                       across_.frequency(2 * pair + 1)};
    const auto gain = row(gains_, pair);
    for (size_t i = 0; i < gain.size(); ++i) {
      const float square = heights[i] + static_cast<float>(widths[i % 2] * widths[i % 2]);
      gain[i] = std::sqrt(square) / (4.0F * rows * cols);
      // The floor keeps the products from being denormal, and so slow.
      decay.ptr<float>()[i] = std::max(-50.0F, -steepness * square * square);
    }
    cv::exp(decay, decay);
    for (size_t i = 0; i < gain.size(); ++i) gain[i] *= decay.ptr<float>()[i];
  }
}

void WhiteningFilter::filter(std::span<const float> in, float* out) const {
  // The filter removes the mean anyway; doing so first keeps it from swamping the detail.
  const Moments level = moments(in);
  if (is_constant(level, in.size())) return static_cast<void>(std::fill_n(out, in.size(), 0));

  const size_t rows = down_.size();
  const size_t cols = across_.size();
  const size_t row_pairs = (rows + 1) / 2;
  const size_t column_pairs = gains_.shape(0);
  const Aligned<> columns(column_pairs, down_.pitch());
  const Aligned<> band(kBand, across_.pitch());
  const Aligned<> scratch(1, std::max(band.cols, columns.cols));
  std::fill_n(band.data, kBand * band.stride, 0);
  // An odd picture's last line is paired with itself, and that copy is dropped.
  const auto line = [&](size_t position) {
    return down_.sample_at(std::min(position, rows - 1)) * cols;
  };
  const auto for_each_square = [&](size_t first, size_t count, auto move) {
    for (size_t j = 0; j < column_pairs; ++j) {
      // The processor does not foresee strides this long.
      const float* ahead = &columns(std::min(j + 16, column_pairs - 1), 4 * first);
      __builtin_prefetch(ahead);
      __builtin_prefetch(ahead + 2 * count);
      for (size_t i = 0; i < count; ++i) move(&band(i, 4 * j), &columns(j, 4 * (first + i)));
    }
  };

  for (size_t first = 0; first < row_pairs; first += kBand) {
    const size_t count = std::min(kBand, row_pairs - first);
    for (size_t i = 0; i < count; ++i) {
      const size_t top = 2 * (first + i);
      across_.pack(&in[line(top)], &in[line(top + 1)], static_cast<float>(level.mean), &band(i, 0));
      across_.forward(&band(i, 0), scratch.data);
    }
    for_each_square(first, count,
                    [](float* in_rows, float* in_columns) { cross(in_rows, in_columns); });
  }
  for (size_t j = 0; j < column_pairs; ++j) {
    float* pair = &columns(j, 0);
    for (size_t i = 0; i < 2 * rows; i += 16) __builtin_prefetch(&gains_(j, i));
    down_.forward(pair, scratch.data);
    std::transform(pair, pair + 2 * rows, row(gains_, j).data(), pair, std::multiplies());
    down_.backward(pair, scratch.data);
  }
  for (size_t first = 0; first < row_pairs; first += kBand) {
    const size_t count = std::min(kBand, row_pairs - first);
    for_each_square(first, count,
                    [](float* in_rows, float* in_columns) { cross(in_columns, in_rows); });
    for (size_t i = 0; i < count; ++i) {
      const size_t top = 2 * (first + i);
      across_.backward(&band(i, 0), scratch.data);
      across_.unpack(&band(i, 0), out + line(top),
                     top + 1 < rows ? out + line(top + 1) : scratch.data);
    }
  }
}

xt::xtensor<float, 3> WhiteningFilter::apply(const xt::xtensor<float, 3>& pixels) const {
  const size_t channels = pixels.shape(2);
  auto result = xt::xtensor<float, 3>::from_shape(pixels.shape());
  if (channels == 1) {
    filter({pixels.data(), pixels.size()}, result.data());
    return result;
  }
  const cv::Size size(across_.size(), down_.size());
  std::vector<cv::Mat> planes;
  cv::split(cv::Mat(size, CV_32FC(channels), const_cast<float*>(pixels.data())), planes);
  for (cv::Mat& plane : planes) filter({plane.ptr<float>(), plane.total()}, plane.ptr<float>());
  cv::merge(planes, cv::Mat(size, CV_32FC(channels), result.data()));
  return result;
}

}  // namespace sparseflow
