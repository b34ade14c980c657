#include "pipeline/run_folder.hpp"

#include <fstream>

#include "pipeline/json.hpp"
#include "pipeline/run.hpp"

namespace sparseflow {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfigFile = "config.json";

fs::path created(const fs::path& folder) {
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

/// Takes out the values that an older release filled in, where they are still left out.
void drop_former_defaults(const NodeConfig& node, Json& object) {
  for (const Param& param : node.type->params) {
    if (!param.former_default || node.params.has(param.name)) continue;
    const Json former = json_of(*param.former_default);
    if (former.is_null() || object[param.name] == former) object[param.name] = nullptr;
  }
}

/// Every setting that decides a run's results, by its path in the config.
Json decisive_settings(const std::string& text, const Config& config, bool older = false) {
  Json json = parse_json(text);
  // A checkpoint numbers the nodes.
  Json order;
  for (const auto& node : json["nodes"].items()) order.push_back(node.key());
  keep_decisive(setting_params(), json);
  for (const NodeConfig& node : config.nodes) {
    if (!json["nodes"].contains(node.name)) continue;
    keep_decisive(node.type->params, json["nodes"][node.name]);
    if (older) drop_former_defaults(node, json["nodes"][node.name]);
  }
  Json settings = json.flatten();
  settings["/order of nodes"] = order;
  return settings;
}

void check_same_config(const fs::path& file, const Config& config, bool older) {
  const Json before = with_context(
      file.string(), [&] { return decisive_settings(read_file(file), config, older); });
  const Json now = decisive_settings(config.text(), config);
  for (const Json* side : {&before, &now}) {
    for (const auto& item : side->items()) {
      const Json old_value = before.value(item.key(), Json());
      const Json new_value = now.value(item.key(), Json());
      if (old_value == new_value) continue;
      throw ConfigError(
          "cannot resume: {} is {} in {}, but now {}; to go on as the run began, give that file as "
          "the config",
          item.key().substr(1), json_text(old_value), file.string(), json_text(new_value));
    }
  }
}

}  // namespace

bool is_run_folder(const fs::path& folder) {
  // A run's config starts with its settings, which another program's config.json does not have.
  std::string start(256, ' ');
  std::ifstream(folder / kConfigFile)
      .read(start.data(), static_cast<std::streamsize>(start.size()));
  const auto has = [&](const char* key) { return start.find(key) != std::string::npos; };
  return has(R"("checkpoint_seconds")") && has(R"("nodes")") &&
         (fs::exists(folder / kSummaryFile) || fs::exists(folder / kScratchFolder) ||
          fs::exists(folder / "report.html"));
}

RunFolder::RunFolder(const fs::path& out, const Config& config, bool resume, Network& network)
    : out_(out), network_(network) {
  if (network.rank() == 0) claim(config, resume);
  finished_ = !network.gather(finished_ ? "finished" : "").front().empty();
  if (network.rank() == 0 || finished_) return;
  if (!fs::exists(out_ / kConfigFile)) {
    throw DataError("the first rank's folder {} is not here; all ranks must share it",
                    out_.string());
  }
  claim(config, true);
}

void RunFolder::claim(const Config& config, bool resume) {
  if (!lock_.emplace(created(path())).try_lock())
    throw ConfigError("another run is writing to {}", out_.string());
  const fs::path config_file = path() / kConfigFile;
  const bool holds_run = fs::exists(config_file);
  if (resume && holds_run) {
    check_same_config(config_file, config, !Archive::is_current(scratch(0) / "state"));
    finished_ = fs::exists(path() / kSummaryFile);
  } else {
    // A run that was killed while writing its first file.
    if (resume) fs::remove(config_file.string() + ".partial");
    if (!fs::is_empty(path())) {
      throw ConfigError("the folder {} is not empty; choose another with --out{}", path().string(),
                        holds_run ? ", or continue its run with --resume" : "");
    }
  }
  if (!finished_) write_file(config_file, config.text());
}

fs::path RunFolder::path_of(size_t rank) const {
  return rank == 0 ? out_ : out_ / kScratchFolder / fmt::format("rank.{}", rank);
}

/// The first rank's file is written last, and says which of two files is each other rank's.
fs::path RunFolder::checkpoint_file() const {
  const size_t rank = network_.rank();
  return scratch(rank) / (rank == 0 ? "state" : fmt::format("state.{}", checkpoints_ % 2));
}

std::optional<Archive> RunFolder::load_checkpoint() {
  std::optional<Archive> archive;
  if (network_.rank() == 0 && fs::exists(checkpoint_file())) {
    archive = Archive::read(checkpoint_file());
    size_t ranks = 1;
    (*archive)("ranks", ranks);
    (*archive)("checkpoints", checkpoints_);
    if (ranks != network_.size()) {
      throw ConfigError("cannot resume: the run in {} has {} rank(s), but now there are {}",
                        out_.string(), ranks, network_.size());
    }
  }
  checkpoints_ = std::stoull(network_.gather(std::to_string(checkpoints_)).front());
  if (network_.rank() > 0 && checkpoints_ > 0) archive = Archive::read(checkpoint_file());
  return archive;
}

void RunFolder::save_checkpoint(Archive& archive) {
  size_t ranks = network_.size();
  archive("ranks", ranks);
  archive("checkpoints", ++checkpoints_);
  if (network_.rank() > 0) archive.write(checkpoint_file());
  network_.gather("");
  if (network_.rank() == 0) archive.write(checkpoint_file());
}

}  // namespace sparseflow
