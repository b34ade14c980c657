#include "nodes/sources/shot_changes.hpp"

#include <algorithm>
#include <opencv2/imgproc.hpp>

#include "nodes/frames/opencv.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow {
namespace {

constexpr int kThumbnailSide = 16;
/// A change is 0 between equal thumbnails, and about 1 between unrelated ones. Cuts in real footage
/// measure from 0.8 up, and less where bars or a set stay the same.
constexpr double kLeastCut = 0.25;
/// A cut is also this many times the median of the last few changes.
constexpr double kLeastRise = 2;
constexpr size_t kRemembered = 5;

std::vector<float> thumbnail_of(const Frame& frame) {
  const cv::Mat picture = mat_of(frame);
  cv::Mat small;
  cv::resize(picture, small,
             {std::min(picture.cols, kThumbnailSide), std::min(picture.rows, kThumbnailSide)}, 0, 0,
             cv::INTER_AREA);
  return small.reshape(1, 1);
}

double change_between(std::span<const float> before, std::vector<float> after) {
  const double contrast = moments(before).squares + moments(after).squares;
  add_scaled(-1, before, after);
  return contrast > 0 ? std::sqrt(moments(after).squares / contrast) : 0;
}

}  // namespace

bool ShotChanges::is_cut(const Frame& frame, bool follows) {
  const std::vector<float> before = std::exchange(thumbnail_, thumbnail_of(frame));
  if (!follows || before.size() != thumbnail_.size()) return false;
  const double change = change_between(before, thumbnail_);
  std::vector<double> recent = changes_;
  std::ranges::sort(recent);
  if (changes_.size() == kRemembered) changes_.erase(changes_.begin());
  changes_.push_back(change);
  return !recent.empty() && change > kLeastCut && change > kLeastRise * recent[recent.size() / 2];
}

void ShotChanges::persist(Archive& archive) {
  archive("thumbnail", thumbnail_);
  archive("changes", changes_);
}

}  // namespace sparseflow
