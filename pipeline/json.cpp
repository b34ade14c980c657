#include "pipeline/json.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>

#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

constexpr int kMaxDepth = 32;

bool is_text(const Json& json) { return json.is_string() && !json.get<std::string>().empty(); }

std::string absolute_path(const Json& json, const std::filesystem::path& base) {
  return std::filesystem::weakly_canonical(
      std::filesystem::absolute(base / json.get<std::string>()));
}

/// Nothing if the value breaks the parameter's rule.
Value convert(const Param& param, const Json& json, const std::filesystem::path& base) {
  const double number = json.is_number() ? json.get<double>() : NAN;
  const bool is_word =
      is_text(json) && std::ranges::count(param.words, json.get<std::string>()) > 0;
  if (is_word && param.type == Param::Type::paths) return std::vector{json.get<std::string>()};
  if (is_word) return json.get<std::string>();
  const Json list = json.is_array() ? json : Json::array({json});
  const auto is_whole = [&](const Json& item) {
    const double value = item.is_number() ? item.get<double>() : NAN;
    return value == std::floor(value) && value >= param.least && value <= param.most;
  };
  switch (param.type) {
    case Param::Type::flag:
      if (json.is_boolean()) return json.get<bool>();
      break;
    case Param::Type::integer:
      if (is_whole(json)) return json.get<std::int64_t>();
      break;
    case Param::Type::integers:
      if (list.empty() || !std::all_of(list.begin(), list.end(), is_whole)) break;
      return list.get<std::vector<std::int64_t>>();
    case Param::Type::non_negative:
      if (number >= 0 && number <= FLT_MAX) return number;
      break;
    case Param::Type::positive:
      if (number >= FLT_MIN && number <= FLT_MAX) return number;
      break;
    case Param::Type::choice:
      break;
    case Param::Type::text:
    case Param::Type::node:
      if (is_text(json)) return json.get<std::string>();
      break;
    case Param::Type::path:
      if (is_text(json)) return absolute_path(json, base);
      break;
    case Param::Type::paths: {
      if (list.empty() || !std::all_of(list.begin(), list.end(), is_text)) break;
      std::vector<std::string> paths;
      for (const Json& path : list) paths.push_back(absolute_path(path, base));
      return paths;
    }
  }
  return {};
}

}  // namespace

Json parse_json(std::string_view text) {
  std::vector<std::set<std::string>> open_objects;
  const auto watch = [&](int depth, Json::parse_event_t event, Json& parsed) {
    if (depth > kMaxDepth) throw ConfigError("it nests deeper than {} levels", kMaxDepth);
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key &&
        !open_objects.back().insert(parsed.get<std::string>()).second) {
      throw ConfigError("the key {} appears twice in one object", json_text(parsed));
    }
    return true;
  };
  try {
    return Json::parse(text, watch, true, true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw ConfigError("{}", message.substr(message.find("] ") + 2));
  }
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + (indent < 0 ? "" : "\n");
}

Json json_of(const Value& value) {
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return Json();
        } else if constexpr (std::is_same_v<T, std::vector<std::string>> ||
                             std::is_same_v<T, std::vector<std::int64_t>>) {
          return held.size() == 1 ? Json(held.front()) : Json(held);
        } else {
          return Json(held);
        }
      },
      value);
}

Json json_of(const Params& params) {
  Json json = Json::object();
  for (const auto& [name, value] : params.values()) {
    if (params.has(name)) json[name] = json_of(value);
  }
  return json;
}

Value read_value(const Param& param, const Json& json, const std::filesystem::path& base) {
  Value value = convert(param, json, base);
  if (std::holds_alternative<std::monostate>(value)) {
    throw ConfigError("\"{}\" is {}, but must be {}", param.name, json_text(json), param.rule());
  }
  return value;
}

}  // namespace sparseflow
