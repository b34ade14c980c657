#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "nodes/frames/opencv.hpp"
#include "nodes/outputs/writers.hpp"
#include "pipeline/files.hpp"

namespace sparseflow {
namespace {

class PngWriter final : public Writer {
 public:
  PngWriter(const Stream& input, const Params& params, std::filesystem::path folder)
      : range_(params.text("range") == "auto" && !input.brightness ? "stretch"
                                                                   : params.text("range")),
        deep_(params.integer("bits") == 16),
        folder_(std::move(folder)) {}

  void write(const Chunk& chunk) override {
    const cv::Mat values = mat_of(*std::get<FramePtr>(chunk));
    double black = 0;
    double white = 1;
    cv::minMaxLoc(values.reshape(1), &black, &white);
    // Noise and ringing take a picture a little past 0..1, and are clipped.
    if (range_ == "clip" || (range_ == "auto" && black >= -1 && white <= 2)) {
      black = 0;
      white = 1;
    }
    const double top = deep_ ? 65535 : 255;
    const double gain = white > black ? top / (white - black) : 0;
    cv::Mat picture;
    values.convertTo(picture, deep_ ? CV_16U : CV_8U, gain,
                     white > black ? -black * gain : top / 2);
    if (picture.channels() == 3) cv::cvtColor(picture, picture, cv::COLOR_RGB2BGR);
    std::vector<unsigned char> bytes;
    if (!cv::imencode(".png", picture, bytes))
      throw DataError("a frame of {} x {} is too large for PNG", picture.cols, picture.rows);
    write_file(folder_ / fmt::format("{:06}.png", written_++),
               bytes_of(bytes.data(), bytes.size()));
  }

  void finish() override {}
  void persist(Archive& archive) override { archive("written", written_); }

 private:
  std::string range_;
  bool deep_;
  std::filesystem::path folder_;
  std::uint64_t written_ = 0;
};

}  // namespace

std::unique_ptr<Writer> png_writer(const Stream& input, const Params& params,
                                   const std::filesystem::path& folder) {
  return std::make_unique<PngWriter>(input, params, folder);
}

}  // namespace sparseflow
