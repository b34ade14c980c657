#include "nodes/files/csv_reader.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "pipeline/error.hpp"
#include "pipeline/items.hpp"

namespace sparseflow {
namespace {

using Text = std::string_view;

constexpr size_t kPiece = size_t{1} << 20;
constexpr size_t kMaxLine = 64 * kMaxDimension;
constexpr size_t kMaxHeaderLines = 100;

/// A file's lines, ended by LF, CRLF or CR.
class Lines {
 public:
  explicit Lines(const std::string& path) : bytes_(path) {
    const std::string start = bytes_.start(3);
    if (start == "\xEF\xBB\xBF") offset_ = 3;
    if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
      throw DataError("it is UTF-16 text; save it as UTF-8");
    }
  }

  size_t number() const { return number_; }

  bool next(Text& line) {
    size_t end = 0;
    while ((end = line_end()) + 1 >= rest_.size() && offset_ < bytes_.size()) {
      if (rest_.size() > kMaxLine)
        throw DataError("line {} is over {} MiB long", number_ + 1, kMaxLine >> 20);
      buffer_.erase(0, buffer_.size() - rest_.size());
      const size_t more =
          std::min<std::uint64_t>(std::max(kPiece, buffer_.size()), bytes_.size() - offset_);
      buffer_.resize(buffer_.size() + more);
      bytes_.read_at(std::exchange(offset_, offset_ + more), std::span(buffer_).last(more));
      rest_ = buffer_;
      feed_ = rest_.find('\n');
    }
    if (rest_.empty()) return false;
    line = rest_.substr(0, end);
    const size_t used =
        std::min(rest_.size(), end + (rest_.substr(end).starts_with("\r\n") ? 2 : 1));
    rest_.remove_prefix(used);
    if (feed_ != Text::npos) feed_ = feed_ >= used ? feed_ - used : rest_.find('\n');
    ++number_;
    return true;
  }

 private:
  size_t line_end() const {
    const Text line = rest_.substr(0, feed_);
    return std::min(line.size(), line.find('\r'));
  }

  FileBytes bytes_;
  std::uint64_t offset_ = 0;
  std::string buffer_;
  Text rest_;
  size_t feed_ = Text::npos;  ///< The first LF in `rest_`.
  size_t number_ = 0;
};

Text trimmed(Text text) {
  const auto padding = [](char c) { return c == ' ' || c == '"' || c == '\t'; };
  while (!text.empty() && padding(text.front())) text.remove_prefix(1);
  while (!text.empty() && padding(text.back())) text.remove_suffix(1);
  return text;
}

bool is_blank(Text line) {
  const size_t first = line.find_first_not_of(" \t,;|\"\x1A");
  return first == Text::npos ||
         (first == line.find_first_not_of(" \t") && (line[first] == '#' || line[first] == '%'));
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

/// Empty fields at the end are left out.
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

class Table {
 public:
  Table(const std::string& path, const CsvOptions& options) : lines_(path), options_(options) {}

  std::unique_ptr<Array> parse() {
    auto copy = std::make_unique<ScratchBytes>();
    std::vector<float> values;
    size_t rows = 0;
    Text line = first_row();
    const size_t first_line = lines_.number();
    const size_t width = fields_.size();
    do {
      if (is_blank(line)) continue;
      const bool plain = parse_plain(line, width, values);
      if (!plain) split(line, separator_, fields_);
      if (!plain && fields_.size() != width) {
        throw DataError("line {} has {} values, but line {} has {}", lines_.number(),
                        fields_.size(), first_line, width);
      }
      for (size_t i = skipped_columns_; !plain && i < width; ++i) values.push_back(value_of(i));
      ++rows;
      if (values.size() < kPiece) continue;
      copy->append(bytes_of(values.data(), values.size()));
      values.clear();
    } while (lines_.next(line));
    copy->append(bytes_of(values.data(), values.size()));
    check_commas();
    return std::make_unique<BinaryArray>(std::move(copy), rows, width - skipped_columns_);
  }

 private:
  /// Passes over the title and the header, and leaves the first row's fields in `fields_`.
  Text first_row() {
    std::string above;
    // Lines with mostly numbers, by their width: a table as wide has such a line as a faulty row.
    std::map<size_t, std::string> faults;
    Text line;
    for (size_t passed = 0; passed <= kMaxHeaderLines && lines_.next(line);) {
      if (is_blank(line)) continue;
      if (lines_.number() > options_.header_lines.value_or(0)) {
        split(line, separator_ = separator_of(line), fields_);
        skipped_columns_ = !above.empty() && fields_.size() > 1 && starts_empty(above) ? 1 : 0;
        if (options_.header_lines) return line;
        const auto values = std::span(fields_).subspan(std::min(skipped_columns_, fields_.size()));
        const auto is_text = [&](Text field) { return !number(field); };
        const auto texts = static_cast<size_t>(std::ranges::count_if(values, is_text));
        const bool numbered = counts_columns();
        if (texts == 0 && numbered) {
          throw DataError(
              "line {} could be a vector or a header that numbers the columns; set "
              "\"header_lines\" to {} or {}",
              lines_.number(), lines_.number() - 1, lines_.number());
        }
        if (texts == 0 && faults.contains(fields_.size()))
          throw DataError("{}", faults[fields_.size()]);
        if (texts == 0) return line;
        if (2 * texts <= values.size() && !numbered) {
          const size_t column =
              std::ranges::find_if(values, is_text) - values.begin() + skipped_columns_;
          faults.try_emplace(fields_.size(),
                             fault(column) + "; if it is a header, set \"header_lines\"");
        }
        ++passed;
      }
      above = line;
    }
    if (!faults.empty()) throw DataError("{}", faults.rbegin()->second);
    if (above.empty()) throw DataError("it has no rows");
    throw DataError("it has no rows of numbers up to line {}, which starts \"{:.40}\"",
                    lines_.number(), above);
  }

  /// The usual row, with nothing but numbers and separators, needs only one look at each byte.
  bool parse_plain(Text line, size_t width, std::vector<float>& values) {
    if (first_point_.empty() && line.find('.') != Text::npos) return false;
    const size_t before = values.size();
    values.resize(before + width - skipped_columns_);
    const char* at = line.data() + (skipped_columns_ > 0 ? line.find(separator_) + 1 : 0);
    for (size_t i = before; i < values.size(); ++i) {
      const auto parsed = std::from_chars(at, line.end(), values[i]);
      const bool ends = i + 1 == values.size()
                            ? parsed.ptr == line.end()
                            : parsed.ptr != line.end() && *parsed.ptr == separator_;
      if (parsed.ec != std::errc() || !ends || !std::isfinite(values[i])) {
        values.resize(before);
        return false;
      }
      at = parsed.ptr + 1;
    }
    return true;
  }

  std::string place(size_t column) const {
    return fmt::format("line {}, column {} is \"{:.40}\"", lines_.number(), column + 1,
                       fields_[column]);
  }

  std::string fault(size_t column) {
    return place(column) + (number(fields_[column]) ? ", which is not a finite float32"
                                                    : ", which is not a number");
  }

  bool starts_empty(Text header) const {
    return separator_ != ' ' && trimmed(header.substr(0, header.find(separator_))).empty();
  }

  /// Whether the fields are 0, 1, 2 and so on, after an empty one or not, as pandas heads a table.
  bool counts_columns() const {
    const size_t first = !fields_.empty() && fields_[0].empty() ? 1 : 0;
    for (size_t i = first; i < fields_.size(); ++i) {
      if (fields_[i] != std::to_string(i - first)) return false;
    }
    return fields_.size() > 1 && skipped_columns_ == 0;
  }

  std::optional<float> number(Text field) {
    if (field.starts_with('+')) field.remove_prefix(1);
    double value = 0;
    auto parsed = std::from_chars(field.begin(), field.end(), value);
    if (parsed.ptr != field.end() && *parsed.ptr == ',' && options_.decimal != "point") {
      field = with_point_ = field;
      with_point_[with_point_.find(',')] = '.';
      parsed = std::from_chars(field.begin(), field.end(), value);
    }
    if (field.empty() || parsed.ptr != field.end()) return std::nullopt;
    return parsed.ec == std::errc() ? static_cast<float>(value)
                                    : std::strtof(std::string(field).c_str(), nullptr);
  }

  float value_of(size_t column) {
    const Text field = fields_[column];
    const auto value = number(field);
    if (!value || !std::isfinite(*value)) throw DataError("{}", fault(column));
    if (!first_point_.empty() && with_point_.empty()) return *value;
    if (const size_t comma = field.find(','); comma != Text::npos) {
      if (first_comma_.empty()) first_comma_ = place(column);
      const size_t lead = field.find_first_not_of("+-");
      only_thousands_ &=
          field.size() - comma == 4 && comma - lead <= 3 && comma > lead && field[lead] != '0';
    } else if (first_point_.empty() && field.find('.') != Text::npos) {
      first_point_ = place(column);
    }
    return *value;
  }

  void check_commas() const {
    if (!first_point_.empty() && (!first_comma_.empty() || options_.decimal == "comma")) {
      throw DataError("{}, but {}; save it with one decimal mark and no thousands separators",
                      first_point_, first_comma_.empty() ? "\"decimal\" is comma" : first_comma_);
    }
    if (!first_comma_.empty() && only_thousands_ && options_.decimal.empty()) {
      throw DataError(
          "{}, whose comma could mark decimals or thousands; set \"decimal\" to comma, or "
          "save it without thousands separators",
          first_comma_);
    }
  }

  Lines lines_;
  const CsvOptions& options_;
  char separator_ = ',';
  size_t skipped_columns_ = 0;
  std::vector<Text> fields_;
  std::string with_point_;
  std::string first_comma_;
  std::string first_point_;
  bool only_thousands_ = true;
};

}  // namespace

std::unique_ptr<Array> open_csv(const std::string& path, const CsvOptions& options) {
  return Table(path, options).parse();
}

}  // namespace sparseflow
