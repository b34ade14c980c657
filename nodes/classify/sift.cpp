#include "nodes/classify/sift.hpp"

#include <opencv2/imgproc.hpp>

#include "nodes/classify/sift_kernels.hpp"
#include "nodes/frames/opencv.hpp"

namespace sparseflow::classify {
namespace {

/// The patch size at which `kBlur` and `contrast` apply as given. Other sizes scale
/// both, so that a descriptor does not change when the picture and the patch grow together.
constexpr double kUsualSize = 16;
constexpr double kBlur = 0.6;  ///< In pixels.

cv::Mat grey_of(const Frame& frame) {
  cv::Mat picture = mat_of(frame);
  if (picture.channels() > 1) cv::cvtColor(picture, picture, cv::COLOR_RGB2GRAY);
  return picture;
}

struct Gradients {
  cv::Mat right;
  cv::Mat down;
};

/// Central differences of a Gaussian blur, such that a step of `peak` gives a gradient of 1.
Gradients gradients_of(const cv::Mat& band, double sigma, double peak) {
  const int reach = cvCeil(3 * sigma);
  const cv::Mat_<double> wide = cv::getGaussianKernel(2 * reach + 3, sigma);
  const cv::Mat slope = wide.rowRange(0, wide.rows - 2) - wide.rowRange(2, wide.rows);
  const cv::Mat across = cv::getGaussianKernel(2 * reach + 1, sigma);
  const cv::Mat along = slope * (2 / (cv::norm(slope, cv::NORM_L1) * peak));
  Gradients gradients;
  cv::sepFilter2D(band, gradients.right, CV_32F, along, across, {-1, -1}, 0, cv::BORDER_REFLECT);
  cv::sepFilter2D(band, gradients.down, CV_32F, across, along, {-1, -1}, 0, cv::BORDER_REFLECT);
  return gradients;
}

}  // namespace

void dense_sift(const Frame& frame, const SiftOptions& options, size_t first_row, View out) {
  const cv::Mat grey = grey_of(frame);
  const GridAxis rows(grey.rows, options.size, options.stride);
  const GridAxis columns(grey.cols, options.size, options.stride);
  const size_t end_row = first_row + out.rows / columns.count;
  for (size_t i = 0; i < out.rows; ++i) std::ranges::fill(out.row(i), 0);
  const double peak = cv::norm(grey, cv::NORM_INF);
  if (peak < 1e-30) return;

  const CellWeights cells(options.size);
  const size_t top = std::max(rows.start(first_row), cells.margin) - cells.margin;
  const size_t bottom =
      std::min<size_t>(rows.start(end_row - 1) + options.size + cells.margin, grey.rows);
  const double zoom = static_cast<double>(options.size) / kUsualSize;
  const Gradients gradients = gradients_of(grey.rowRange(top, bottom), kBlur * zoom, peak);

  // One row of pixels at a time is split by direction, pooled across, and added to its patches.
  std::vector<float> directions((grey.cols + 2 * cells.margin) * kDirections);
  Matrix strips = uninitialized(columns.count, kCells * kDirections);
  for (size_t y = top; y < bottom; ++y) {
    split_by_direction(gradients.right.ptr<float>(y - top), gradients.down.ptr<float>(y - top),
                       grey.cols, &directions[cells.margin * kDirections]);
    pool_across(&directions[columns.first * kDirections], options.stride, cells, strips);
    const size_t at = y + cells.margin;
    const size_t passed =
        at < rows.first + cells.span() ? 0 : (at - rows.first - cells.span()) / rows.stride + 1;
    for (size_t i = std::max(first_row, passed); i < end_row && rows.start(i) <= at; ++i) {
      const size_t first = (i - first_row) * columns.count;
      pool_down(strips, cells, at - rows.start(i), out.row_range(first, first + columns.count));
    }
  }
  normalize_sift(out, static_cast<float>(options.contrast * zoom * zoom),
                 static_cast<float>(options.clip), options.root);
}

}  // namespace sparseflow::classify
