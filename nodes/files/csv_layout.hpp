#pragma once

// Where the numbers of a table are.

#include <optional>
#include <vector>

#include "nodes/files/lines.hpp"

namespace sparseflow::csv {

using Text = std::string_view;

/// A line without values, or a comment.
bool is_blank(Text line);
/// Without quotes and padding. Empty fields at the end are left out.
void split(Text line, char separator, std::vector<Text>& fields);
/// Such as `line 3, column 1 is "NA"`.
std::string place(size_t line, size_t column, Text field);

struct Layout {
  Text first_row;  ///< Valid until the next line is read.
  char separator = ',';
  size_t width = 0;
  size_t named_columns = 0;   ///< 1 if the first column names or numbers the rows.
  std::string header_hash{};  ///< Of the last line that `header_lines` skipped.
};

/// The number of the line near the top whose values have this hash, if there is one.
std::optional<size_t> find_header(Lines& lines, const std::string& hash);

/// Reads past the title and the header: `header_lines` if given, else all above the first row of
/// numbers. Throws if one of those lines could be a faulty row.
Layout find_layout(Lines& lines, std::optional<size_t> header_lines);

}  // namespace sparseflow::csv
