#include "cli/shipped.hpp"

#include <map>

#include "cli/launch.hpp"
#include "pipeline/error.hpp"
#include "pipeline/files.hpp"
#include "pipeline/json.hpp"

namespace sparseflow::cli {
namespace {

namespace fs = std::filesystem;

fs::path share_folder() {
  fs::path folder = installed("share/sparseflow");
  if (fs::exists(folder / "configs")) return folder;
  throw DataError("the shipped pipelines are not in {}; install sparseflow with ./dev install",
                  folder.string());
}

std::map<std::string, fs::path> shipped() {
  std::map<std::string, fs::path> files;
  for (const fs::path& file : fs::directory_iterator(share_folder() / "configs")) {
    if (file.extension() == ".json") files[file.stem()] = file;
  }
  return files;
}

void replace_all(std::string& text, std::string_view old, std::string_view fresh) {
  for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += fresh.size())
    text.replace(at, old.size(), fresh);
}

}  // namespace

std::string list_shipped() {
  std::string text;
  for (const auto& entry : shipped()) {
    // A config's first line is a comment that says what it is for.
    const std::string config = read_file(entry.second);
    text += fmt::format("{:<14}{}\n", entry.first, config.substr(2, config.find('\n') - 2));
  }
  return text + "\n\"sparseflow init NAME\" writes NAME.json here, ready to run and edit.\n";
}

fs::path write_shipped(const std::string& name) {
  const auto files = shipped();
  const auto found = files.find(name.ends_with(".json") ? fs::path(name).stem().string() : name);
  if (found == files.end()) {
    std::vector<std::string> names;
    names.reserve(files.size());
    for (const auto& entry : files) names.push_back(entry.first);
    throw ConfigError("\"{}\" is not a shipped pipeline{}", name, suggestion(name, names));
  }
  fs::path target = found->second.filename();
  if (fs::exists(fs::symlink_status(target)))
    throw ConfigError("{} is already here; rename or remove it first", target.string());
  std::string text = read_file(found->second);
  std::string samples = json_text((fs::canonical(share_folder() / "examples") / "").string());
  samples.pop_back();
  replace_all(text, "run configs/", "run ");
  replace_all(text, " at the top of the project", " beside this file");
  replace_all(text, "\"../data/", "\"data/");
  replace_all(text, "\"../examples/", samples);
  write_file(target, text);
  return target;
}

}  // namespace sparseflow::cli
