#include "nodes/files/frame_reader.hpp"

#include <algorithm>
#include <opencv2/imgproc.hpp>

#include "nodes/frames/opencv.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {

VideoIndex::KeyFrame VideoIndex::key_before(std::uint64_t frame) const {
  const auto after = std::ranges::upper_bound(keys, frame, {}, &KeyFrame::frame);
  return after == keys.begin() ? KeyFrame{0, 0} : *std::prev(after);
}

std::uint64_t VideoIndex::interval_at(std::uint64_t frame) const {
  const auto after = std::ranges::upper_bound(keys, frame, {}, &KeyFrame::frame);
  return (after == keys.end() ? frames : after->frame) - key_before(frame).frame;
}

void check_frame_size(std::uint64_t width, std::uint64_t height) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  // A few compressed bytes may rightly stand for more pixels than the fuzzer has memory for.
  constexpr size_t kMaxPixels = size_t{1} << 18;
#endif
  if (std::min(width, height) > 0 && width <= kMaxPixels / height) return;
  throw DataError("its size is {} x {}, but must be from 1 to {} pixels", width, height,
                  kMaxPixels);
}

cv::Mat upright(cv::Mat picture, int orientation) {
  if (orientation < 1 || orientation > 8) return picture;
  if (orientation > 4) picture = picture.t();
  const int flips = (orientation - 1) % 4;
  if (flips > 0) cv::flip(picture, picture, flips == 1 ? 1 : flips == 2 ? -1 : 0);
  return picture;
}

Frame frame_of(const cv::Mat& picture, bool color) {
  Frame frame = Frame::blank(picture.rows, picture.cols, color ? 3 : 1);
  cv::Mat out = mat_of(frame);
  const double white = picture.depth() == CV_8U ? 255 : picture.depth() == CV_16U ? 65535 : 1;
  if (picture.depth() == CV_16U) frame.origin.white = static_cast<float>(white);
  const bool grey = picture.channels() == 1;
  if (grey && !color) {
    picture.convertTo(out, CV_32F, 1 / white);
    return frame;
  }
  // In bands, so that the values between the two steps stay in cache.
  const int band = std::max(1, 8192 / picture.cols);
  cv::Mat values;
  for (int top = 0; top < picture.rows; top += band) {
    const cv::Range rows(top, std::min(picture.rows, top + band));
    picture.rowRange(rows).convertTo(values, CV_32F, 1 / white);
    cv::cvtColor(values, out.rowRange(rows),
                 grey    ? cv::COLOR_GRAY2RGB
                 : color ? cv::COLOR_BGR2RGB
                         : cv::COLOR_BGR2GRAY);
  }
  return frame;
}

}  // namespace sparseflow
