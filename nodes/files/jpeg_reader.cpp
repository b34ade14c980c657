// JPEG goes through libjpeg itself, which only warns of damage; OpenCV does not pass that on.

#include <cstdio>
// The header of the errors needs the main one before it.
#include <jpeglib.h>
//
#include <jerror.h>

#include <algorithm>
#include <array>

#include "nodes/files/frame_reader.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

[[noreturn]] void fail(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> reason{};
  decoder->err->format_message(decoder, reason.data());
  throw DataError("the JPEG is damaged or cut short ({})", reason.data());
}

/// Bytes left over in a scan mean that its decoding went astray, unless they are a camera's
/// padding.
bool is_padding(const jpeg_decompress_struct& decoder) {
  const JOCTET* marker = decoder.src->next_input_byte;
  const int count = std::min(decoder.err->msg_parm.i[0], 64);
  return decoder.input_scan_number == 0 ||
         std::all_of(marker - count, marker, [](JOCTET byte) { return byte == 0 || byte == 0xFF; });
}

void on_message(j_common_ptr decoder, int level) {
  constexpr std::array kHarmless{JWRN_ADOBE_XFORM, JWRN_JFIF_MAJOR, JWRN_NOT_SEQUENTIAL};
  const int code = decoder->err->msg_code;
  if (level >= 0 || std::ranges::count(kHarmless, code) > 0) return;
  if (code == JWRN_EXTRANEOUS_DATA && is_padding(*reinterpret_cast<j_decompress_ptr>(decoder)))
    return;
  fail(decoder);
}

/// The Orientation entry of the first EXIF directory, or 1.
int orientation_of(jpeg_saved_marker_ptr marker) {
  for (; marker != nullptr; marker = marker->next) {
    std::string_view exif(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (exif.size() < 14 || !exif.starts_with("Exif")) continue;
    exif.remove_prefix(6);
    const auto number = [&](size_t at, size_t size) {
      size_t value = 0;
      for (size_t i = 0; i < size && at + size <= exif.size(); ++i) {
        value = value << 8 |
                static_cast<unsigned char>(exif[exif[0] == 'M' ? at + i : at + size - 1 - i]);
      }
      return value;
    };
    const size_t directory = number(4, 4);
    for (size_t i = 0; i < number(directory, 2); ++i) {
      const size_t entry = directory + 2 + 12 * i;
      if (number(entry, 2) == 0x112) return static_cast<int>(number(entry + 8, 2));
    }
  }
  return 1;
}

/// Adobe's files hold the light that each ink leaves.
cv::Mat bgr_of_inks(const cv::Mat& inks) {
  std::vector<cv::Mat> planes;
  cv::split(inks, planes);
  cv::Mat bgr;
  cv::merge(
      std::vector<cv::Mat>{planes[2].mul(planes[3], 1.0 / 255), planes[1].mul(planes[3], 1.0 / 255),
                           planes[0].mul(planes[3], 1.0 / 255)},
      bgr);
  return bgr;
}

}  // namespace

cv::Mat decode_jpeg(std::string_view bytes) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct decoder{};
  decoder.err = jpeg_std_error(&errors);
  errors.error_exit = fail;
  errors.emit_message = on_message;
  jpeg_create_decompress(&decoder);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> release(
      &decoder, jpeg_destroy_decompress);
  jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&decoder, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&decoder, TRUE);
  check_frame_size(decoder.image_width, decoder.image_height);
  const int orientation = orientation_of(decoder.marker_list);
  if (decoder.out_color_space == JCS_RGB) decoder.out_color_space = JCS_EXT_BGR;
  if (decoder.num_components == 2 || decoder.num_components > 4) {
    throw DataError("a JPEG of {} channels is not supported", decoder.num_components);
  }
  jpeg_start_decompress(&decoder);
  cv::Mat picture(decoder.output_height, decoder.output_width, CV_8UC(decoder.output_components));
  while (decoder.output_scanline < decoder.output_height) {
    JSAMPROW line = picture.ptr(static_cast<int>(decoder.output_scanline));
    jpeg_read_scanlines(&decoder, &line, 1);
  }
  jpeg_finish_decompress(&decoder);
  return upright(picture.channels() == 4 ? bgr_of_inks(picture) : picture, orientation);
}

}  // namespace sparseflow
