#include "nodes/learning/preprocessing.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "nodes/vectors/pca.hpp"
#include "pipeline/files.hpp"

namespace sparseflow {
namespace {

namespace fs = std::filesystem;

/// Nodes that make a training set, and that new data does not pass.
const std::set<std::string> kTrainingOnly{"shuffle", "subsample", "limit", "add_noise",
                                          "reservoir"};
const std::set<std::string> kSelection{"start", "step", "count", "repeat", "order", "skip_bad"};
const std::set<std::string> kHowToRun{"input", "dictionary", "validate", "validate_every",
                                      "lag",   "device",     "solver"};

/// Nothing for a node that leaves the values as they are.
std::string phrase(const std::string& type, const Json& parameters) {
  if (kTrainingOnly.contains(type) || type == "crop" || type == "load_vectors") return "";
  if (type == "load_frames") return parameters.value("color", false) ? "color" : "";
  if (type == "sample_patches" || type == "tile_patches")
    return "patches of size " + json_text(parameters.at("size"));
  if (type == "whiten_pca") return parameters.contains("from") ? type : type + " fitted anew";
  std::vector<std::string> settings;
  for (const auto& item : parameters.items()) {
    if (kHowToRun.contains(item.key()) || item.key() == "batch" || item.key() == "stride") continue;
    const Json& value = item.value();
    settings.push_back(item.key() + " " +
                       (value.is_string() ? value.get<std::string>() : json_text(value)));
  }
  return settings.empty() ? type : fmt::format("{} ({})", type, fmt::join(settings, ", "));
}

Json node_json(const Step& step, const std::set<std::string>& dropped) {
  Json node{{"type", step.type}};
  const Json parameters = json_of(step.params);
  for (const auto& item : parameters.items()) {
    if (!dropped.contains(item.key())) node[item.key()] = item.value();
  }
  return node;
}

}  // namespace

Json step_json(const Step& step) {
  return {{"name", step.name}, {"type", step.type}, {"parameters", json_of(step.params)}};
}

std::vector<std::string> value_steps(const Json& steps) {
  std::vector<std::string> phrases;
  for (const Json& step : steps) phrases.push_back(phrase(step.at("type"), step.at("parameters")));
  std::erase(phrases, "");
  // A first entry tells a known chain that does nothing from an unknown one.
  phrases.insert(phrases.begin(), "the source");
  return phrases;
}

std::vector<std::string> value_steps(std::span<const Step> steps) {
  Json list = Json::array();
  for (const Step& step : steps) list.push_back(step_json(step));
  return value_steps(list);
}

void compare_preprocessing(Setup& setup, std::span<const Step> steps,
                           const std::vector<std::string>& learned) {
  const std::vector<std::string> given = value_steps(steps);
  std::vector<std::string> wanted = learned;
  const bool loaded = !setup.dictionary.source.empty() || setup.output.kind == Kind::dictionary;
  // A saved model's transform must be reused. In one graph, the node may be the very same.
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool shared = !loaded && i < given.size() && given[i] == wanted[i];
    if (wanted[i].starts_with("whiten_pca") && !shared) wanted[i] = "whiten_pca";
  }
  if (wanted.empty() || given == wanted) return;
  setup.warnings.push_back(fmt::format(
      "its preprocessing differs from the model's, whose encode.json has the right chain\n"
      "  here:      {}\n  the model: {}",
      fmt::join(given, " -> "), fmt::join(wanted, " -> ")));
}

void write_encode_config(const fs::path& folder, std::span<const Step> upstream,
                         const Step& encoder) {
  Json nodes;
  std::string last;
  const auto add = [&](const std::string& name, Json node) {
    if (!last.empty()) node["input"] = last;
    nodes[last = name] = std::move(node);
  };
  const auto saved_dictionary = [](const std::string& path) {
    return Json{{"type", "load_dictionary"}, {"path", path}};
  };
  for (const Step& step : upstream.first(upstream.size() - 1)) {
    if (kTrainingOnly.contains(step.type)) continue;
    Json node = node_json(step, last.empty() ? kSelection : kHowToRun);
    if (step.type == "whiten_pca") {
      node = {{"type", step.type}, {"from", step.name + ".npz"}};
      write_file(folder / (step.name + ".npz"),
                 read_file(folder.parent_path() / step.name / Whitening::kFile));
    }
    if (step.params.has("dictionary")) {
      const std::string& name = step.params.text("dictionary");
      const bool loaded = step.dictionary && !step.dictionary->params.has("input");
      nodes[name] = loaded ? node_json(*step.dictionary, {}) : saved_dictionary("../" + name);
      node["dictionary"] = name;
    }
    add(step.name, node);
  }
  const std::string learner = folder.filename();
  nodes[learner] = saved_dictionary(".");
  Json coder = node_json(encoder, kHowToRun);
  coder["dictionary"] = learner;
  add(upstream.back().name, coder);
  std::string sink = "encoded";
  while (nodes.contains(sink)) sink += '_';
  add(sink, {{"type", "save"}, {"index", true}});
  write_file(folder / "encode.json", json_text(Json{{"nodes", nodes}}, 2));
}

}  // namespace sparseflow
