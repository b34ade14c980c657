#include "nodes/learning/model.hpp"

#include "nodes/files/mat.hpp"
#include "nodes/files/npy.hpp"
#include "nodes/learning/mosaic.hpp"
#include "nodes/learning/preprocessing.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/vectors/pca.hpp"
#include "pipeline/json.hpp"

namespace sparseflow {
namespace {

namespace fs = std::filesystem;

constexpr int kFormatVersion = 1;

Matrix read_atoms(const fs::path& file, const VectorFile::Options& options) {
  VectorFile reader(file, options);
  if (reader.count() == 0 || reader.count() > kMaxAtoms) {
    throw DataError("{} has {} atoms, but a dictionary has from 1 to {}", file.string(),
                    reader.count(), kMaxAtoms);
  }
  return reader.read_all();
}

void read_description(const Json& json, Model& model) {
  const int version = json.at("format_version");
  if (version > kFormatVersion) {
    throw DataError("it is in format {}, but this sparseflow reads formats up to {}", version,
                    kFormatVersion);
  }
  if (json.at("atoms") != model.atoms.shape(0) || json.at("dimension") != model.atoms.shape(1)) {
    throw DataError("it describes {} atoms of {} values, but the dictionary beside it has {} of {}",
                    json_text(json["atoms"]), json_text(json["dimension"]), model.atoms.shape(0),
                    model.atoms.shape(1));
  }
  const auto whole = [&](const char* key, std::int64_t least) {
    const Param rule = Param::integer(key, least, Param::kUnbounded, "");
    return static_cast<size_t>(std::get<std::int64_t>(read_value(rule, json.at(key), {})));
  };
  model.group_size = whole("group_size", 1);
  model.counts = {whole("samples_seen", 0), whole("batches_seen", 0)};
  model.scale = std::get<double>(read_value(Param::positive("scale", ""), json.at("scale"), {}));
  // A subspace model's scale is its λ, which its coder's parameters give too.
  if (json.at("learner") != "llc_update") model.scale.reset();
  if (json.contains("rate"))
    model.continuation.rate =
        std::get<double>(read_value(Param::positive("rate", ""), json["rate"], {}));
  const auto& centre = model.continuation.centre = json.value("centre", std::vector<float>());
  if (!centre.empty() && centre.size() != model.atoms.shape(1))
    throw DataError("its centre has {} values", centre.size());
  model.preprocessing = value_steps(json.value("preprocessing", Json::array()));
  model.coder.type = json.at("coder").at("type");
  for (const auto& item : json.at("coder").at("parameters").items()) {
    if (item.value().is_number()) model.coder.params.set(item.key(), item.value().get<double>());
    if (item.value().is_string())
      model.coder.params.set(item.key(), item.value().get<std::string>());
  }
}

/// Whether a matrix is a learner's own dictionary, beside its description.
bool is_described(const fs::path& matrix, const fs::path& description) {
  return matrix.stem() == "dictionary" && fs::is_regular_file(description) &&
         read_file(description).find(R"("learner")") != std::string::npos;
}

}  // namespace

std::vector<size_t> patch_shape(const Stream& vectors) {
  std::vector<size_t> shape = vectors.shape;
  if (vectors.depth > 1 && !shape.empty()) shape.insert(shape.begin(), vectors.depth);
  return shape;
}

void write_model(const fs::path& folder, const Dictionary& dictionary, const Recipe& recipe,
                 const TrainingCounts& counts, const Continuation& continuation) {
  const Matrix& atoms = dictionary.atoms;
  if (first_not_finite({atoms.data(), atoms.size()}) < atoms.size()) {
    throw DataError("learning diverged: the dictionary has values beyond the range of float32");
  }
  write_npy(folder / "dictionary.npy", atoms);
  if (atoms.size() <= mat::kMostValues) mat::write(folder / "dictionary.mat", "dictionary", atoms);
  const Matrix pictures = mapped_back(atoms, recipe.input.maps, true);
  write_file(folder / "dictionary.png",
             mosaic_png(pictures, dictionary.group_size, patch_shape(recipe.input)));

  const Json preprocessing =
      chain_json(std::span(recipe.upstream).first(recipe.upstream.size() - 1), recipe.input);
  Json model{{"format_version", kFormatVersion},
             {"learner", recipe.learner.type},
             {"parameters", json_of(recipe.learner.params)},
             {"atoms", atoms.shape(0)},
             {"dimension", atoms.shape(1)},
             {"group_size", dictionary.group_size},
             {"scale", dictionary.scale},
             {"samples_seen", counts.samples},
             {"batches_seen", counts.batches},
             {"patch_shape", patch_shape(recipe.input)},
             {"coder", step_json(recipe.upstream.back())},
             {"preprocessing", preprocessing}};
  if (continuation.rate) model["rate"] = *continuation.rate;
  if (!continuation.centre.empty()) model["centre"] = continuation.centre;
  write_encode_config(folder, recipe.upstream, recipe.encoder);
  write_file(folder / "model.json", json_text(model, 2));
}

Model read_model(const fs::path& path, const VectorFile::Options& options) {
  Model model;
  const bool whole = fs::is_directory(path) || path.filename() == "model.json";
  const fs::path folder = fs::is_directory(path) ? path : path.parent_path();
  const fs::path file = folder / "model.json";
  model.atoms = whole ? read_atoms(folder / "dictionary.npy", {}) : read_atoms(path, options);
  if (!whole && !is_described(path, file)) return model;
  const std::string text = read_file(file);
  try {
    read_description(parse_json(text), model);
  } catch (const std::exception& error) {
    throw DataError("{}: {}", file.string(), error.what());
  }
  return model;
}

}  // namespace sparseflow
