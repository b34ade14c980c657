#include "nodes/files/number_type.hpp"

#include <opencv2/core/cvdef.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

namespace sparseflow {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class T>
void convert(const char* __restrict bytes, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) {
    T value;
    std::memcpy(static_cast<void*>(&value), bytes + i * sizeof(T), sizeof(T));
    out[i] = static_cast<float>(value);
  }
}

template <class T>
constexpr NumberType type_of() {
  double white = 1;
  if constexpr (std::is_unsigned_v<T>) white = static_cast<double>(std::numeric_limits<T>::max());
  return {sizeof(T), white, std::is_same_v<T, float> ? nullptr : convert<T>};
}

struct Known {
  std::array<std::string_view, 3> names;
  NumberType type;
};

constexpr std::array<Known, 13> kKnown{
    {{{"f2", "float16"}, type_of<cv::float16_t>()},
     {{"f4", "float32", "single"}, type_of<float>()},
     {{"f8", "float64", "double"}, type_of<double>()},
     {{"f16", "longdouble"}, type_of<long double>()},
     {{"i1", "int8"}, type_of<std::int8_t>()},
     {{"i2", "int16"}, type_of<std::int16_t>()},
     {{"i4", "int32"}, type_of<std::int32_t>()},
     {{"i8", "int64"}, type_of<std::int64_t>()},
     {{"u1", "uint8"}, type_of<std::uint8_t>()},
     {{"u2", "uint16"}, type_of<std::uint16_t>()},
     {{"u4", "uint32"}, type_of<std::uint32_t>()},
     {{"u8", "uint64"}, type_of<std::uint64_t>()},
     {{"b1", "bool", "logical"}, {1, 1, convert<std::uint8_t>}}}};

template <class Word, class Swap>
void swap_words(char* bytes, size_t count, Swap swap) {
  for (size_t i = 0; i < count; ++i) {
    Word word = 0;
    std::memcpy(&word, bytes + i * sizeof word, sizeof word);
    word = swap(word);
    std::memcpy(bytes + i * sizeof word, &word, sizeof word);
  }
}

void reverse_bytes(char* bytes, size_t count, size_t size) {
  if (size == 2)
    return swap_words<std::uint16_t>(bytes, count, [](auto w) { return __builtin_bswap16(w); });
  if (size == 4)
    return swap_words<std::uint32_t>(bytes, count, [](auto w) { return __builtin_bswap32(w); });
  if (size == 8)
    return swap_words<std::uint64_t>(bytes, count, [](auto w) { return __builtin_bswap64(w); });
  for (size_t i = 0; size > 1 && i < count; ++i)
    std::reverse(bytes + i * size, bytes + (i + 1) * size);
}

}  // namespace

std::optional<NumberType> NumberType::named(std::string_view name) {
  const bool big_endian = name.starts_with('>');
  if (name.find_first_of("<>|=") == 0) name.remove_prefix(1);
  for (const Known& known : kKnown) {
    if (name.empty() || std::ranges::count(known.names, name) == 0) continue;
    NumberType type = known.type;
    type.big_endian = big_endian;
    return type;
  }
  return std::nullopt;
}

void NumberType::decode(char* bytes, std::span<float> out) const {
  if (big_endian) reverse_bytes(bytes, out.size(), size);
  if (convert != nullptr) convert(bytes, out);
}

}  // namespace sparseflow
