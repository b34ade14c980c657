#pragma once

#include <string>

namespace sparseflow {

/// A quoted CSV field. An apostrophe goes before text that a spreadsheet would run as a formula.
inline std::string csv_text(const std::string& text) {
  std::string field = text.find_first_of("=+-@\t\r") == 0 ? "\"'" : "\"";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

}  // namespace sparseflow
