#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "nodes/files/frame_reader.hpp"
#include "pipeline/error.hpp"
#include "pipeline/files.hpp"

namespace sparseflow {
namespace {

void prepare_opencv() {
  [[maybe_unused]] static const bool ready = [] {
    cv::setNumThreads(0);
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
    return true;
  }();
}

/// OpenCV fills the rest of a cut JPEG with grey and only warns, so look for the end marker.
void check_whole_jpeg(const std::string& path) {
  std::array<char, 2> start{};
  File(path).read_at(0, start);
  if (std::string_view(start.data(), start.size()) != "\xFF\xD8") return;
  const std::string bytes = read_file(path);
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(bytes[i]); };
  // Segments are skipped by their length, since a thumbnail inside one has an end marker too.
  size_t at = 2;
  while (at + 4 <= bytes.size() && byte(at) == 0xFF && byte(at + 1) != 0xDA) {
    at += byte(at + 1) == 0xFF ? 1 : 2 + byte(at + 2) * 256 + byte(at + 3);
  }
  if (bytes.find("\xFF\xD9", at) == std::string::npos) throw DataError("the JPEG is cut short");
}

class ImageReader final : public FrameReader {
 public:
  explicit ImageReader(std::string path)
      : path_(std::move(path)), pages_(std::max<int>(1, cv::imcount(path_, kFlags))) {}

  bool advance() override { return ++page_ < pages_; }

  cv::Mat picture(bool /*color*/) override {
    check_whole_jpeg(path_);
    std::vector<cv::Mat> pages;
    if (pages_ == 1) {
      pages.push_back(cv::imread(path_, kFlags));
    } else {
      cv::imreadmulti(path_, pages, page_, 1, kFlags);
    }
    if (pages.empty() || pages[0].empty()) throw DataError("the image is damaged or cut short");
    return pages[0];
  }

 private:
  static constexpr int kFlags = cv::IMREAD_ANYDEPTH | cv::IMREAD_ANYCOLOR;

  std::string path_;
  int pages_;
  int page_ = -1;
};

}  // namespace

std::unique_ptr<FrameReader> open_image(const std::string& path) {
  prepare_opencv();
  return cv::haveImageReader(path) ? std::make_unique<ImageReader>(path) : nullptr;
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
