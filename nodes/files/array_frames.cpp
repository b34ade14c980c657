#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "nodes/files/frame_reader.hpp"
#include "nodes/files/slices.hpp"
#include "nodes/numeric/kernels.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

/// One frame's values as they lie in the file.
struct Picture {
  std::string axes;  ///< From the slowest to the fastest.
  size_t rows = 1;
  size_t cols = 1;
  size_t channels = 1;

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

  size_t stride(char axis) const {
    size_t values = 1;
    for (const char faster : axes.substr(axes.find(axis) + 1))
      values *= faster == 'H' ? rows : faster == 'W' ? cols : channels;
    return values;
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
    const auto gain = static_cast<float>(1 / white_);
    if (picture_.channels == frame.pixels.shape(2) && picture_.axes.starts_with("HW")) {
      slices_.read(index, 1, frame.pixels.data());
      if (gain != 1) scale(gain, frame.values());
    } else {
      stored_.resize(slices_.length());
      slices_.read(index, 1, stored_.data());
      const size_t next = picture_.channels > 1 ? picture_.stride('C') : 0;
      if (color) {
        rearrange<3>(frame, [=](const float* in, float* out) {
          for (size_t c = 0; c < 3; ++c) out[c] = gain * in[c * next];
        });
      } else if (next > 0) {
        rearrange<1>(frame, [=](const float* in, float* out) {
          *out = gain * (0.299F * in[0] + 0.587F * in[next] + 0.114F * in[2 * next]);
        });
      } else {
        rearrange<1>(frame, [=](const float* in, float* out) { *out = gain * *in; });
      }
    }
    if (white_ == UINT16_MAX) frame.origin.white = UINT16_MAX;
    if (label_) frame.origin.label = *label_;
    return frame;
  }

 private:
  /// Calls `pixel(stored, in frame)` for each pixel, in strips whose columns stay in cache.
  template <size_t kChannels, class Pixel>
  void rearrange(Frame& frame, Pixel pixel) const {
    const size_t down = picture_.stride('H');
    const size_t across = picture_.stride('W');
    const size_t strip = across > down ? 8 : picture_.cols;
    const size_t rows = picture_.rows;
    const size_t cols = picture_.cols;
    for (size_t top = 0; top < rows; top += 64) {
      for (size_t left = 0; left < cols; left += strip) {
        const size_t width = std::min(strip, cols - left);
        for (size_t y = top; y < std::min(rows, top + 64); ++y) {
          const float* in = &stored_[y * down + left * across];
          float* out = frame.pixels.data() + (y * cols + left) * kChannels;
          for (size_t x = 0; x < width; ++x) pixel(in + x * across, out + x * kChannels);
        }
      }
    }
  }

  double white_;
  Slices slices_;
  Picture picture_;
  std::shared_ptr<const std::int32_t> label_;
  std::vector<float> stored_;
};

/// Throws if a matrix seems to hold square pictures, one to a vector: one side is a square number,
/// and its proportions are no photo's.
void check_not_unrolled(const Array& matrix) {
  for (const size_t axis : {matrix.matlab ? 0 : 1, matrix.matlab ? 1 : 0}) {
    const size_t length = matrix.shape[axis];
    const size_t count = matrix.shape[1 - axis];
    const auto side = static_cast<size_t>(std::lround(std::sqrt(length)));
    if (side * side != length || side < 8 ||
        (length < 8 * count && count < std::max<size_t>(1000, 3 * length)))
      continue;
    throw DataError(
        "a matrix of {0} looks like {1} pictures of {2} x {2}, each unrolled into a vector; set "
        "\"shape\" to [{2}, {2}] to read those, or \"layout\" to HW for one frame",
        matrix.shape_text(), count, side);
  }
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
  const size_t values = picture.rows * picture.cols * picture.channels;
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
  // As NumPy's stack, these would be slivers.
  const bool thin = !matlab && std::min(shape[0], shape[1]) >= std::max<size_t>(32, 4 * shape[2]);
  if (shape[2] != 3 && !thin) return stack;
  const bool picture = shape[2] == 1 || shape[2] == 3 || shape[2] == 4;
  throw DataError(
      "an array of {} could be {}; set \"layout\" to {} or {}", fmt::join(shape, " x "),
      picture ? "one colour picture or a stack" : "a stack along its last axis or its first",
      picture ? "HWC" : "HWN", stack);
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
    if (options.layout.empty() && shape.size() == 2) check_not_unrolled(*array);
    const Picture picture(layout, shape, array->column_major);
    return std::make_unique<ArrayFrames>(std::move(array), std::min(layout.find('N'), shape.size()),
                                         picture, std::move(label));
  } catch (const DataError& error) {
    throw DataError("{}{}{}", error.what(), contents.empty() ? "" : "; ", contents);
  }
}

}  // namespace sparseflow
