#pragma once

#include "nodes/files/csv_reader.hpp"
#include "nodes/files/slices.hpp"
#include "pipeline/error.hpp"
#include "pipeline/matrix.hpp"

namespace sparseflow {

/// Reads the vectors of a matrix in a .npy, .npz, MAT, CSV, .fvecs or similar file, a few at a
/// time. Its errors name the file.
class VectorFile {
 public:
  static constexpr const char* kKinds =
      "a .npy, .npz, .mat, .csv, .tsv, .txt, .fvecs, .bvecs, .ivecs, .fbin or .u8bin file";

  struct Options {
    bool in_columns = false;
    std::string variable{};
    CsvOptions csv{};
  };

  VectorFile(const std::string& path, const Options& options);

  size_t count() const { return slices_.count(); }
  size_t dimension() const { return slices_.length(); }
  /// Of the last line that `header_lines` skipped in a CSV file, if any.
  const std::string& header_hash() const { return header_hash_; }
  /// Fills `out` with the vectors from `first` on.
  void read(size_t first, View out);
  /// All of them, which must be finite.
  Matrix read_all();
  /// The error for a value, at this index among all vectors' values, that is NaN or infinite.
  DataError not_finite(size_t index, float value) const;

 private:
  std::string path_;
  std::string header_hash_;
  Slices slices_;
};

}  // namespace sparseflow
