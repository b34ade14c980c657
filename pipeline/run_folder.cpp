#include "pipeline/run_folder.hpp"

#include "pipeline/json.hpp"
#include "pipeline/run.hpp"

namespace sparseflow {
namespace {

namespace fs = std::filesystem;

const fs::path& created(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw DataError("cannot create the folder {}: {}", folder.string(), error.message());
  return folder;
}

/// Leaves out what may change, and fills in the parameters that came after the file was written.
void keep_decisive(const std::vector<Param>& params, Json& object) {
  for (const Param& param : params) {
    if (!object.contains(param.name)) object[param.name] = json_of(param.fallback);
    if (!param.decisive) object.erase(param.name);
  }
}

/// Every setting that decides a run's results, by its path in the config.
Json decisive_settings(const std::string& text, const Config& config) {
  Json json = parse_json(text);
  // A checkpoint numbers the nodes.
  Json order;
  for (const auto& node : json["nodes"].items()) order.push_back(node.key());
  keep_decisive(setting_params(), json);
  for (const NodeConfig& node : config.nodes) {
    if (json["nodes"].contains(node.name))
      keep_decisive(node.type->params, json["nodes"][node.name]);
  }
  Json settings = json.flatten();
  settings["/order of nodes"] = order;
  return settings;
}

void check_same_config(const fs::path& file, const Config& config) {
  const Json before =
      with_context(file.string(), [&] { return decisive_settings(read_file(file), config); });
  const Json now = decisive_settings(config.text(), config);
  for (const Json* side : {&before, &now}) {
    for (const auto& item : side->items()) {
      const Json old_value = before.value(item.key(), Json());
      const Json new_value = now.value(item.key(), Json());
      if (old_value == new_value) continue;
      throw ConfigError("cannot resume: {} is {} in {}, but now {}", item.key().substr(1),
                        json_text(old_value), file.string(), json_text(new_value));
    }
  }
}

}  // namespace

RunFolder::RunFolder(fs::path path, const Config& config, bool resume)
    : path_(std::move(path)), lock_(created(path_)) {
  if (!lock_.try_lock()) throw ConfigError("another run is writing to {}", path_.string());
  const fs::path config_file = path_ / "config.json";
  const bool holds_run = fs::exists(config_file);
  if (resume && holds_run) {
    check_same_config(config_file, config);
    if (!finished()) write_file(config_file, config.text());  // With what may change.
    return;
  }
  // A run that was killed while writing its first file.
  if (resume) fs::remove(path_ / "config.json.partial");
  if (!fs::is_empty(path_)) {
    throw ConfigError("the folder {} is not empty; choose another with --out{}", path_.string(),
                      holds_run ? ", or continue its run with --resume" : "");
  }
  write_file(config_file, config.text());
}

bool RunFolder::finished() const { return fs::exists(path_ / kSummaryFile); }

}  // namespace sparseflow
