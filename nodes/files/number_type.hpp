#pragma once

#include <optional>
#include <span>
#include <string>

namespace sparseflow {

/// How a file stores a real number.
struct NumberType {
  std::size_t size;
  double white;  ///< An unsigned integer's largest value, else 1.
  /// Null for float32, which needs no conversion.
  void (*convert)(const char* bytes, std::span<float> out);
  bool big_endian = false;

  /// Takes NumPy's names and codes, such as "uint16", "<f4" and ">u2", and MATLAB's names.
  static std::optional<NumberType> named(std::string_view name);

  /// `bytes` may be changed. For float32 they must be those of `out`.
  void decode(char* bytes, std::span<float> out) const;
};

}  // namespace sparseflow
