#include "pipeline/config.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <set>

#include "pipeline/files.hpp"
#include "pipeline/json.hpp"

namespace sparseflow {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxBytes = size_t{16} << 20;
constexpr size_t kMaxNodes = 1024;

/// The texts given with --set for one node, by parameter.
using Overrides = std::map<std::string, std::string>;

/// By node; the top-level keys are under "".
std::map<std::string, Overrides> split_overrides(const std::vector<std::string>& overrides) {
  std::map<std::string, Overrides> by_node;
  for (const std::string& text : overrides) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) {
      throw ConfigError("--set {}: write it as NODE.PARAM=VALUE", text);
    }
    const std::string key = text.substr(0, equals);
    const size_t dot = key.find('.');
    const std::string node = dot == std::string::npos ? "" : key.substr(0, dot);
    by_node[node][key.substr(dot + 1)] = text.substr(equals + 1);
  }
  return by_node;
}

/// Reads a --set text as the parameter's type. What does not parse stays text, for the message.
Json typed_override(const Param& param, const std::string& text) {
  if (param.type == Param::Type::integers) {
    const std::string list = text.starts_with('[') ? text : "[" + text + "]";
    return Json::accept(list) ? parse_json(list) : Json(text);
  }
  if (param.type == Param::Type::integer || param.type == Param::Type::positive ||
      param.type == Param::Type::non_negative) {
    double number = 0;
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, number);
    if (parsed.ec == std::errc() && parsed.ptr == end && std::isfinite(number)) {
      return Json::accept(text) ? Json::parse(text) : Json(number);
    }
  }
  const bool structured = param.type == Param::Type::flag ||
                          (param.type == Param::Type::paths && text.starts_with("[\""));
  return structured && Json::accept(text) ? parse_json(text) : Json(text);
}

/// Reads one object's keys, noting each fault and going on.
struct ParamReader {
  const Json& object;
  const Overrides& overrides;
  const fs::path& base;
  Faults& faults;
  std::string context;
  bool faulty = false;

  bool attempt(const std::function<void()>& body) {
    const bool good = faults.attempt(context, body);
    faulty = faulty || !good;
    return good;
  }

  /// `names` are the further keys that the object may have; `owner` ends "is not ...".
  Params read(const std::vector<Param>& declared, std::vector<std::string> names,
              const std::string& owner) {
    std::ranges::move(names_of(declared), std::inserter(names, names.begin()));
    std::set<std::string> misspelt;
    const auto check_known = [&](const std::string& key) {
      if (std::ranges::count(names, key) > 0) return;
      misspelt.insert(near_word(key, names).value_or(""));
      attempt([&] { throw ConfigError("\"{}\" is not {}{}", key, owner, suggestion(key, names)); });
    };
    for (const auto& item : object.items()) check_known(item.key());
    for (const auto& item : overrides) check_known(item.first);
    Params params;
    for (const Param& param : declared) {
      attempt([&] { read(param, misspelt.contains(param.name), params); });
    }
    return params;
  }

  void read(const Param& param, bool misspelt, Params& params) const {
    if (const auto given = overrides.find(param.name); given != overrides.end()) {
      params.set(param.name, read_value(param, typed_override(param, given->second), "."));
    } else if (object.contains(param.name)) {
      params.set(param.name, read_value(param, object[param.name], base));
    } else if (param.required && !misspelt) {
      throw ConfigError("\"{}\" is missing; it must be {}", param.name, param.rule());
    } else if (!param.from_model) {
      params.set(param.name, param.fallback);
    }
  }
};

void check_name(const std::string& name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  if (name.empty() || name.size() > 100 || !std::ranges::all_of(name, allowed) ||
      name == "checkpoint") {
    throw ConfigError(
        "a node's name becomes a folder's, so it must be up to 100 letters, digits, _ and -, and "
        "not \"checkpoint\"");
  }
}

void read_node(NodeConfig& node, ParamReader reader, const Registry& registry) {
  reader.attempt([&] { check_name(node.name); });
  reader.attempt([&] {
    const Json& object = reader.object;
    if (!object.is_object() || !object.contains("type") || !object["type"].is_string()) {
      throw ConfigError(R"(it must be an object with a "type", such as {{"type": "whiten", ...}})");
    }
    node.type =
        &registry.find(reader.overrides.contains("type") ? reader.overrides.at("type")
                                                         : object["type"].get<std::string>());
  });
  if (node.type != nullptr)
    node.params = reader.read(node.type->params, {"type"}, "a parameter of " + node.type->name);
  node.faulty = reader.faulty;
}

void read_nodes(Config& config, const Json& nodes, std::map<std::string, Overrides> by_node,
                const Registry& registry, const fs::path& base) {
  if (!nodes.is_object() || nodes.empty() || nodes.size() > kMaxNodes) {
    throw ConfigError("\"nodes\" must be an object that names from 1 to {} nodes", kMaxNodes);
  }
  for (const auto& item : nodes.items()) {
    config.nodes.emplace_back().name = item.key();
    read_node(config.nodes.back(),
              {item.value(), by_node[item.key()], base, config.faults,
               config.context(config.nodes.size() - 1)},
              registry);
    by_node.erase(item.key());
  }
  for (const auto& entry : by_node) {
    config.faults.attempt(config.name, [&] {
      throw ConfigError("--set names \"{}\", which is not a node{}", entry.first,
                        suggestion(entry.first, names_of(config.nodes)));
    });
  }
}

Config parse_draft(std::string name, std::string_view text, const Registry& registry,
                   const fs::path& base, const std::vector<std::string>& overrides) {
  Config config;
  config.name = std::move(name);
  const bool readable = config.faults.attempt(config.name, [&] {
    const Json root = parse_json(text);
    if (!root.is_object()) throw ConfigError(R"(a config must be an object with "nodes")");
    auto by_node = split_overrides(overrides);
    const Overrides top = by_node[""];
    if (top.contains("nodes")) throw ConfigError("--set nodes: write it as NODE.PARAM=VALUE");
    by_node.erase("");
    config.settings = ParamReader{root, top, base, config.faults, config.name}.read(
        setting_params(), {"nodes", "$schema"}, "a top-level key");
    read_nodes(config, root.value("nodes", Json()), std::move(by_node), registry, base);
  });
  if (!readable) config.faults.raise();
  return config;
}

Config faultless(Config draft) {
  draft.faults.raise();
  return draft;
}

}  // namespace

const std::vector<Param>& setting_params() {
  static const std::vector<Param> params{
      Param::integer("seed", 0, Param::kUnbounded, "Seeds every node's random numbers.")
          .with_default(1),
      Param::positive("checkpoint_seconds", "Time between checkpoints.")
          .with_default(60.0)
          .changeable()};
  return params;
}

Config parse_config(std::string_view text, const Registry& registry, const fs::path& base,
                    const std::vector<std::string>& overrides) {
  return faultless(parse_draft("", text, registry, base, overrides));
}

Config read_config(const fs::path& file, const Registry& registry,
                   const std::vector<std::string>& overrides) {
  return faultless(read_draft(file, registry, overrides));
}

Config read_draft(const fs::path& file, const Registry& registry,
                  const std::vector<std::string>& overrides) {
  std::string text;
  try {
    if (File(file).size() > kMaxBytes) {
      throw DataError("{} is over {} MiB, the limit for a config", file.string(), kMaxBytes >> 20);
    }
    text = read_file(file);
  } catch (const DataError& error) {
    throw ConfigError("{}", error.what());
  }
  return parse_draft(file, text, registry, file.parent_path(), overrides);
}

std::string Config::text() const {
  Json root = json_of(settings);
  for (const NodeConfig& node : nodes) {
    const Json values = json_of(node.params);
    Json& object = root["nodes"][node.name];
    object["type"] = node.type->name;
    for (const Param& param : node.type->params) {
      if (values.contains(param.name)) object[param.name] = values[param.name];
    }
  }
  return json_text(root, 2);
}

}  // namespace sparseflow
