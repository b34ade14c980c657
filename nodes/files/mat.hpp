#pragma once

#include <array>
#include <filesystem>
#include <string_view>

#include "pipeline/matrix.hpp"

namespace sparseflow::mat {

// The constants of version 5.
constexpr size_t kHeaderBytes = 128;
constexpr std::string_view kVersion5{"\0\1IM", 4};  ///< Ends a little-endian header.
constexpr std::uint32_t kMatrix = 14;
constexpr std::uint32_t kCompressed = 15;
/// By their numbers in a matrix's flags, and in a field's tag.
inline constexpr std::array kClasses{"",       "cell",   "struct", "",      "char",  "sparse",
                                     "double", "single", "int8",   "uint8", "int16", "uint16",
                                     "int32",  "uint32", "int64",  "uint64"};
inline constexpr std::array kNumberTypes{"",   "i1", "u1", "i2", "u2", "i4", "u4",
                                         "f4", "",   "f8", "",   "",   "i8", "u8"};

/// Whether a file with this header is of version 7.3.
inline bool is_hdf5(std::string_view header) {
  return header.starts_with("MATLAB 7.3") || header.starts_with("\x89HDF") ||
         header.ends_with(std::string_view("\0\2IM", 4));
}

/// MATLAB reads no larger variable in this version.
constexpr size_t kMostValues = (size_t{1} << 29) - 64;

/// Writes a file of version 5 with one variable of class single, of up to `kMostValues`.
void write(const std::filesystem::path& path, const std::string& name, const Matrix& matrix);

}  // namespace sparseflow::mat
