#include "nodes/learning/mosaic.hpp"

#include <algorithm>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

namespace sparseflow {
namespace {

constexpr int kPreferredWidth = 1100;
constexpr int kAtomGap = 1;
constexpr int kGroupGap = 4;

/// An atom's frames, one below the other.
cv::Mat picture_of(std::span<const float> atom, double peak, cv::Size size, int channels,
                   int zoom) {
  cv::Mat values = cv::Mat::zeros(size, CV_32FC(channels));
  std::ranges::copy(atom, values.ptr<float>());
  if (peak > 0) values /= peak;
  cv::Mat picture;
  values.convertTo(picture, CV_8U, 127.5, 127.5);
  if (channels == 3) cv::cvtColor(picture, picture, cv::COLOR_RGB2BGR);
  cv::resize(picture, picture, {}, zoom, zoom, cv::INTER_NEAREST);
  return picture;
}

}  // namespace

std::string mosaic_png(const Matrix& atoms, size_t group_size,
                       const std::vector<size_t>& patch_shape, Contrast contrast) {
  const auto dimension = static_cast<int>(atoms.shape(1));
  const auto members = static_cast<int>(group_size);
  const int groups = static_cast<int>(atoms.shape(0)) / members;
  const int side = cvCeil(std::sqrt(dimension));
  std::vector<int> shape(patch_shape.begin(), patch_shape.end());
  if (shape.empty()) shape = {(dimension + side - 1) / side, side, 1};
  if (shape.size() == 3) shape.insert(shape.begin(), 1);
  const int frames = shape[0];
  const cv::Size patch(shape[2], shape[1]);
  const int channels = shape[3];
  const cv::Size block = frames > 1 ? cv::Size(frames, members) : cv::Size(members, 1);

  // About twice as wide as high.
  const int columns =
      std::min(groups, cvCeil(std::sqrt(2.0 * groups * block.height / block.width)));
  const int rows = (groups + columns - 1) / columns;
  const int zoom =
      std::clamp(kPreferredWidth / (columns * block.width * patch.width), frames > 1 ? 2 : 1, 8);
  const cv::Size tile = patch * zoom;
  const cv::Size step = tile + cv::Size(kAtomGap, kAtomGap);
  const int gap = block.area() > 1 ? kGroupGap : kAtomGap;
  const cv::Size pitch(block.width * step.width - kAtomGap + gap,
                       block.height * step.height - kAtomGap + gap);

  cv::Mat picture =
      cv::Mat::zeros(rows * pitch.height + gap, columns * pitch.width + gap, CV_8UC(channels));
  for (int atom = 0; atom < groups * members; ++atom) {
    const int group = atom / members;
    const int together = contrast == Contrast::of_group ? members : 1;
    const double peak = cv::norm(
        cv::_InputArray(&atoms(atom / together * together, 0), together * dimension), cv::NORM_INF);
    const cv::Mat stack =
        picture_of(row(atoms, atom), peak, {patch.width, frames * patch.height}, channels, zoom);
    for (int frame = 0; frame < frames; ++frame) {
      const int place = atom % members * frames + frame;
      const cv::Point corner(
          gap + group % columns * pitch.width + place % block.width * step.width,
          gap + group / columns * pitch.height + place / block.width * step.height);
      stack({{0, frame * tile.height}, tile}).copyTo(picture({corner, tile}));
    }
  }
  std::vector<unsigned char> bytes;
  cv::imencode(".png", picture, bytes, {cv::IMWRITE_PNG_COMPRESSION, 3});
  return {bytes.begin(), bytes.end()};
}

}  // namespace sparseflow
