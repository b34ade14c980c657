#pragma once

// A trained classifier on disk, and the check that new vectors are made as its own were.

#include "nodes/classify/linear_svm.hpp"
#include "pipeline/json.hpp"
#include "pipeline/node.hpp"

namespace sparseflow::classify {

/// The settings above an `svm` node that decide its vectors' values. Each is a list of
/// `{"type", "parameters"}`.
struct Preprocessing {
  Json frames = Json::array();
  Json features = Json::array();  ///< From the node that cuts frames into vectors on.
};

Preprocessing preprocessing_of(const Setup& setup);

/// The first difference between two lists of steps, in words; empty if there is none.
std::string difference(const Json& trained, const Json& now);

/// The stream's `fingerprint`, as text.
std::string codebook_of(const Stream& stream);

struct Classifier {
  std::vector<std::string> classes;
  Weights weights;
  std::string codebook;
  Preprocessing preprocessing;

  size_t dimension() const { return weights.shape(1) - 1; }
};

/// Writes `weights.npy` and `classifier.json`.
void write_classifier(const std::filesystem::path& folder, const Classifier& classifier);
Classifier read_classifier(const std::filesystem::path& folder);

}  // namespace sparseflow::classify
