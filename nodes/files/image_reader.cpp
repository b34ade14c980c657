#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <optional>
#include <sstream>

#include "nodes/files/frame_reader.hpp"
#include "nodes/frames/opencv.hpp"
#include "pipeline/error.hpp"
#include "pipeline/files.hpp"

namespace sparseflow {
namespace {

constexpr size_t kStartBytes = 4096;

/// OpenCV fills the rest of a cut JPEG with grey and only warns, so look for the end marker.
void check_whole_jpeg(const std::string& path) {
  const std::string bytes = read_file(path);
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(bytes[i]); };
  // Segments are skipped by their length, since a thumbnail inside one has an end marker too.
  size_t at = 2;
  while (at + 4 <= bytes.size() && byte(at) == 0xFF && byte(at + 1) != 0xDA) {
    at += byte(at + 1) == 0xFF ? 1 : 2 + byte(at + 2) * 256 + byte(at + 3);
  }
  if (bytes.find("\xFF\xD9", at) == std::string::npos) throw DataError("the JPEG is cut short");
}

/// A PGM's or PPM's white, where OpenCV leaves the values as they are stored.
std::optional<double> netpbm_white(const std::string& start) {
  if (start.size() < 2 || start[0] != 'P' ||
      std::string_view("2356").find(start[1]) == std::string::npos) {
    return std::nullopt;
  }
  std::istringstream header(start.substr(2));
  double value = 0;
  for (int field = 0; field < 3; ++field) {
    while ((header >> std::ws).peek() == '#') header.ignore(kStartBytes, '\n');
    header >> value;
  }
  const bool scaled_by_opencv = start[1] < '5' && value < 256;
  return header && !scaled_by_opencv ? std::optional(value) : std::nullopt;
}

class ImageReader final : public FrameReader {
 public:
  ImageReader(std::string path, std::string start)
      : path_(std::move(path)), start_(std::move(start)) {}

  bool advance() override { return !std::exchange(started_, true); }

  cv::Mat picture(bool /*color*/) override {
    if (start_.starts_with("\xFF\xD8")) check_whole_jpeg(path_);
    cv::Mat image = cv::imread(path_, cv::IMREAD_ANYDEPTH | cv::IMREAD_ANYCOLOR);
    if (image.empty())
      throw DataError("the image is damaged, cut short, or of a kind that OpenCV cannot read");
    if (const auto white = netpbm_white(start_)) image.convertTo(image, CV_32F, 1 / *white);
    return image;
  }

 private:
  std::string path_;
  std::string start_;
  bool started_ = false;
};

}  // namespace

std::unique_ptr<FrameReader> open_frames(const std::string& path) {
  prepare_opencv();
  const File file(path);
  if (file.size() == 0) throw DataError("{} is empty", path);
  std::string start(std::min<size_t>(file.size(), kStartBytes), '\0');
  file.read_at(0, start);
  return with_context(path, [&]() -> std::unique_ptr<FrameReader> {
    if (!cv::haveImageReader(path)) return open_video(path);
    if (start.starts_with("II") || start.starts_with("MM")) return open_tiff(path);
    const bool animated = start.starts_with("\x89PNG") && start.find("acTL") < start.find("IDAT");
    if (animated) return open_video(path);
    return std::make_unique<ImageReader>(path, start);
  });
}

xt::xtensor<float, 3> pixels_of(const cv::Mat& picture, bool color) {
  const int channels = color ? 3 : 1;
  auto pixels = xt::xtensor<float, 3>::from_shape({static_cast<size_t>(picture.rows),
                                                   static_cast<size_t>(picture.cols),
                                                   static_cast<size_t>(channels)});
  cv::Mat out(picture.size(), CV_32FC(channels), pixels.data());
  const double white = picture.depth() == CV_8U ? 255 : picture.depth() == CV_16U ? 65535 : 1;
  const bool grey = picture.channels() == 1;
  if (grey && !color) {
    picture.convertTo(out, CV_32F, 1 / white);
    return pixels;
  }
  cv::Mat values;
  picture.convertTo(values, CV_32F, 1 / white);
  cv::cvtColor(values, out,
               grey    ? cv::COLOR_GRAY2RGB
               : color ? cv::COLOR_BGR2RGB
                       : cv::COLOR_BGR2GRAY);
  return pixels;
}

}  // namespace sparseflow
