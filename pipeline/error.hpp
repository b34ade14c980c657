#pragma once

#include <fmt/format.h>

#include <functional>
#include <optional>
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

/// Collects errors that do not depend on each other, to be reported together.
class Faults {
 public:
  /// Runs `body` as `with_context` does, or plainly without a context. False if it threw.
  bool attempt(std::string_view context, const std::function<void()>& body);
  bool empty() const { return messages_.empty(); }
  /// Throws them as one error of a line each, which is a ConfigError if any of them was.
  void raise() const;

 private:
  std::vector<std::string> messages_;
  bool in_config_ = false;
};

/// The known word that is nearest, if any is near enough to have been meant.
std::optional<std::string> near_word(std::string_view word, const std::vector<std::string>& known);

/// `node "name"`, as messages write it.
std::string node_context(std::string_view name);

/// The end of a message about an unknown word: the nearest known one, or else all of them.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

/// The system's text for the current `errno`.
std::string system_reason();

}  // namespace sparseflow
