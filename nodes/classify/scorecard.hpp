#pragma once

#include "nodes/classify/linear_svm.hpp"
#include "pipeline/files.hpp"
#include "pipeline/node.hpp"

namespace sparseflow::classify {

struct Prediction {
  size_t best;   ///< The class with the highest score,
  float margin;  ///< and how far the next one lies below it.
};

Prediction predict(const Weights& weights, const SparseRows& vectors, size_t i);

/// Writes predictions as they are made, and scores those whose class is known, split by split.
class Scorecard {
 public:
  Scorecard(const std::filesystem::path& folder, Stream input);

  /// `split` counts from 1; it is 0 for a vector that the saved classifier labels.
  void list(const Origin& origin, size_t split, const std::string& predicted, float margin);
  void count(size_t truth, size_t predicted, size_t classes);
  /// Ends a split, if anything was counted in it.
  void end_split();
  /// Completes the files. Returns the figures for the summary, if anything was counted.
  std::vector<Finding> finish(const std::vector<std::string>& classes);

  void persist(Archive& archive);

 private:
  void start_list();

  std::filesystem::path folder_;
  Stream input_;
  OutputFile predictions_;
  /// Counts by true class, then predicted class: of this split, and of those that have ended.
  std::vector<std::uint64_t> split_;
  std::vector<std::uint64_t> total_;
  size_t classes_ = 0;
  std::vector<double> accuracies_;
};

}  // namespace sparseflow::classify
