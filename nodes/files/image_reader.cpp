#include <opencv2/imgcodecs.hpp>
#include <optional>
#include <sstream>

#include "nodes/files/frame_reader.hpp"
#include "nodes/frames/opencv.hpp"
#include "pipeline/error.hpp"
#include "pipeline/files.hpp"

namespace sparseflow {
namespace {

constexpr size_t kStartBytes = 4096;
constexpr std::string_view kJpeg = "\xFF\xD8\xFF";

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

  std::uint64_t count() const override { return 1; }

  Frame frame(std::uint64_t /*index*/, bool color) override {
    if (start_.starts_with(kJpeg)) return frame_of(decode_jpeg(read_file(path_)), color);
    cv::Mat image = cv::imread(path_, cv::IMREAD_ANYDEPTH | cv::IMREAD_ANYCOLOR);
    if (image.empty())
      throw DataError("the image is damaged, cut short, or of a kind that OpenCV cannot read");
    if (const auto white = netpbm_white(start_)) image.convertTo(image, CV_32F, 1 / *white);
    return frame_of(image, color);
  }

 private:
  std::string path_;
  std::string start_;
};

}  // namespace

std::unique_ptr<FrameReader> open_frames(const std::string& path, const ArrayOptions& options) {
  prepare_opencv();
  const std::string start = FileBytes(path).start(kStartBytes);
  if (start.empty()) throw DataError("it is empty");
  if (auto array = open_array(path, start, options.variable))
    return array_frames(std::move(array), options);
  // Motion JPEG starts as a single picture does, and newer OpenCVs read a GIF's first frame.
  const bool movie =
      start.starts_with("GIF8") || extension_of(path) == ".mjpeg" || extension_of(path) == ".mjpg";
  if (movie || (!start.starts_with(kJpeg) && !cv::haveImageReader(path))) return open_video(path);
  if (start.starts_with("II") || start.starts_with("MM")) return open_tiff(path);
  const bool animated = start.starts_with("\x89PNG") && start.find("acTL") < start.find("IDAT");
  if (animated) return open_video(path);
  return std::make_unique<ImageReader>(path, start);
}

}  // namespace sparseflow
