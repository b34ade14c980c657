#pragma once

#include "pipeline/run.hpp"

namespace sparseflow::cli {

/// One line on standard error that is redrawn as the run goes, and cleared at its end. It draws
/// nothing unless that is a terminal.
class ProgressLine {
 public:
  explicit ProgressLine(const Pipeline& pipeline) : pipeline_(pipeline) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(const Progress& progress);

 private:
  const Pipeline& pipeline_;
  bool drawn_ = false;
};

/// What each node gives, a line each.
std::string describe_nodes(const Pipeline& pipeline);

/// The files in each learner's and sink's folder, a line each.
std::string list_results(const Pipeline& pipeline, const std::filesystem::path& out);

/// A finished run's accuracies and held-out figures, a line each.
std::string headline_figures(const std::filesystem::path& out);

}  // namespace sparseflow::cli
