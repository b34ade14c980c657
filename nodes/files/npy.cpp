#include "nodes/files/npy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <opencv2/core/cvdef.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <sstream>

namespace sparseflow {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeader = size_t{1} << 16;

template <class T>
void convert(const char* bytes, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) {
    T value;
    std::memcpy(static_cast<void*>(&value), bytes + i * sizeof(T), sizeof(T));
    out[i] = static_cast<float>(value);
  }
}

struct Header {
  std::string type;
  bool fortran_order = false;
  std::vector<size_t> shape;
  std::uint64_t end = 0;
};

/// What stands between `open` and `close` after `key` in the header's Python dictionary.
std::string field(const std::string& text, const std::string& key, char open, const char* close) {
  const size_t at = text.find("'" + key + "'");
  const size_t begin = at == std::string::npos ? at : text.find(open, at + key.size() + 2);
  const size_t end = begin == std::string::npos ? begin : text.find_first_of(close, begin + 1);
  if (end == std::string::npos) throw DataError("its header has no {}", key);
  return text.substr(begin + 1, end - begin - 1);
}

Header read_header(const File& file) {
  std::array<char, 12> start{};
  if (file.size() >= start.size()) file.read_at(0, start);
  if (!std::string_view(start.data(), start.size()).starts_with(kMagic)) {
    throw DataError("it is not a .npy file");
  }
  const size_t length_bytes = start[6] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  Header header;
  header.end = 8 + length_bytes + length;
  if (length > kMaxHeader || header.end > file.size()) throw DataError("its header is damaged");
  std::string text(length, '\0');
  file.read_at(8 + length_bytes, text);

  header.type = field(text, "descr", '\'', "'");
  header.fortran_order = field(text, "fortran_order", ':', ",}").find("True") != std::string::npos;
  std::string shape = field(text, "shape", '(', ")");
  std::ranges::replace_if(
      shape, [](char c) { return c == ',' || c == 'L'; }, ' ');
  std::istringstream sizes(shape);
  for (size_t size = 0; sizes >> size;) header.shape.push_back(size);
  if (!sizes.eof()) throw DataError("its header is damaged");
  return header;
}

}  // namespace

NpyVectors::NpyVectors(const std::filesystem::path& path, bool in_columns)
    : path_(path), file_(path) {
  const std::uint64_t size = file_.size();
  with_context(path.string(), [&] {
    static const std::map<std::string, Convert> converters{
        {"f2", convert<cv::float16_t>}, {"f4", nullptr},
        {"f8", convert<double>},        {"i1", convert<std::int8_t>},
        {"i2", convert<std::int16_t>},  {"i4", convert<std::int32_t>},
        {"i8", convert<std::int64_t>},  {"u1", convert<std::uint8_t>},
        {"u2", convert<std::uint16_t>}, {"u4", convert<std::uint32_t>},
        {"u8", convert<std::uint64_t>}, {"b1", convert<std::uint8_t>}};
    const Header header = read_header(file_);
    const auto found = converters.find(header.type.empty() ? "" : header.type.substr(1));
    if (found == converters.end()) {
      throw DataError("its type is '{}', but it must hold plain real numbers", header.type);
    }
    convert_ = found->second;
    value_size_ = header.type.back() - '0';
    swapped_ = header.type.front() == '>';
    data_offset_ = header.end;

    if (header.shape.empty() || header.shape.size() > 2) {
      throw DataError("its shape is ({}), but it must be a matrix of vectors",
                      fmt::join(header.shape, ", "));
    }
    const bool matrix = header.shape.size() == 2;
    count_ = matrix ? header.shape[in_columns ? 1 : 0] : 1;
    dimension_ = header.shape[matrix && !in_columns ? 1 : 0];
    contiguous_ = !matrix || in_columns == header.fortran_order;
    if (dimension_ == 0 || dimension_ > kMaxDimension) {
      throw DataError("its vectors have {} values, but must have from 1 to {}", dimension_,
                      kMaxDimension);
    }
    if (const size_t held = (size - header.end) / value_size_; count_ > held / dimension_) {
      throw DataError("it is cut short: its header promises {} x {} values, but it holds {}",
                      count_, dimension_, held);
    }
  });
}

void NpyVectors::read_run(size_t index, std::span<float> out) const {
  std::string buffer(convert_ != nullptr ? out.size() * value_size_ : 0, '\0');
  const std::span<char> bytes(
      convert_ != nullptr ? buffer.data() : reinterpret_cast<char*>(out.data()),
      out.size() * value_size_);
  file_.read_at(data_offset_ + index * value_size_, bytes);
  for (size_t i = 0; swapped_ && i < out.size(); ++i) {
    std::ranges::reverse(bytes.subspan(i * value_size_, value_size_));
  }
  if (convert_ != nullptr) convert_(bytes.data(), out);
}

void NpyVectors::read(size_t first, Matrix& out) const {
  if (contiguous_) return read_run(first * dimension_, {out.data(), out.size()});
  std::vector<float> column(out.shape(0));
  for (size_t j = 0; j < dimension_; ++j) {
    read_run(j * count_ + first, column);
    for (size_t i = 0; i < column.size(); ++i) row(out, i)[j] = column[i];
  }
}

DataError NpyVectors::not_finite(size_t index, float value) const {
  return DataError("{}: value {} of vector {} (both counted from 0) is {}", path_.string(),
                   index % dimension_, index / dimension_,
                   std::isnan(value) ? "NaN" : "infinite, or too large for float32");
}

std::string npy_header(const std::vector<size_t>& shape) {
  constexpr size_t kText = 118;  // The data then start at byte 128.
  const std::string text = fmt::format(
      "{{'descr': '<f4', 'fortran_order': False, 'shape': ({}), }}", fmt::join(shape, ", "));
  return std::string(kMagic) + std::string{1, 0, kText, 0} +
         fmt::format("{:<{}}\n", text, kText - 1);
}

void write_npy(const std::filesystem::path& path, const Matrix& matrix) {
  OutputFile file(path);
  file.append(npy_header({matrix.shape(0), matrix.shape(1)}));
  file.append(bytes_of(matrix.data(), matrix.size()));
  file.commit();
}

}  // namespace sparseflow
