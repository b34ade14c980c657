#include "pipeline/params.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace sparseflow {

Param Param::flag(std::string name, std::string help) {
  return {.name = std::move(name), .type = Type::flag, .help = std::move(help)};
}

Param Param::integer(std::string name, std::int64_t least, std::int64_t most, std::string help) {
  return {.name = std::move(name),
          .type = Type::integer,
          .help = std::move(help),
          .least = least,
          .most = most};
}

Param Param::integers(std::string name, std::int64_t least, std::int64_t most, std::string help) {
  Param param = integer(std::move(name), least, most, std::move(help));
  param.type = Type::integers;
  return param;
}

Param Param::non_negative(std::string name, std::string help) {
  return {.name = std::move(name), .type = Type::non_negative, .help = std::move(help)};
}

Param Param::text(std::string name, std::string help) {
  return {.name = std::move(name), .type = Type::text, .help = std::move(help)};
}

Param Param::positive(std::string name, std::string help) {
  return {.name = std::move(name), .type = Type::positive, .help = std::move(help)};
}

Param Param::choice(std::string name, std::vector<std::string> words, std::string help) {
  Param param = path(std::move(name), std::move(help), std::move(words));
  param.type = Type::choice;
  return param;
}

Param Param::node(std::string name, std::string help) {
  return {.name = std::move(name), .type = Type::node, .help = std::move(help)};
}

Param Param::path(std::string name, std::string help, std::vector<std::string> words) {
  return {.name = std::move(name),
          .type = Type::path,
          .help = std::move(help),
          .words = std::move(words)};
}

Param Param::paths(std::string name, std::string help, std::vector<std::string> words) {
  Param param = path(std::move(name), std::move(help), std::move(words));
  param.type = Type::paths;
  return param;
}

Param Param::with_default(Value value) const {
  Param param = *this;
  param.fallback = std::move(value);
  param.required = false;
  return param;
}

Param Param::inherited() const {
  Param param = *this;
  param.from_model = true;
  return param;
}

Param Param::changeable() const {
  Param param = *this;
  param.decisive = false;
  return param;
}

Param Param::formerly(Value value) const {
  Param param = *this;
  param.former_default = std::move(value);
  return param;
}

std::string Param::rule() const {
  switch (type) {
    case Type::flag:
      return "true or false";
    case Type::integer:
    case Type::integers:
      return fmt::format("a whole number from {} {}{}", least,
                         most == kUnbounded ? "up" : fmt::format("to {}", most),
                         type == Type::integers ? ", or a list of them" : "");
    case Type::positive:
      return "a number above 0";
    case Type::non_negative:
      return "a number from 0 up";
    case Type::text:
      return "text";
    case Type::choice:
      return fmt::format("{}", fmt::join(words, " or "));
    case Type::node:
      return "a node's name";
    case Type::path:
      return words.empty() ? "a path" : fmt::format("{} or a path", fmt::join(words, ", "));
    case Type::paths:
      return "a path or a list of paths";
  }
  return "";
}

bool Params::has(const std::string& name) const {
  const auto found = values_.find(name);
  return found != values_.end() && !std::holds_alternative<std::monostate>(found->second);
}

std::vector<std::size_t> Params::integers(const std::string& name) const {
  const auto& values = std::get<std::vector<std::int64_t>>(values_.at(name));
  return {values.begin(), values.end()};
}

std::size_t Params::resolve(const std::string& name, std::size_t otherwise) {
  if (!has(name)) set(name, static_cast<std::int64_t>(otherwise));
  return integer(name);
}

}  // namespace sparseflow
