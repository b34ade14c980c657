#pragma once

#include "nodes/files/vector_file.hpp"
#include "pipeline/node.hpp"

namespace sparseflow {

constexpr size_t kMaxAtoms = 32768;

/// How much a learner has learned from.
struct TrainingCounts {
  std::uint64_t samples = 0;
  std::uint64_t batches = 0;
};

/// What a learner needs beside its dictionary to go on.
struct Continuation {
  std::optional<double> rate{};  ///< The one that the gradient rule had reached.
  std::vector<float>
      centre{};  ///< Of the ball that holds an LLC codebook, unless it is the origin.
};

/// How a learner was set up, as `model.json` records it.
struct Recipe {
  Step learner;
  std::vector<Step> upstream;  ///< From the source to the learner's coder.
  Stream input;
  Step encoder;  ///< The node that codes new data.
};

/// (Frames,) rows, columns and channels of the pictures that the vectors stand for, if any.
std::vector<size_t> patch_shape(const Stream& vectors);

/// Writes `dictionary.npy`, `.mat` and `.png`, `model.json` and `encode.json`.
void write_model(const std::filesystem::path& folder, const Dictionary& dictionary,
                 const Recipe& recipe, const TrainingCounts& counts,
                 const Continuation& continuation);

/// A dictionary from disk. A bare array has only its atoms.
struct Model {
  Matrix atoms;
  std::optional<size_t> group_size;
  std::optional<double> scale;
  TrainingCounts counts;
  Step coder;
  std::vector<std::string> preprocessing;
  Continuation continuation;
};

/// Reads a matrix, or a learner's output folder. Its dictionary or `model.json` stands for the
/// folder.
Model read_model(const std::filesystem::path& path, const VectorFile::Options& options = {});

}  // namespace sparseflow
