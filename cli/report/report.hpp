#pragma once

#include "pipeline/run.hpp"

namespace sparseflow::cli {

inline constexpr const char* kReportFile = "report.html";

/// A run's one self-contained page.
class Report {
 public:
  Report(const Pipeline& pipeline, const std::filesystem::path& out, size_t threads, size_t rank)
      : pipeline_(pipeline), out_(out), threads_(threads), rank_(rank) {}

  /// Rewrites it at the run's end, and before that as often as costs the run next to nothing.
  void update(const Progress& progress);

 private:
  std::string page(const Progress& progress) const;
  std::filesystem::file_time_type modified() const;

  const Pipeline& pipeline_;
  std::filesystem::path out_;
  size_t threads_;
  size_t rank_;
  double next_seconds_ = 1;
  std::filesystem::file_time_type known_ = modified();
};

}  // namespace sparseflow::cli
