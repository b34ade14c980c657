// MAT files up to version 7, whose full real arrays are a short header and then plain numbers.
// matio is not used: it takes the memory that a damaged header asks for, notices neither a wrong
// checksum nor a cut, and decodes a compressed variable from its start for every part.

#include <zlib.h>

#include <algorithm>
#include <array>

#include "nodes/files/array.hpp"
#include "nodes/files/mat.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

/// A variable's sizes and name lie within this many bytes of its start.
constexpr size_t kMostHeader = 8192;

DataError damaged() { return DataError("the MAT file is damaged or cut short"); }

struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct Stored {
  Variable variable;
  std::string number_type;  ///< Of the values in the file, which may be narrower than their class.
  Range values;             ///< In the file, or in what `packed` unpacks to.
  std::optional<Range> packed;
};

/// The first bytes of a variable.
struct Header {
  std::string bytes;
  bool big_endian;

  std::string part(Range range) const {
    if (range.end > bytes.size()) throw damaged();
    return bytes.substr(range.begin, range.end - range.begin);
  }
  std::uint32_t word(std::uint64_t at) const {
    std::uint32_t value = 0;
    part({at, at + sizeof value}).copy(reinterpret_cast<char*>(&value), sizeof value);
    return big_endian ? __builtin_bswap32(value) : value;
  }
  std::string text(Range range) const {
    const std::string padded = part(range);
    return padded.substr(0, padded.find('\0'));
  }
};

Header header_at(Bytes& file, std::uint64_t at, bool big_endian) {
  Header header{std::string(std::min<std::uint64_t>(kMostHeader, file.size() - at), '\0'),
                big_endian};
  file.read_at(at, header.bytes);
  return header;
}

template <size_t kCount>
std::string entry(const std::array<const char*, kCount>& names, size_t number) {
  return number < kCount ? names[number] : "";
}

/// Hands on the unpacked bytes in pieces of this size, until `take` returns false.
void unpack(Bytes& file, Range packed, size_t piece,
            const std::function<bool(std::string_view)>& take) {
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> release(&stream, inflateEnd);
  std::string in;
  std::string out(piece, '\0');
  for (int status = Z_OK; status != Z_STREAM_END;) {
    if (stream.avail_in == 0) {
      in.resize(std::min<std::uint64_t>(piece, packed.end - packed.begin));
      file.read_at(std::exchange(packed.begin, packed.begin + in.size()), in);
      stream.next_in = reinterpret_cast<Bytef*>(in.data());
      stream.avail_in = in.size();
    }
    stream.next_out = reinterpret_cast<Bytef*>(out.data());
    stream.avail_out = out.size();
    status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) throw damaged();
    if (!take(std::string_view(out).substr(0, out.size() - stream.avail_out))) return;
  }
}

/// A matrix of version 5 is a tag, then tagged fields: flags, sizes, name and values.
Stored matrix_of(const Header& header) {
  std::uint64_t at = 8;
  std::uint32_t type = 0;
  const auto next_field = [&] {
    type = header.word(at);
    const std::uint32_t small_size = type >> 16;
    type &= 0xFFFF;
    const Range field = small_size > 0 ? Range{at + 4, at + 4 + small_size}
                                       : Range{at + 8, at + 8 + header.word(at + 4)};
    at = (field.end + 7) / 8 * 8;
    if (field.end > std::uint64_t{8} + header.word(4)) throw damaged();
    return field;
  };
  if (header.word(0) != mat::kMatrix) throw damaged();
  const std::uint32_t flags = header.word(next_field().begin);
  Stored stored;
  Variable& variable = stored.variable;
  constexpr std::uint32_t kOpaque = 17;  // An object without sizes.
  if ((flags & 0xFF) != kOpaque) {
    const Range sizes = next_field();
    for (auto size = sizes.begin; size < sizes.end; size += 4)
      variable.shape.push_back(header.word(size));
  }
  variable.name = header.text(next_field());
  variable.type = entry(mat::kClasses, flags & 0xFF);
  if (variable.type.empty()) variable.type = "object";
  if ((flags & 0x200) != 0 && variable.type == "uint8") variable.type = "logical";
  if ((flags & 0x800) != 0) variable.type = "complex " + variable.type;
  // The one without a name is MATLAB's own store for objects.
  variable.real = NumberType::named(variable.type) && !variable.name.empty();
  if (!variable.real) return stored;
  stored.values = next_field();
  stored.number_type = entry(mat::kNumberTypes, type);
  return stored;
}

std::vector<Stored> list_version5(Bytes& file, bool big_endian) {
  std::vector<Stored> all;
  for (std::uint64_t at = mat::kHeaderBytes; at < file.size();) {
    Header header = header_at(file, at, big_endian);
    const Range element{at + 8, at + 8 + header.word(4)};
    if (element.end > file.size()) throw damaged();
    if (header.word(0) == mat::kCompressed) {
      header.bytes.clear();
      unpack(file, element, kMostHeader, [&](std::string_view piece) {
        return header.bytes.append(piece).size() < kMostHeader;
      });
      all.emplace_back(matrix_of(header)).packed = element;
    } else {
      Range& values = all.emplace_back(matrix_of(header)).values;
      values = {at + values.begin, at + values.end};
    }
    at = element.end;
  }
  return all;
}

/// A matrix of version 4 is five words, its name and its values. The first word's decimal digits
/// are its byte order, 0, its number type and its kind.
std::vector<Stored> list_version4(Bytes& file, bool big_endian) {
  constexpr std::array kTypes{"f8", "f4", "i4", "i2", "u2", "u1"};
  constexpr std::array kKinds{"double", "char", "sparse"};
  constexpr size_t kWords = 20;
  std::vector<Stored> all;
  for (std::uint64_t at = 0; at < file.size(); at = all.back().values.end) {
    const Header header = header_at(file, at, big_endian);
    const std::uint32_t code = header.word(0) - (big_endian ? 1000 : 0);
    Stored& stored = all.emplace_back();
    stored.number_type = entry(kTypes, code / 10);
    const auto type = NumberType::named(stored.number_type);
    if (!type || code % 10 >= kKinds.size())
      throw DataError("it is not a binary MAT file, or it is damaged or cut short");
    const bool complex = header.word(12) != 0;
    const Range name{kWords, kWords + header.word(16)};
    stored.variable = {header.text(name),
                       {header.word(4), header.word(8)},
                       (complex ? "complex " : "") + entry(kKinds, code % 10),
                       !complex && code % 10 == 0};
    const double size = values_in(stored.variable.shape) * type->size * (complex ? 2 : 1);
    if (at + name.end + size > file.size()) throw damaged();
    stored.values = {at + name.end, at + name.end + static_cast<std::uint64_t>(size)};
  }
  return all;
}

std::unique_ptr<Array> open_stored(std::unique_ptr<Bytes> bytes, const Stored& stored,
                                   bool big_endian) {
  const auto type = NumberType::named((big_endian ? ">" : "<") + stored.number_type);
  const std::uint64_t size = stored.values.end - stored.values.begin;
  if (!type || values_in(stored.variable.shape) * type->size != size) throw damaged();
  if (stored.packed) {
    auto copy = std::make_unique<ScratchBytes>();
    unpack(*bytes, *stored.packed, size_t{1} << 18, [&](std::string_view piece) {
      copy->append(piece);
      if (copy->size() > stored.values.end + kMostHeader) throw damaged();
      return true;
    });
    bytes = std::move(copy);
  }
  auto array = std::make_unique<BinaryArray>(std::move(bytes), stored.values.begin, *type,
                                             stored.variable.shape, true, BinaryArray::Prefix());
  array->matlab = true;
  array->white = NumberType::named(stored.variable.type).value_or(*type).white;
  return array;
}

}  // namespace

std::unique_ptr<Array> open_mat(const std::string& path, const std::string& variable) {
  auto file = std::make_unique<FileBytes>(path);
  const std::string header = file->start(mat::kHeaderBytes);
  using namespace std::string_view_literals;
  if (mat::is_hdf5(header)) return open_hdf5(path, variable);
  const bool version5 = header.size() == mat::kHeaderBytes &&
                        (header.ends_with(mat::kVersion5) || header.ends_with("\1\0MI"sv));
  const bool big_endian = version5
                              ? header.back() == 'I'
                              : header.starts_with("\0\0\3"sv) || header.starts_with("\0\0\4"sv);
  const std::vector<Stored> all = (version5 ? list_version5 : list_version4)(*file, big_endian);
  std::vector<Variable> variables;
  variables.reserve(all.size());
  for (const Stored& stored : all) variables.push_back(stored.variable);
  auto array = open_stored(std::move(file), all[choose_variable(variables, variable)], big_endian);
  array->contents = list_variables(variables);
  return array;
}

}  // namespace sparseflow
