#pragma once

#include "nodes/files/array.hpp"

namespace sparseflow {

struct CsvOptions {
  std::optional<size_t> header_lines;  ///< Unset: the lines above the first row of numbers.
  /// Without `header_lines`: the header ends with the line of this hash, if the file has one.
  std::string header_hash;
  std::string decimal;  ///< "point", "comma", or empty to tell from the file.
};

/// Parses a table of numbers once, into a scratch file.
std::unique_ptr<Array> open_csv(const std::string& path, const CsvOptions& options);

}  // namespace sparseflow
