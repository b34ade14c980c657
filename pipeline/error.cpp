#include "pipeline/error.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <numeric>
#include <system_error>

namespace sparseflow {
namespace {

/// Levenshtein distance, ignoring letter case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[j]));
      const std::size_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (same ? 0 : 1)});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

}  // namespace

std::string node_context(std::string_view name) { return fmt::format("node \"{}\"", name); }

bool Faults::attempt(std::string_view context, const std::function<void()>& body) {
  try {
    context.empty() ? body() : with_context(context, body);
    return true;
  } catch (const std::exception& error) {
    in_config_ = in_config_ || dynamic_cast<const ConfigError*>(&error) != nullptr;
    messages_.emplace_back(error.what());
    return false;
  }
}

void Faults::raise() const {
  if (in_config_) throw ConfigError("{}", fmt::join(messages_, "\n"));
  if (!empty()) throw DataError("{}", fmt::join(messages_, "\n"));
}

std::optional<std::string> near_word(std::string_view word, const std::vector<std::string>& known) {
  const std::size_t most = (word.size() + 2) / 3;
  const auto distance = [&](const std::string& other) {
    return other.size() + most < word.size() ? word.size() : edit_distance(word, other);
  };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  if (nearest == known.end() || distance(*nearest) > most) return std::nullopt;
  return *nearest;
}

std::string suggestion(std::string_view word, const std::vector<std::string>& known) {
  if (const auto near = near_word(word, known)) return fmt::format("; did you mean \"{}\"?", *near);
  return known.empty() ? "" : fmt::format("; the choices are {}", fmt::join(known, ", "));
}

std::string system_reason() { return std::generic_category().message(errno); }

}  // namespace sparseflow
