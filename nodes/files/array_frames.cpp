#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <opencv2/imgproc.hpp>

#include "nodes/files/frame_reader.hpp"
#include "nodes/files/slices.hpp"
#include "nodes/frames/opencv.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

/// One frame's values as they lie in the file.
struct Picture {
  std::string axes;  ///< From the slowest to the fastest.
  int rows = 1;
  int cols = 1;
  int channels = 1;

  Picture(std::string layout, const std::vector<size_t>& shape, bool column_major) {
    const auto size = [&](char axis) {
      return layout.find(axis) < shape.size() ? shape[layout.find(axis)] : 1;
    };
    check_frame_size(size('W'), size('H'));
    if (size('C') != 1 && size('C') != 3 && size('C') != 4) {
      throw DataError(
          "as {}, its shape of {} has {} channels, but a frame has 1, 3, or 4 with alpha; "
          "give its \"layout\", such as NCHW",
          layout, fmt::join(shape, " x "), size('C'));
    }
    rows = size('H');
    cols = size('W');
    channels = size('C');
    std::erase(layout, 'N');
    axes = column_major ? std::string(layout.rbegin(), layout.rend()) : layout;
  }
};

class ArrayFrames final : public FrameReader {
 public:
  ArrayFrames(std::unique_ptr<Array> array, size_t axis, Picture picture,
              std::shared_ptr<const std::int32_t> label)
      : white_(array->white),
        slices_(std::move(array), axis),
        picture_(std::move(picture)),
        label_(std::move(label)) {}

  std::uint64_t count() const override { return slices_.count(); }

  Frame frame(std::uint64_t index, bool color) override {
    Frame frame = Frame::blank(picture_.rows, picture_.cols, color ? 3 : 1);
    cv::Mat out = mat_of(frame);
    const int channels = picture_.channels;
    const bool planar = channels > 1 && picture_.axes.front() == 'C';
    const bool transposed = picture_.axes.find('W') < picture_.axes.find('H');
    const bool recoloured = channels != out.channels();
    const cv::Size stored = transposed ? cv::Size(out.rows, out.cols) : out.size();

    // Each step writes into the frame if it is the last.
    cv::Mat values = planar || transposed || recoloured ? read_ : out;
    values.create(stored, CV_32FC(channels));
    if (values.data != out.data) read_ = values;
    slices_.read(index, 1, values.ptr<float>());
    if (planar) {
      std::array<cv::Mat, 4> planes;
      for (int c = 0; c < channels; ++c)
        planes[c] = cv::Mat(stored, CV_32F, values.ptr<float>() + c * values.total());
      cv::Mat& merged = transposed || recoloured ? merged_ : out;
      cv::merge(planes.data(), channels, merged);
      values = merged;
    }
    if (recoloured) {
      cv::Mat& converted = transposed ? converted_ : out;
      cv::cvtColor(values, converted,
                   channels == 1 ? cv::COLOR_GRAY2RGB
                   : color       ? cv::COLOR_RGBA2RGB
                                 : cv::COLOR_RGB2GRAY);
      values = converted;
    }
    if (transposed) cv::transpose(values, out);
    if (white_ != 1) out.convertTo(out, CV_32F, 1 / white_);
    if (label_) frame.origin.label = *label_;
    return frame;
  }

 private:
  double white_;
  Slices slices_;
  Picture picture_;
  std::shared_ptr<const std::int32_t> label_;
  cv::Mat read_;
  cv::Mat merged_;
  cv::Mat converted_;
};

/// The side of the square pictures that a narrow matrix seems to hold one to a vector, or 0.
size_t unrolled_side(size_t length, size_t count) {
  const auto side = static_cast<size_t>(std::lround(std::sqrt(length)));
  return side * side == length && side >= 8 && length >= 8 * count ? side : 0;
}

/// Each vector of a matrix is a picture: a column in MATLAB's order, or a row in NumPy's.
std::unique_ptr<FrameReader> unrolled_frames(std::unique_ptr<Array> array,
                                             const ArrayOptions& options) {
  const std::string layout = !options.layout.empty()     ? options.layout
                             : options.shape.size() == 3 ? "HWC"
                                                         : "HW";
  if (array->shape.size() != 2 || layout.size() != options.shape.size() ||
      layout.find('N') != std::string::npos) {
    throw DataError("\"shape\" must be that of the one picture in each vector of a matrix");
  }
  const Picture picture(layout, options.shape, array->matlab);
  const size_t values = size_t{1} * picture.rows * picture.cols * picture.channels;
  size_t axis = array->matlab ? 1 : 0;
  if (array->shape[1 - axis] != values) axis = 1 - axis;
  if (array->shape[1 - axis] != values)
    throw DataError("neither its rows nor its columns have the {} values of \"shape\"", values);
  return std::make_unique<ArrayFrames>(std::move(array), axis, picture, nullptr);
}

}  // namespace

void check_layout(const std::string& layout) {
  std::string picture = layout;
  if (const size_t frames = picture.find('N'); frames != std::string::npos)
    picture.erase(frames, 1);
  constexpr std::array kPictures{"HW", "WH", "HWC", "WHC", "CHW", "CWH"};
  if (std::ranges::count(kPictures, picture) > 0) return;
  throw ConfigError(
      "\"layout\" is \"{}\", but must name each axis by a letter, such as HWN or NCHW: N for "
      "frames, H for rows, W for columns, and C for channels, which cannot stand between H and W",
      layout);
}

std::string usual_layout(const std::vector<size_t>& shape, bool matlab) {
  if (shape.size() == 2) return "HW";
  if (shape.size() == 4) return matlab ? "HWCN" : "NHWC";
  if (shape.size() != 3) {
    throw DataError("frames need an array of 2, 3 or 4 dimensions, but this has {}", shape.size());
  }
  std::string stack = matlab ? "HWN" : "NHW";
  const bool with_alpha = !matlab && shape[2] == 4 && std::min(shape[0], shape[1]) >= 32;
  if (shape[2] != 3 && !with_alpha) return stack;
  throw DataError(
      "an array of {} could be one colour picture or a stack; set \"layout\" to HWC or {}",
      fmt::join(shape, " x "), stack);
}

std::unique_ptr<FrameReader> array_frames(std::unique_ptr<Array> array, const ArrayOptions& options,
                                          std::shared_ptr<const std::int32_t> label) {
  const std::string contents = array->contents;
  try {
    if (!options.shape.empty()) return unrolled_frames(std::move(array), options);
    const std::vector<size_t> shape = array->shape;
    std::string layout =
        options.layout.empty() ? usual_layout(shape, array->matlab) : options.layout;
    // MATLAB drops a last size of 1.
    if (array->matlab && layout.size() == shape.size() + 1 && layout.back() == 'N')
      layout.pop_back();
    if (layout.size() != shape.size()) {
      throw DataError("\"layout\" is {}, but the array has {} dimensions", layout, shape.size());
    }
    if (options.layout.empty() && shape.size() == 2) {
      const size_t count = std::min(shape[0], shape[1]);
      if (const size_t side = unrolled_side(std::max(shape[0], shape[1]), count)) {
        throw DataError(
            "a matrix of {0} looks like {1} pictures of {2} x {2}, each unrolled into a vector; "
            "set "
            "\"shape\" to [{2}, {2}] to read those, or \"layout\" to HW for one frame",
            array->shape_text(), count, side);
      }
    }
    const Picture picture(layout, shape, array->column_major);
    return std::make_unique<ArrayFrames>(std::move(array), std::min(layout.find('N'), shape.size()),
                                         picture, std::move(label));
  } catch (const DataError& error) {
    throw DataError("{}{}{}", error.what(), contents.empty() ? "" : "; ", contents);
  }
}

}  // namespace sparseflow
