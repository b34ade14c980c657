#include "nodes/files/raw_frames.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

NumberType type_of(const RawFormat& format) {
  if (const auto type = NumberType::named(format.dtype)) return *type;
  throw ConfigError(
      "\"dtype\" is \"{}\", but must be a real type as NumPy writes it, such as uint8, float32, or "
      ">u2 for big-endian 16 bits",
      format.dtype);
}

}  // namespace

const std::vector<RawFormat>& raw_presets() {
  static const std::vector<RawFormat> presets{
      {.name = "chunks",
       .dtype = ">f4",
       .shape = {128, 128, 64},
       .layout = "HWN",
       .column_major = true,
       .files = "*chunk*([_-])+([0-9])",
       .published = "the zebra movie is published at "
                    "http://redwood.berkeley.edu/cadieu/data/vid075-chunks.tar.gz"},
      {.name = "tiny",
       .dtype = "u1",
       .shape = {32, 32, 3},
       .layout = "HWC",
       .column_major = true,
       .files = "@(*tiny*.bin|*.tiny)",
       .published =
           "tiny_images.bin was published at https://groups.csail.mit.edu/vision/TinyImages/, but "
           "its "
           "authors withdrew it in 2020; \"format\": \"cifar\" reads a subset of the same size"},
      {.name = "cifar",
       .dtype = "u1",
       .shape = {3, 32, 32},
       .layout = "CHW",
       .labels = 10,
       .files = "*.bin",
       .published =
           "CIFAR-10's binary version is published at https://www.cs.toronto.edu/~kriz/cifar.html"},
      {.name = "van_hateren",
       .dtype = ">u2",
       .shape = {1024, 1536},
       .layout = "HW",
       .files = "*.im[lc]",
       .published =
           "van Hateren's images are published at https://bethgelab.org/datasets/vanhateren/"}};
  return presets;
}

RawFormat checked_format(RawFormat format) {
  type_of(format);
  const std::vector<size_t>& shape = format.shape;
  try {
    if (format.layout.empty()) {
      format.layout =
          shape.size() == 3 && shape[2] == 3 ? "HWC" : usual_layout(shape, format.column_major);
    }
  } catch (const DataError& error) {
    throw ConfigError("\"shape\": {}", error.what());
  }
  if (format.layout.size() != shape.size()) {
    throw ConfigError(R"("layout" is {}, but "shape" has {} sizes)", format.layout, shape.size());
  }
  return format;
}

std::unique_ptr<FrameReader> open_raw(const std::string& path, const RawFormat& format) {
  auto bytes = std::make_unique<FileBytes>(path);
  const NumberType type = type_of(format);
  BinaryArray::Prefix prefix;
  std::shared_ptr<std::int32_t> label;
  if (format.labels > 0) {
    label = std::make_shared<std::int32_t>();
    prefix = {1, [label, labels = format.labels](std::uint64_t position, std::string_view byte) {
                *label = static_cast<unsigned char>(byte[0]);
                if (*label < labels) return;
                throw DataError(
                    "it is damaged, or in another format: frame {} has the label {}, of only {}",
                    position, *label, labels);
              }};
  }

  const double record = values_in(format.shape) * type.size + prefix.size;
  const double held = static_cast<double>(bytes->size()) - static_cast<double>(format.header_bytes);
  std::string layout = format.layout;
  const size_t frames = layout.find('N');
  const size_t slowest = format.column_major ? layout.size() - 1 : 0;
  const bool repeats = frames == std::string::npos || frames == slowest;
  if (held < record || (repeats ? std::fmod(held, record) != 0 : held != record)) {
    throw DataError(
        "it is cut short, or not in the format {}: it has {:.0f} bytes{}, but {} values of type {} "
        "take {:.0f}",
        format.name, std::max(0.0, held), format.header_bytes > 0 ? " after its header" : "",
        fmt::join(format.shape, " x "), format.dtype, record);
  }
  std::vector<size_t> shape = format.shape;
  const auto records = static_cast<size_t>(held / record);
  if (frames != std::string::npos) {
    shape[frames] *= records;
  } else {
    shape.insert(format.column_major ? shape.end() : shape.begin(), records);
    layout.insert(format.column_major ? layout.end() : layout.begin(), 'N');
  }
  return array_frames(std::make_unique<BinaryArray>(std::move(bytes), format.header_bytes, type,
                                                    shape, format.column_major, std::move(prefix)),
                      {.layout = layout}, label);
}

}  // namespace sparseflow
