#include <opencv2/imgproc.hpp>

#include "nodes/builtin.hpp"
#include "nodes/frames/opencv.hpp"

namespace sparseflow {
namespace {

constexpr int kMaxSide = 1 << 15;

class Resize final : public Transform {
 public:
  explicit Resize(Setup& setup)
      : max_side_(setup.params().integer_or("max_side", 0)),
        fixed_(setup.params().integer_or("width", 0), setup.params().integer_or("height", 0)) {
    if (max_side_ > 0 ? fixed_ != cv::Size() : fixed_.empty()) {
      throw ConfigError(R"(give either "max_side", or both "width" and "height")");
    }
    const cv::Size size = target(cv::Size(setup.input.shape.at(1), setup.input.shape[0]));
    setup.output.shape[0] = size.height;
    setup.output.shape[1] = size.width;
  }

  Chunk apply(const Chunk& input, Position /*position*/) const override {
    const Frame& frame = *std::get<FramePtr>(input);
    cv::Mat picture = mat_of(frame);
    const cv::Size size = target(picture.size());
    if (size == picture.size()) return input;
    Frame out = Frame::blank(size.height, size.width, picture.channels(), frame.origin);
    // OpenCV averages over areas only if neither side grows, so shrinking goes first.
    const cv::Size shrunk(std::min(size.width, picture.cols), std::min(size.height, picture.rows));
    cv::Mat smaller = shrunk == size ? mat_of(out) : cv::Mat();
    cv::resize(picture, smaller, shrunk, 0, 0, cv::INTER_AREA);
    if (shrunk != size) cv::resize(smaller, mat_of(out), size, 0, 0, cv::INTER_LINEAR);
    return share(std::move(out));
  }

 private:
  cv::Size target(cv::Size size) const {
    if (max_side_ == 0) return fixed_;
    const int longer = std::max(size.width, size.height);
    if (longer <= max_side_) return size;
    const auto scaled = [&](double side) {
      return std::max(1, cvRound(side * max_side_ / longer));
    };
    return {scaled(size.width), scaled(size.height)};
  }

  int max_side_;
  cv::Size fixed_;
};

}  // namespace

NodeType resize_type() {
  return {
      .name = "resize",
      .help = "Shrinks frames by averaging over areas, or enlarges them bilinearly.",
      .inputs = {Kind::frames},
      .output = Kind::frames,
      .params =
          {Param::integer("max_side", 1, kMaxSide,
                          "Shrinks a frame whose longer side is above this, keeping its shape.")
               .optional(),
           Param::integer("width", 1, kMaxSide, "With height: one size for all frames.").optional(),
           Param::integer("height", 1, kMaxSide, "With width: one size for all frames.")
               .optional()},
      .create = construct<Resize>};
}

}  // namespace sparseflow
