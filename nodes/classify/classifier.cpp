#include "nodes/classify/classifier.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "nodes/files/npy.hpp"
#include "nodes/files/vector_file.hpp"
#include "nodes/learning/fingerprint.hpp"
#include "nodes/learning/preprocessing.hpp"
#include "pipeline/files.hpp"

namespace sparseflow::classify {
namespace {

namespace fs = std::filesystem;

constexpr int kFormatVersion = 1;
constexpr const char* kDescriptionFile = "classifier.json";
constexpr const char* kWeightsFile = "weights.npy";

std::vector<std::string> types_of(const Json& steps) {
  std::vector<std::string> types;
  for (const Json& step : steps) types.push_back(step.at("type"));
  return types;
}

Json read_steps(const Json& json) {
  Json steps = Json::array();
  for (const Json& step : json) {
    Json parameters = Json::object();
    parameters.update(step.at("parameters"));
    steps.push_back({{"type", step.at("type").get<std::string>()}, {"parameters", parameters}});
  }
  return steps;
}

}  // namespace

Preprocessing preprocessing_of(const Setup& setup) {
  Preprocessing result;
  bool cut = setup.input.cut_by.empty();
  for (const Step& step : setup.upstream) {
    if (makes_training_set(step.type)) continue;
    cut = cut || step.type == setup.input.cut_by;
    const Json parameters = decisive_parameters(json_of(step.params));
    (cut ? result.features : result.frames)
        .push_back({{"type", step.type}, {"parameters", parameters}});
  }
  return result;
}

std::string difference(const Json& trained, const Json& now) {
  if (types_of(trained) != types_of(now)) {
    return fmt::format("was trained through {}, but its input comes through {}",
                       fmt::join(types_of(trained), " > "), fmt::join(types_of(now), " > "));
  }
  for (size_t i = 0; i < now.size(); ++i) {
    for (const auto& item : trained[i]["parameters"].items()) {
      const Json value = now[i]["parameters"].value(item.key(), Json());
      if (value == item.value()) continue;
      return fmt::format(R"(was trained with a {} whose "{}" is {}, but here it is {})",
                         types_of(now)[i], item.key(), json_text(item.value()),
                         value.is_null() ? "not given" : json_text(value));
    }
  }
  return "";
}

std::string codebook_of(const Stream& stream) {
  return fmt::format("{:016x}", fingerprint(stream));
}

void write_classifier(const fs::path& folder, const Classifier& classifier) {
  write_npy(folder / kWeightsFile, classifier.weights);
  const Json description{
      {"format_version", kFormatVersion},          {"classes", classifier.classes},
      {"dimension", classifier.dimension()},       {"codebook", classifier.codebook},
      {"frames", classifier.preprocessing.frames}, {"features", classifier.preprocessing.features}};
  write_file(folder / kDescriptionFile, json_text(description, 2));
}

Classifier read_classifier(const fs::path& folder) {
  const fs::path file = folder / kDescriptionFile;
  if (!fs::exists(file)) {
    throw DataError("{} is not the output folder of an svm node: it has no {}", folder.string(),
                    kDescriptionFile);
  }
  const std::string text = read_file(file);
  try {
    const Json json = parse_json(text);
    const int version = json.at("format_version");
    if (version > kFormatVersion) {
      throw DataError("it is in format {}, but this sparseflow reads formats up to {}", version,
                      kFormatVersion);
    }
    Classifier classifier{json.at("classes"),
                          VectorFile(folder / kWeightsFile, {}).read_all(),
                          json.at("codebook"),
                          {read_steps(json.at("frames")), read_steps(json.at("features"))}};
    const auto& shape = classifier.weights.shape();
    if (shape[0] < 2 || shape[0] != classifier.classes.size() ||
        json.at("dimension") != classifier.dimension()) {
      throw DataError("it describes {} classes with {} weights and a bias, but {} is {} x {}",
                      classifier.classes.size(), json_text(json.at("dimension")), kWeightsFile,
                      shape[0], shape[1]);
    }
    return classifier;
  } catch (const std::exception& error) {
    throw DataError("{}: {}", file.string(), error.what());
  }
}

}  // namespace sparseflow::classify
