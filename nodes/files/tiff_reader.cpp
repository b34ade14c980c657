// TIFF goes through libtiff itself. OpenCV reopens the file for each page, misreads deep images
// with separate planes, and takes a cut stack for a shorter one.

#include <tiffio.h>

#include <cstring>

#include "nodes/files/frame_reader.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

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
    const size_t promised = least_pages();
    while (true) {
      // Thumbnails and the smaller levels of a pyramid are not pages.
      if (pages_.empty() ||
          (tag<std::uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) == 0) {
        pages_.push_back(TIFFCurrentDirOffset(tiff_.get()));
      }
      if (TIFFLastDirectory(tiff_.get()) != 0) break;
      check(TIFFReadDirectory(tiff_.get()) != 0);
    }
    if (promised > pages_.size()) {
      throw DataError(
          "its description lists more images than its {} page(s); save it as BigTIFF, or as "
          "several files",
          pages_.size());
    }
  }

  std::uint64_t count() const override { return pages_.size(); }

  Frame frame(std::uint64_t index, bool color) override {
    if (TIFFCurrentDirOffset(tiff_.get()) != pages_.at(index)) {
      check(TIFFSetSubDirectory(tiff_.get(), pages_[index]) != 0);
    }
    return frame_of(picture(), color);
  }

 private:
  /// ImageJ past 4 GiB, and tifffile on request, write one page and put the other images behind it.
  size_t least_pages() const {
    const char* text = nullptr;
    if (TIFFGetField(tiff_.get(), TIFFTAG_IMAGEDESCRIPTION, &text) == 0) return 0;
    if (std::strstr(text, R"("truncated": true)") != nullptr) return SIZE_MAX;
    const char* entry =
        std::string_view(text).starts_with("ImageJ=") ? std::strstr(text, "\nimages=") : nullptr;
    return entry != nullptr ? std::strtoull(std::strchr(entry, '=') + 1, nullptr, 10) : 0;
  }

  cv::Mat picture() {
    const cv::Size size = extent(TIFFTAG_IMAGEWIDTH, TIFFTAG_IMAGELENGTH);
    const int meaning = tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
    const int bits = tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const int orientation = tag<std::uint16_t>(TIFFTAG_ORIENTATION);
    const int format = tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
    const auto type = NumberType::named(fmt::format("{}{}",
                                                    format == SAMPLEFORMAT_UINT     ? "uint"
                                                    : format == SAMPLEFORMAT_INT    ? "int"
                                                    : format == SAMPLEFORMAT_IEEEFP ? "float"
                                                                                    : "",
                                                    bits));
    if (type && (meaning == PHOTOMETRIC_MINISBLACK || meaning == PHOTOMETRIC_MINISWHITE ||
                 meaning == PHOTOMETRIC_RGB)) {
      // OpenCV only moves the values, so any depth of their size will do.
      const int depth = bits == 8 ? CV_8U : bits == 16 ? CV_16U : bits == 32 ? CV_32F : CV_64F;
      cv::Mat page = samples(size, depth, meaning == PHOTOMETRIC_RGB ? 3 : 1);
      if (type->convert != nullptr && (format != SAMPLEFORMAT_UINT || bits > 16)) {
        cv::Mat values(size, CV_32FC(page.channels()));
        type->decode(page.ptr<char>(), {values.ptr<float>(), values.total() * values.channels()});
        page = values / type->white;
      }
      if (meaning == PHOTOMETRIC_MINISWHITE)
        page = (page.depth() == CV_32F ? 1 : type->white) - page;
      return upright(page, orientation);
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

  static void check(bool good) {
    if (!good) throw DataError("the TIFF is damaged or cut short");
  }

  template <class T>
  T tag(std::uint32_t name) const {
    T value{};
    TIFFGetFieldDefaulted(tiff_.get(), name, &value);
    return value;
  }

  cv::Size extent(std::uint32_t across, std::uint32_t down) const {
    const std::uint64_t width = tag<std::uint32_t>(across);
    const std::uint64_t height = tag<std::uint32_t>(down);
    check_frame_size(width, height);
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
      if (!tiled && stored == 1) {
        const auto rest = static_cast<tmsize_t>((size.height - y) * page.step);
        check(TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, y, 0), page.ptr(y),
                                   std::min(bytes, rest)) > 0);
        continue;
      }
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
  std::vector<toff_t> pages_;
};

}  // namespace

std::unique_ptr<FrameReader> open_tiff(const std::string& path) {
  return std::make_unique<TiffReader>(path);
}

}  // namespace sparseflow
