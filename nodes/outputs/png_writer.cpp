#include <algorithm>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "nodes/frames/opencv.hpp"
#include "nodes/outputs/writers.hpp"
#include "pipeline/files.hpp"

namespace sparseflow {
namespace {

/// Noise and ringing may take a picture this share of its range past black or white.
constexpr double kOvershoot = 0.25;

/// The white of the camera with the fewest bits, of 8, 10 and so on to 16, that gives such values.
std::optional<double> camera_white(double least, double most) {
  for (int bits = 8; bits <= 16; bits += 2) {
    const double white = (1 << bits) - 1;
    if (most > (1 + kOvershoot) * white) continue;
    return least >= -kOvershoot * white ? std::optional(white) : std::nullopt;
  }
  return std::nullopt;
}

bool near_unit_range(double least, double most) { return least >= -1 && most <= 2; }

/// Narrows the extremes to those of all but a few hot or dead pixels, if those lie far outside.
void without_outliers(const Frame& frame, double& least, double& most) {
  std::vector<float> values(frame.values().begin(), frame.values().end());
  const auto few = std::ssize(values) / 1000;
  std::nth_element(values.begin(), values.begin() + few, values.end());
  const double low = values[few];
  std::nth_element(values.begin(), values.end() - 1 - few, values.end());
  const double high = *(values.end() - 1 - few);
  if (high == low || most - least < 4 * (high - low)) return;
  least = low;
  most = high;
}

class PngWriter final : public Writer {
 public:
  PngWriter(const Stream& input, const Params& params, std::filesystem::path folder)
      : range_(params.text("range") == "auto" && !input.brightness ? "stretch"
                                                                   : params.text("range")),
        deep_(params.integer("bits") == 16),
        folder_(std::move(folder)) {}

  void write(const Chunk& chunk) override {
    const Frame& frame = *std::get<FramePtr>(chunk);
    const cv::Mat values = mat_of(frame);
    double black = 0;
    double white = 1;
    cv::minMaxLoc(values.reshape(1), &black, &white);
    if (range_ == "auto" && !near_unit_range(black, white)) without_outliers(frame, black, white);
    if (const auto usual = range_ == "auto" ? usual_white(frame.origin, black, white) : 1;
        usual && range_ != "stretch") {
      black = 0;
      white = *usual;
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
  void persist(Archive& archive) override {
    archive("written", written_);
    if (archive.since_format(4)) archive("brightest", brightest_);
  }

 private:
  /// The largest value of a file so far, in its own units, so that a dark frame of a stack stays
  /// dark.
  struct Brightest {
    std::uint64_t file = 0;
    double value = 0;
  };

  /// The value that is white, unless the frame's extremes fit no usual range.
  std::optional<double> usual_white(const Origin& origin, double least, double most) {
    const double unit = origin.white;
    // Floats in small units would all round to black.
    if (unit == 1 && most > 0 && std::max(most, -least) < 0.5 / 255 && !deep_) return std::nullopt;
    if (near_unit_range(least, most) && (unit == 1 || deep_)) return 1;
    if (brightest_.file != origin.file) brightest_ = {origin.file, 0};
    brightest_.value = std::max(brightest_.value, most * unit);
    const auto white = camera_white(least * unit, brightest_.value);
    if (near_unit_range(least, most)) return white.value_or(unit) / unit;
    // Floats that would come out very dark were hardly meant for that range.
    return unit == 1 && white && brightest_.value > *white / 4 ? white : std::nullopt;
  }

  std::string range_;
  bool deep_;
  std::filesystem::path folder_;
  std::uint64_t written_ = 0;
  Brightest brightest_;
};

}  // namespace

std::unique_ptr<Writer> png_writer(const Stream& input, const Params& params,
                                   const std::filesystem::path& folder) {
  return std::make_unique<PngWriter>(input, params, folder);
}

}  // namespace sparseflow
