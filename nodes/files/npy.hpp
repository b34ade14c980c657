#pragma once

#include "pipeline/error.hpp"
#include "pipeline/files.hpp"
#include "pipeline/matrix.hpp"

namespace sparseflow {

/// Reads the vectors of a one- or two-dimensional .npy file, of any real type, order and byte
/// order, a few at a time.
class NpyVectors {
 public:
  NpyVectors(const std::filesystem::path& path, bool in_columns);

  size_t count() const { return count_; }
  size_t dimension() const { return dimension_; }
  /// Fills `out` with the vectors from `first` on.
  void read(size_t first, Matrix& out) const;
  /// The error for a value, at this index among all vectors' values, that is NaN or infinite.
  DataError not_finite(size_t index, float value) const;

 private:
  using Convert = void (*)(const char*, std::span<float>);

  void read_run(size_t index, std::span<float> out) const;

  std::filesystem::path path_;
  File file_;
  size_t count_ = 0;
  size_t dimension_ = 0;
  bool contiguous_ = true;  ///< Each vector's values lie together.
  std::uint64_t data_offset_ = 0;
  size_t value_size_ = 0;
  bool swapped_ = false;
  Convert convert_ = nullptr;  ///< Null for float32.
};

/// The header of a float32 array in C order. Its length does not depend on the shape, so it can be
/// rewritten when the number of rows is known.
std::string npy_header(const std::vector<size_t>& shape);

void write_npy(const std::filesystem::path& path, const Matrix& matrix);

}  // namespace sparseflow
