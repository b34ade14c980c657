#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sparseflow {

/// A fault that the config or the command line shows without reading any data. Exit status 2.
class ConfigError : public std::runtime_error {
 public:
  template <class... Args>
  explicit ConfigError(fmt::format_string<Args...> text, Args&&... args)
      : std::runtime_error(fmt::format(text, std::forward<Args>(args)...)) {}
};

/// Bad data, or a failed read or write. Exit status 1.
class DataError : public std::runtime_error {
 public:
  template <class... Args>
  explicit DataError(fmt::format_string<Args...> text, Args&&... args)
      : std::runtime_error(fmt::format(text, std::forward<Args>(args)...)) {}
};

/// Runs `body`, putting `context` in front of the message of anything it throws.
template <class Body>
auto with_context(std::string_view context, Body&& body) {
  try {
    return body();
  } catch (const ConfigError& error) {
    throw ConfigError("{}: {}", context, error.what());
  } catch (const std::bad_alloc&) {
    throw DataError("{}: out of memory", context);
  } catch (const std::exception& error) {
    throw DataError("{}: {}", context, error.what());
  }
}

/// `node "name"`, as messages write it.
std::string node_context(std::string_view name);

/// The end of a message about an unknown word: the nearest known one, or else all of them.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

/// The system's text for the current `errno`.
std::string system_reason();

}  // namespace sparseflow
