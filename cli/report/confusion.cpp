#include <algorithm>
#include <numeric>

#include "cli/report/markup.hpp"
#include "cli/report/sections.hpp"
#include "nodes/files/csv_text.hpp"
#include "pipeline/files.hpp"

namespace sparseflow::cli {
namespace {

/// With more classes, the cells are too small for names and numbers.
constexpr size_t kMostNamed = 40;
constexpr size_t kLongestName = 22;

/// Cut between characters of UTF-8.
std::string shortened(const std::string& name) {
  size_t characters = 0;
  for (size_t i = 0; i < name.size(); ++i) {
    if ((name[i] & 0xC0) != 0x80 && ++characters > kLongestName) return name.substr(0, i) + "…";
  }
  return name;
}

}  // namespace

std::string confusion_matrix(const std::filesystem::path& file) {
  if (!std::filesystem::exists(file)) return "";
  const std::vector<std::vector<std::string>> rows = csv_rows(read_file(file));
  const std::vector<std::string> names(rows.at(0).begin() + 1, rows[0].end());
  const bool named = names.size() <= kMostNamed;
  const double cell = named ? 30 : 900.0 / names.size();
  size_t longest = 0;
  for (const std::string& name : names) longest = std::max(longest, name.size());
  const double margin = named ? 16 + 7.0 * std::min(longest, kLongestName) : 1;

  std::string svg;
  for (size_t i = 0; i < names.size(); ++i) {
    const double y = margin + cell * i;
    std::vector<std::uint64_t> counts;
    for (size_t j = 1; j <= names.size(); ++j) counts.push_back(std::stoull(rows.at(i + 1).at(j)));
    const auto tested = static_cast<double>(std::reduce(counts.begin(), counts.end()));
    if (named) {
      svg += fmt::format(
          R"svg(<text class="ink" x="{0}" y="{1}" text-anchor="end">{2}</text>)svg"
          R"svg(<text class="ink" transform="translate({1} {0}) rotate(-90)">{2}</text>)svg",
          margin - 6, y + cell / 2 + 4, escaped(shortened(names[i])));
    }
    for (size_t j = 0; j < names.size(); ++j) {
      if (counts[j] == 0) continue;
      const double x = margin + cell * j;
      const double share = counts[j] / tested;
      svg += fmt::format(
          R"(<g><title>{} taken for {}: {} of {}</title><rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" opacity="{:.2f}"/>)",
          escaped(names[i]), escaped(names[j]), counts[j], tested, i == j ? "first" : "second", x,
          y, cell, cell, 0.08 + 0.92 * share);
      if (named) {
        svg += fmt::format(R"(<text class="{}" x="{}" y="{}" text-anchor="middle">{:.0f}</text>)",
                           share > 0.6 ? "on-dark" : "ink", x + cell / 2, y + cell / 2 + 4,
                           100 * share);
      }
      svg += "</g>";
    }
  }
  const double side = cell * names.size();
  return figure(
      fmt::format(
          R"(<div class="scroll"><svg width="{0}" height="{0}" style="margin: 0" role="img" aria-label="The confusion matrix">)"
          R"(<rect class="grid" x="{1}" y="{1}" width="{2}" height="{2}"/>{3}</svg></div>)",
          margin + side + 1, margin, side, svg),
      "The confusion matrix, in percent of each row: true classes down, predicted ones across.");
}

}  // namespace sparseflow::cli
