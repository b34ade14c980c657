// TIFF goes through libtiff itself. OpenCV reopens the file for each page, misreads deep images
// with separate planes, and takes a cut stack for a shorter one.

#include <tiffio.h>

#include <map>

#include "nodes/files/frame_reader.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

/// Turns a page upright by its Orientation tag.
cv::Mat upright(cv::Mat page, int orientation) {
  if (orientation > 4) page = page.t();
  const int flips = (orientation - 1) % 4;
  if (flips > 0) cv::flip(page, page, flips == 1 ? 1 : flips == 2 ? -1 : 0);
  return page;
}

class TiffReader final : public FrameReader {
 public:
  explicit TiffReader(const std::string& path) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    const auto silent = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), silent, nullptr);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), silent, nullptr);
    tiff_.reset(TIFFOpenExt(path.c_str(), "rm", options.get()));
    check(tiff_ != nullptr);
  }

  bool advance() override {
    if (!std::exchange(started_, true)) return true;
    if (TIFFLastDirectory(tiff_.get()) != 0) return false;
    check(TIFFReadDirectory(tiff_.get()) != 0);
    return true;
  }

  cv::Mat picture(bool /*color*/) override {
    const cv::Size size = extent(TIFFTAG_IMAGEWIDTH, TIFFTAG_IMAGELENGTH);
    const int meaning = tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
    const int bits = tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const int orientation = tag<std::uint16_t>(TIFFTAG_ORIENTATION);
    static const std::map<std::pair<int, int>, int> depths{
        {{SAMPLEFORMAT_UINT, 8}, CV_8U},    {{SAMPLEFORMAT_UINT, 16}, CV_16U},
        {{SAMPLEFORMAT_INT, 8}, CV_8S},     {{SAMPLEFORMAT_INT, 16}, CV_16S},
        {{SAMPLEFORMAT_INT, 32}, CV_32S},   {{SAMPLEFORMAT_IEEEFP, 32}, CV_32F},
        {{SAMPLEFORMAT_IEEEFP, 64}, CV_64F}};
    const auto depth = depths.find({tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT), bits});
    if (depth != depths.end() &&
        (meaning == PHOTOMETRIC_MINISBLACK || meaning == PHOTOMETRIC_RGB)) {
      return upright(samples(size, depth->second, meaning == PHOTOMETRIC_RGB ? 3 : 1), orientation);
    }
    if (bits > 8) {
      throw DataError(
          "this kind of {}-bit TIFF is not supported; save it as 16-bit or float, grey or RGB",
          bits);
    }
    // Palettes, inks and the like. Asking for the file's own orientation leaves it as stored.
    cv::Mat rgba(size, CV_8UC4);
    check(TIFFReadRGBAImageOriented(tiff_.get(), size.width, size.height, rgba.ptr<std::uint32_t>(),
                                    orientation, 1) != 0);
    cv::Mat bgr(size, CV_8UC3);
    cv::mixChannels(rgba, bgr, std::vector{0, 2, 1, 1, 2, 0});
    return upright(bgr, orientation);
  }

 private:
  static void check(bool good) {
    if (!good) throw DataError("the TIFF is damaged or cut short");
  }

  template <class T>
  T tag(std::uint32_t name) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), name, &value);
    return value;
  }

  cv::Size extent(std::uint32_t across, std::uint32_t down) const {
    const std::uint64_t width = tag<std::uint32_t>(across);
    const std::uint64_t height = tag<std::uint32_t>(down);
    if (width * height == 0 || width * height > kMaxPixels) {
      throw DataError("its size is {} x {}, but must be from 1 to {} pixels", width, height,
                      kMaxPixels);
    }
    return {static_cast<int>(width), static_cast<int>(height)};
  }

  /// The first `channels` samples of each pixel, as grey or BGR, from strips or tiles.
  cv::Mat samples(cv::Size size, int depth, int channels) const {
    TIFF* tiff = tiff_.get();
    const bool tiled = TIFFIsTiled(tiff) != 0;
    const bool planes = tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const int stored = tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    const auto strip =
        std::min<std::uint32_t>(tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), size.height);
    check(stored >= channels && stored <= CV_CN_MAX && strip > 0);
    cv::Mat piece(
        tiled ? extent(TIFFTAG_TILEWIDTH, TIFFTAG_TILELENGTH) : cv::Size(size.width, strip),
        CV_MAKETYPE(depth, planes ? 1 : stored));
    const auto bytes = static_cast<tmsize_t>(piece.total() * piece.elemSize());
    cv::Mat page(size, CV_MAKETYPE(depth, channels));
    for (int y = 0; y < size.height; y += piece.rows) {
      for (int x = 0; x < size.width; x += piece.cols) {
        cv::Mat place = page(cv::Rect({x, y}, piece.size()) & cv::Rect({}, size));
        for (int channel = 0; channel < channels; ++channel) {
          if (planes || channel == 0) {
            check((tiled ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, x, y, 0, channel),
                                               piece.data, bytes)
                         : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, y, channel),
                                                piece.data, bytes)) > 0);
          }
          cv::mixChannels(piece({{}, place.size()}), place,
                          std::vector{planes ? 0 : channel, channels - 1 - channel});
        }
      }
    }
    return page;
  }

  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
  bool started_ = false;
};

}  // namespace

std::unique_ptr<FrameReader> open_tiff(const std::string& path) {
  return std::make_unique<TiffReader>(path);
}

}  // namespace sparseflow
