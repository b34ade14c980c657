#include <opencv2/imgproc.hpp>

#include "nodes/builtin.hpp"
#include "nodes/frames/opencv.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow {
namespace {

/// Jarrett et al.'s normalisation: v = x - G x, then v / max(s, mean of s) with s = sqrt(G v²).
/// The floor keeps the noise in flat regions from being raised to full contrast.
class LocalContrast final : public Transform {
 public:
  explicit LocalContrast(Setup& setup) : sigma_(setup.params().number("sigma")) {
    if (sigma_ < 0.25 || sigma_ > 1000)
      throw ConfigError("\"sigma\" is {}, but must be from 0.25 to 1000", sigma_);
    setup.output.brightness = false;
    setup.memory.job = 3 * setup.input.item_bytes();
  }

  Chunk apply(const Chunk& input, Position /*position*/) const override {
    Frame frame = *std::get<FramePtr>(input);
    cv::Mat detail = mat_of(frame);
    const int channels = detail.channels();
    // The result depends on neither the level nor the scale, so both go first, for float32's sake.
    const Moments level = moments(frame.values());
    const bool flat = is_constant(level, frame.pixels.size());
    shift_and_scale(frame.values(), level.mean,
                    flat ? 0 : std::sqrt(frame.pixels.size() / level.squares), frame.values());
    detail -= blurred(detail);

    cv::Mat power;
    cv::transform(detail.mul(detail), power, cv::Mat(1, channels, CV_32F, 1.0 / channels));
    cv::Mat contrast;
    cv::sqrt(blurred(power), contrast);
    const double floor = cv::mean(contrast)[0];
    constexpr double kRounding = 2e-6;
    contrast = cv::max(contrast, floor > kRounding ? floor : INFINITY);
    cv::merge(std::vector(channels, contrast), power);
    cv::divide(detail, power, detail);
    return share(std::move(frame));
  }

 private:
  cv::Mat blurred(const cv::Mat& picture) const {
    const int side = 2 * static_cast<int>(std::lround(4 * sigma_)) + 1;
    cv::Mat out;
    cv::GaussianBlur(picture, out, {side, side}, sigma_, sigma_, cv::BORDER_REFLECT);
    return out;
  }

  double sigma_;
};

}  // namespace

NodeType local_contrast_type() {
  return {.name = "local_contrast",
          .help = "Removes each pixel's local mean, and divides by the local contrast.",
          .inputs = {Kind::frames},
          .output = Kind::frames,
          .params = {Param::positive("sigma", "The Gaussian neighbourhood's width, in pixels.")
                         .with_default(4.0)},
          .create = construct<LocalContrast>};
}

}  // namespace sparseflow
