#include "nodes/files/npy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "nodes/files/array.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeader = size_t{1} << 16;

/// What stands between `open` and `close` after `key` in the header's Python dictionary.
std::string field(const std::string& text, const std::string& key, char open, const char* close) {
  const size_t at = text.find("'" + key + "'");
  const size_t begin = at == std::string::npos ? at : text.find(open, at + key.size() + 2);
  const size_t end = begin == std::string::npos ? begin : text.find_first_of(close, begin + 1);
  if (end == std::string::npos) throw DataError("its header has no {}", key);
  return text.substr(begin + 1, end - begin - 1);
}

}  // namespace

NpyHeader read_npy_header(Bytes& bytes) {
  const std::string start = bytes.start(12);
  if (start.size() < 12 || !start.starts_with(kMagic)) throw DataError("it is not a .npy file");
  const size_t length_bytes = start[6] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  NpyHeader header;
  header.end = 8 + length_bytes + length;
  if (length > kMaxHeader || header.end > bytes.size()) throw DataError("its header is damaged");
  std::string text = start.substr(8 + length_bytes);
  text.resize(std::max<size_t>(length, text.size()));
  const size_t known = start.size() - 8 - length_bytes;
  bytes.read_at(start.size(), std::span(text).subspan(known));

  const bool records = field(text, "descr", ':', "'").find('[') != std::string::npos;
  header.type = records ? "records" : field(text, "descr", '\'', "'");
  header.fortran_order = field(text, "fortran_order", ':', ",}").find("True") != std::string::npos;
  std::string shape = field(text, "shape", '(', ")");
  std::ranges::replace_if(
      shape, [](char c) { return c == ',' || c == 'L'; }, ' ');
  std::istringstream sizes(shape);
  for (size_t size = 0; sizes >> size;) header.shape.push_back(size);
  if (!sizes.eof()) throw DataError("its header is damaged");
  return header;
}

std::unique_ptr<Array> open_npy(std::unique_ptr<Bytes> bytes) {
  NpyHeader header = read_npy_header(*bytes);
  const auto type = NumberType::named(header.type);
  if (!type) {
    throw DataError("its type is '{}'{}, but it must hold plain real numbers", header.type,
                    header.type.find('c') == 1 ? " (complex)" : "");
  }
  auto array = std::make_unique<BinaryArray>(std::move(bytes), header.end, *type, header.shape,
                                             header.fortran_order, BinaryArray::Prefix());
  array->contents = fmt::format("it holds one array ({} {})", array->shape_text(), header.type);
  return array;
}

std::string npy_header(const std::vector<size_t>& shape, std::string_view type) {
  constexpr size_t kText = 118;  // The data then start at byte 128.
  const std::string text =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", type,
                  fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  return std::string(kMagic) + std::string{1, 0, kText, 0} +
         fmt::format("{:<{}}\n", text, kText - 1);
}

std::string npy_bytes(const Matrix& matrix) {
  return npy_header({matrix.shape(0), matrix.shape(1)})
      .append(bytes_of(matrix.data(), matrix.size()));
}

void write_npy(const std::filesystem::path& path, const Matrix& matrix) {
  write_file(path, npy_bytes(matrix));
}

}  // namespace sparseflow
