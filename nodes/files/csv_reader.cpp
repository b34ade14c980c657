#include "nodes/files/csv_reader.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "nodes/files/csv_layout.hpp"

namespace sparseflow {
namespace {

using csv::Text;

constexpr size_t kPiece = size_t{1} << 16;

class Table {
 public:
  Table(const std::string& path, const CsvOptions& options) : lines_(path), options_(options) {}

  std::unique_ptr<Array> parse() {
    auto copy = std::make_unique<ScratchBytes>();
    std::vector<float> values;
    size_t rows = 0;
    const csv::Layout layout = csv::find_layout(lines_, options_.header_lines);
    separator_ = layout.separator;
    skipped_columns_ = layout.named_columns;
    Text line = layout.first_row;
    const size_t first_line = lines_.number();
    const size_t width = layout.width;
    do {
      if (csv::is_blank(line)) continue;
      const bool plain = parse_plain(line, width, values);
      if (!plain) csv::split(line, separator_, fields_);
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
    auto array = std::make_unique<BinaryArray>(std::move(copy), rows, width - skipped_columns_);
    array->header_hash = layout.header_hash;
    return array;
  }

 private:
  /// The usual row, with nothing but numbers and separators, needs only one look at each byte.
  bool parse_plain(Text line, size_t width, std::vector<float>& values) {
    if ((first_point_.empty() && line.find('.') != Text::npos) || line.starts_with('"'))
      return false;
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
    return csv::place(lines_.number(), column, fields_[column]);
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
    if (!value || !std::isfinite(*value))
      throw DataError("{}, which is not a {}", place(column), value ? "finite float32" : "number");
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
  CsvOptions resolved = options;
  if (!options.header_lines && !options.header_hash.empty()) {
    Lines top(path);
    resolved.header_lines = csv::find_header(top, options.header_hash);
  }
  return Table(path, resolved).parse();
}

}  // namespace sparseflow
