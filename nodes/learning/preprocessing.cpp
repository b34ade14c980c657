#include "nodes/learning/preprocessing.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "nodes/learning/fingerprint.hpp"
#include "nodes/vectors/pca.hpp"
#include "pipeline/files.hpp"

namespace sparseflow {
namespace {

namespace fs = std::filesystem;

/// What held for the training files alone. `header_hash` stands in for `header_lines`.
const std::set<std::string> kSelection{"start", "step",  "count",    "repeat",
                                       "total", "order", "skip_bad", "header_lines"};
const std::set<std::string> kHowToRun{"input", "dictionary", "validate", "validate_every",
                                      "lag",   "device",     "solver"};
const std::set<std::string> kNotDecisive{"batch", "fit", "from"};

/// Nothing for a node that leaves the values as they are.
std::string phrase(const Json& step) {
  const std::string type = step.at("type");
  Json parameters = decisive_parameters(step.at("parameters"));
  if (makes_training_set(type) || type == "crop" || type == "remove_bars" || type == "load_vectors")
    return "";
  if (type == "load_frames") return parameters.value("color", false) ? "color" : "";
  if (type == "sample_patches" || type == "tile_patches")
    return "patches of size " + json_text(parameters.at("size"));
  if (type == "whiten_pca")
    return step.contains("transform")
               ? fmt::format("{} ({})", type, step["transform"].get<std::string>())
               : type;
  parameters.erase("stride");
  std::vector<std::string> settings;
  for (const auto& item : parameters.items()) {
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

Json chain_json(std::span<const Step> steps, const Stream& vectors) {
  Json chain = Json::array();
  for (const Step& step : steps) chain.push_back(step_json(step));
  auto map = vectors.maps.rbegin();
  for (size_t i = steps.size(); i-- > 0 && map != vectors.maps.rend();) {
    if (steps[i].type != "whiten_pca") continue;
    const Matrix& directions = (*map++)->directions;
    chain[i]["transform"] = directions.size() > 0 ? fmt::format("{:016x}", hash_of(directions))
                                                  : "to be fitted by " + steps[i].name;
  }
  return chain;
}

bool makes_training_set(const std::string& type) {
  static const std::set<std::string> types{"add_noise", "limit", "reservoir", "shuffle",
                                           "subsample"};
  return types.contains(type);
}

Json decisive_parameters(const Json& parameters) {
  const bool source = !parameters.contains("input");
  Json decisive = Json::object();
  for (const auto& item : parameters.items()) {
    const std::string& name = item.key();
    if (source ? name == "color" : !kHowToRun.contains(name) && !kNotDecisive.contains(name))
      decisive[name] = item.value();
  }
  return decisive;
}

std::vector<std::string> value_steps(const Json& chain) {
  // A first entry tells a known chain that does nothing from an unknown one.
  std::vector<std::string> phrases{"the source"};
  for (const Json& step : chain) phrases.push_back(phrase(step));
  std::erase(phrases, "");
  return phrases;
}

void compare_chains(Setup& setup, const std::vector<std::string>& given,
                    const std::vector<std::string>& learned) {
  if (learned.empty() || given == learned) return;
  setup.warnings.push_back(fmt::format(
      "its preprocessing differs from the model's, whose encode.json has the right chain\n"
      "  here:      {}\n  the model: {}",
      fmt::join(given, " -> "), fmt::join(learned, " -> ")));
}

void compare_preprocessing(Setup& setup) {
  const auto input = value_steps(chain_json(setup.upstream, setup.input));
  if (!setup.learner_reads) compare_chains(setup, input, setup.dictionary.preprocessing);
  if (setup.held_out_steps.empty()) return;
  const auto held_out = value_steps(chain_json(setup.held_out_steps, setup.held_out));
  // Loaded vectors may well have been prepared in the same way.
  if (held_out == input || (held_out.size() == 1 && setup.input.maps.empty())) return;
  setup.warnings.push_back(
      fmt::format("its held-out vectors are preprocessed otherwise than its input\n"
                  "  held out: {}\n  input:    {}",
                  fmt::join(held_out, " -> "), fmt::join(input, " -> ")));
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
    if (makes_training_set(step.type)) continue;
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
  // Rough codes were for learning only.
  if (coder.value("tolerance", 0.0) > kExactTolerance) coder.erase("tolerance");
  add(upstream.back().name, coder);
  std::string sink = "encoded";
  while (nodes.contains(sink)) sink += '_';
  add(sink, {{"type", "save"}, {"index", true}});
  write_file(folder / "encode.json", json_text(Json{{"nodes", nodes}}, 2));
}

}  // namespace sparseflow
