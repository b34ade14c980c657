#include "nodes/learning/mosaic.hpp"

#include <algorithm>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

namespace sparseflow {
namespace {

constexpr int kPreferredWidth = 1100;
constexpr int kAtomGap = 1;
constexpr int kGroupGap = 4;

cv::Mat tile_of(std::span<const float> atom, cv::Size size, int channels, int zoom) {
  cv::Mat values = cv::Mat::zeros(size, CV_32FC(channels));
  std::ranges::copy(atom, values.ptr<float>());
  const double peak = cv::norm(values, cv::NORM_INF);
  if (peak > 0) values /= peak;
  cv::Mat tile;
  values.convertTo(tile, CV_8U, 127.5, 127.5);
  if (channels == 3) cv::cvtColor(tile, tile, cv::COLOR_RGB2BGR);
  cv::resize(tile, tile, {}, zoom, zoom, cv::INTER_NEAREST);
  return tile;
}

}  // namespace

std::string mosaic_png(const Dictionary& dictionary, const std::vector<size_t>& patch_shape) {
  const auto dimension = static_cast<int>(dictionary.atoms.shape(1));
  const auto members = static_cast<int>(dictionary.group_size);
  const int groups = static_cast<int>(dictionary.atoms.shape(0)) / members;
  const int side = cvCeil(std::sqrt(dimension));
  const cv::Size patch = patch_shape.empty() ? cv::Size(side, (dimension + side - 1) / side)
                                             : cv::Size(patch_shape[1], patch_shape[0]);
  const int channels = patch_shape.empty() ? 1 : static_cast<int>(patch_shape[2]);

  // About twice as wide as high.
  const int columns = std::min(groups, cvCeil(std::sqrt(2.0 * groups / members)));
  const int rows = (groups + columns - 1) / columns;
  const int zoom = std::clamp(kPreferredWidth / (columns * members * patch.width), 1, 8);
  const cv::Size tile = patch * zoom;
  const int gap = members > 1 ? kGroupGap : kAtomGap;
  const cv::Size pitch(members * (tile.width + kAtomGap) - kAtomGap + gap, tile.height + gap);

  cv::Mat picture =
      cv::Mat::zeros(rows * pitch.height + gap, columns * pitch.width + gap, CV_8UC(channels));
  for (int atom = 0; atom < groups * members; ++atom) {
    const int group = atom / members;
    const cv::Point corner(
        gap + group % columns * pitch.width + atom % members * (tile.width + kAtomGap),
        gap + group / columns * pitch.height);
    tile_of(row(dictionary.atoms, atom), patch, channels, zoom).copyTo(picture({corner, tile}));
  }
  std::vector<unsigned char> bytes;
  cv::imencode(".png", picture, bytes, {cv::IMWRITE_PNG_COMPRESSION, 3});
  return {bytes.begin(), bytes.end()};
}

}  // namespace sparseflow
