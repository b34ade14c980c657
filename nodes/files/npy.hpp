#pragma once

#include "nodes/files/bytes.hpp"
#include "pipeline/matrix.hpp"

namespace sparseflow {

struct NpyHeader {
  std::string type;
  bool fortran_order = false;
  std::vector<size_t> shape;
  std::uint64_t end = 0;  ///< Where the data start.
};

NpyHeader read_npy_header(Bytes& bytes);

/// The header of an array in C order. Its length does not depend on the shape, so it can be
/// rewritten when the number of rows is known.
std::string npy_header(const std::vector<size_t>& shape, std::string_view type = "<f4");

/// A whole .npy file.
std::string npy_bytes(const Matrix& matrix);
void write_npy(const std::filesystem::path& path, const Matrix& matrix);

}  // namespace sparseflow
