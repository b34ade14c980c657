#include "nodes/files/csv_layout.hpp"

#include <array>

#include "pipeline/random.hpp"

namespace sparseflow::csv {
namespace {

constexpr size_t kMaxHeaderLines = 100;

Text trimmed(Text text) {
  const auto padding = [](char c) { return c == ' ' || c == '"' || c == '\t'; };
  while (!text.empty() && padding(text.front())) text.remove_prefix(1);
  while (!text.empty() && padding(text.back())) text.remove_suffix(1);
  return text;
}

/// A comma between digits is a decimal one only if something else separates the fields.
char separator_of(Text line) {
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  for (const char separator : {';', '\t', '|'}) {
    if (line.find(separator, 1) != Text::npos && line.find(",\t") == Text::npos) return separator;
  }
  const Text inner = trimmed(line);
  const size_t space = inner.find(' ');
  const bool spaced =
      space != Text::npos && inner.find(", ") == Text::npos && inner.find(" ,") == Text::npos;
  return line.find(',') == Text::npos || spaced ? ' ' : ',';
}

bool is_number(Text field) {
  if (field.find_first_of("+-") == 0) field.remove_prefix(1);
  return field.find_first_of("0123456789.") == 0 &&
         field.find_first_not_of("0123456789.,eE+-") == Text::npos &&
         field.find_first_of("0123456789") != Text::npos &&
         (field.find_first_of("+-") == Text::npos ||
          field.find_first_of("eE") + 1 == field.find_first_of("+-"));
}

/// Whether it is a name, rather than a value, a mistyped one or the mark of a missing one.
bool is_word(Text field) {
  constexpr std::array kMissing{"na",   "n/a", "nan", "null", "none", "inf",
                                "-inf", "?",   "-",   "--",   ""};
  std::string lower(field);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (std::ranges::count(kMissing, lower) > 0 || is_number(field) ||
      (field.size() > 1 && field[0] == '#'))
    return false;
  return lower.find_first_of("0123456789") == Text::npos ||
         lower.find_first_of("abcdefghijklmnopqrstuvwxyz") != Text::npos;
}

/// A hash that is the same however the line's values are separated, quoted or written.
std::string hash_of_values(Text line) {
  std::vector<Text> fields;
  split(line, separator_of(line), fields);
  std::uint64_t hash = stable_hash("");
  for (const Text field : fields) {
    std::string text(field);
    std::ranges::replace(text, ',', '.');
    if (is_number(field)) text = fmt::format("{}", std::strtof(text.c_str(), nullptr));
    hash = stable_hash(text + "\n", hash);
  }
  return fmt::format("{:016x}", hash);
}

/// A line above the first row.
struct Above {
  size_t number;
  std::string text;

  std::vector<Text> fields(char separator) const {
    std::vector<Text> fields;
    split(text, separator, fields);
    return fields;
  }
};

/// Whether the fields are 0, 1, 2 and so on, as pandas heads a table.
bool counts(std::span<const Text> fields) {
  for (size_t i = 0; i < fields.size(); ++i) {
    if (fields[i] != std::to_string(i)) return false;
  }
  return !fields.empty();
}

bool is_header(std::span<const Text> fields) {
  return std::ranges::all_of(fields, is_word) || counts(fields);
}

/// pandas and R's write.csv leave the first column's header empty, and R's write.table leaves it
/// out.
bool names_rows(const Above& above, Text row, const Layout& layout, Text first_field) {
  const std::vector<Text> header = above.fields(layout.separator);
  if (layout.width < 2 || header.empty()) return false;
  if (header[0].empty())
    return header.size() == layout.width && is_header(std::span(header).subspan(1));
  const bool quoted_alone = row.starts_with('"') && !row.ends_with('"');
  return header.size() + 1 == layout.width && std::ranges::all_of(header, is_word) &&
         (quoted_alone || (header.size() > 1 && is_word(first_field)));
}

DataError faulty(const Above& line, char separator) {
  std::vector<Text> fields = line.fields(separator);
  const size_t column = std::ranges::find_if_not(fields, is_number) - fields.begin();
  return DataError(
      "{}, which is not a number; only if that line is a header, set \"header_lines\" to {}",
      place(line.number, column, column < fields.size() ? fields[column] : ""), line.number);
}

void check_no_row_is_lost(const std::vector<Above>& lines, const Layout& layout) {
  bool headed = false;
  for (const Above& line : lines) {
    const std::vector<Text> fields = line.fields(layout.separator);
    const size_t cells = layout.separator == ' '
                             ? fields.size()
                             : std::ranges::count(line.text, layout.separator) + 1;
    if (fields.empty() || cells < layout.width ||
        (layout.named_columns > 0 && &line == &lines.back()))
      continue;
    const auto words = static_cast<size_t>(std::ranges::count_if(fields, is_word));
    const size_t values = fields.size() - words - std::ranges::count(fields, "");
    if (words == 0 ||
        (values > 0 &&
         (headed || 2 * values >= fields.size() + (fields.size() < layout.width ? 1 : 0))))
      throw faulty(line, layout.separator);
    headed = headed || words == layout.width;
    if (layout.separator != ' ' && words > layout.width && !headed && &line == &lines.back()) {
      throw DataError("line {} names {} columns, but the rows below have {} values", line.number,
                      words, layout.width);
    }
  }
}

}  // namespace

bool is_blank(Text line) {
  const size_t first = line.find_first_not_of(" \t,;|\"\x1A");
  if (first == Text::npos) return true;
  if (first != line.find_first_not_of(" \t")) return false;
  // A spreadsheet's errors, such as #N/A and ####, are not comments.
  const char next = first + 1 < line.size() ? line[first + 1] : ' ';
  return line[first] == '%' || (line[first] == '#' && next != '#' && (next < 'A' || next > 'Z'));
}

void split(Text line, char separator, std::vector<Text>& fields) {
  fields.clear();
  for (size_t begin = 0, end = 0; begin <= line.size(); begin = end + 1) {
    const size_t quote =
        begin < line.size() && line[begin] == '"' ? line.find('"', begin + 1) : begin;
    end = std::min(line.size(), line.find(separator, quote));
    const Text field = trimmed(line.substr(begin, end - begin));
    if (separator != ' ' || !field.empty()) fields.push_back(field);
  }
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
}

std::string place(size_t line, size_t column, Text field) {
  return fmt::format("line {}, column {} is \"{:.40}\"", line, column + 1, field);
}

std::optional<size_t> find_header(Lines& lines, const std::string& hash) {
  for (Text line; lines.number() < kMaxHeaderLines && lines.next(line);) {
    if (!is_blank(line) && hash_of_values(line) == hash) return lines.number();
  }
  return std::nullopt;
}

Layout find_layout(Lines& lines, std::optional<size_t> header_lines) {
  std::vector<Above> above;
  std::vector<Text> fields;
  for (Text line; above.size() <= kMaxHeaderLines && lines.next(line);) {
    if (is_blank(line)) continue;
    if (header_lines) above.erase(above.begin(), above.end() - (above.empty() ? 0 : 1));
    Layout layout{line, separator_of(line)};
    split(line, layout.separator, fields);
    layout.width = fields.size();
    if (lines.number() > header_lines.value_or(0) && !fields.empty()) {
      layout.named_columns =
          !above.empty() && names_rows(above.back(), line, layout, fields[0]) ? 1 : 0;
      if (header_lines && !above.empty()) layout.header_hash = hash_of_values(above.back().text);
      if (header_lines) return layout;
      if (std::ranges::all_of(std::span(fields).subspan(layout.named_columns), is_number)) {
        const bool headed =
            !above.empty() && above.back().fields(layout.separator).size() == layout.width;
        if (!headed && fields.size() > 1 && counts(fields)) {
          throw DataError(
              "line {} could be a vector or a header that numbers the columns; set "
              "\"header_lines\" to {} or {}",
              lines.number(), lines.number() - 1, lines.number());
        }
        check_no_row_is_lost(above, layout);
        return layout;
      }
    }
    above.push_back({lines.number(), std::string(line)});
  }
  if (above.empty()) throw DataError("it has no rows");
  const Above& last = above.back();
  const char separator = separator_of(last.text);
  fields = last.fields(separator);
  const size_t column = std::ranges::find_if_not(fields, is_number) - fields.begin();
  throw DataError("it has no rows of numbers alone; {}",
                  place(last.number, column, column < fields.size() ? fields[column] : ""));
}

}  // namespace sparseflow::csv
