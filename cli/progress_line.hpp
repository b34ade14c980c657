#pragma once

#include "pipeline/run.hpp"

namespace sparseflow::cli {

/// Progress on standard error. On a terminal it is a bar that is redrawn, and cleared at the end;
/// elsewhere it is a plain line now and then.
class ProgressLine {
 public:
  explicit ProgressLine(const Pipeline& pipeline) : pipeline_(pipeline) {}

  void show(const Progress& progress);

 private:
  std::string figures(const Progress& progress) const;

  const Pipeline& pipeline_;
  std::optional<double> first_seconds_;
  double next_line_ = 0;
};

}  // namespace sparseflow::cli
