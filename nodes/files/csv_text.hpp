#pragma once

// Text in the CSV files that nodes write.

#include <string>
#include <utility>
#include <vector>

namespace sparseflow {

/// Whether a spreadsheet would run the text as a formula.
inline bool is_formula(std::string_view text) { return text.find_first_of("=+-@\t\r") == 0; }

/// A quoted field. An apostrophe goes before a formula.
inline std::string csv_text(const std::string& text) {
  std::string field = is_formula(text) ? "\"'" : "\"";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

/// The fields of whole lines, with `csv_text` undone.
inline std::vector<std::vector<std::string>> csv_rows(std::string_view text) {
  std::vector<std::vector<std::string>> rows;
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      quoted = !quoted;
      if (quoted && i > 0 && text[i - 1] == '"') fields.back() += '"';
    } else if (quoted || (text[i] != ',' && text[i] != '\n')) {
      if (!fields.back().empty() || text[i] != '\'' || !is_formula(text.substr(i + 1)))
        fields.back() += text[i];
    } else {
      if (text[i] == '\n') rows.push_back(std::exchange(fields, {}));
      fields.emplace_back();
    }
  }
  return rows;
}

}  // namespace sparseflow
