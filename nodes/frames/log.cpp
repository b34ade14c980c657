#include "nodes/builtin.hpp"
#include "nodes/frames/opencv.hpp"

namespace sparseflow {
namespace {

class Log final : public Transform {
 public:
  explicit Log(Setup& setup) : offset_(setup.params().number("offset")), input_(setup.input) {
    setup.output.brightness = false;
  }

  Chunk apply(const Chunk& input, Position /*position*/) const override {
    Frame frame = *std::get<FramePtr>(input);
    cv::Mat values = mat_of(frame).reshape(1);
    double least = 0;
    cv::minMaxLoc(values, &least);
    if (static_cast<float>(least) + static_cast<float>(offset_) < FLT_MIN) {
      throw DataError(
          "frame {} of {} has a pixel of {:g}, which with the \"offset\" of {} is not above 0 and "
          "has no logarithm",
          frame.origin.frame, input_.file_of(frame.origin), least, offset_);
    }
    values += offset_;
    cv::log(values, values);
    return share(std::move(frame));
  }

 private:
  double offset_;
  Stream input_;
};

}  // namespace

NodeType log_type() {
  return {.name = "log",
          .help = "Takes the natural logarithm of each pixel plus an offset.",
          .inputs = {Kind::frames},
          .output = Kind::frames,
          .params = {Param::non_negative("offset", "Keeps black finite.").with_default(1e-3)},
          .create = construct<Log>};
}

}  // namespace sparseflow
