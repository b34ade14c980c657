#pragma once

// Pipelines and their results in words, for the terminal and the report.

#include "pipeline/run.hpp"

namespace sparseflow::cli {

/// Such as "987", "12.3k" or "4.56M".
std::string count_text(double count);
/// Such as "8.2 s", "12 min 5 s" or "3 h 20 min".
std::string duration_text(double seconds);

/// What an edge carries, such as "vectors of 256 values".
std::string describe(const Stream& stream);

/// Each node with its input and what it gives, a line each.
std::string describe_nodes(const Pipeline& pipeline);

/// Such as "stage 1 of 2, 40%, 12 s left", with only the parts that are known.
std::string outlook(const Pipeline& pipeline, const Progress& progress);

/// The files in each learner's and sink's folder, and the run's own, a line each.
std::string list_results(const Pipeline& pipeline, const std::filesystem::path& out);

/// A finished run's accuracies, and each learning loop's held-out or last figure, a line each.
std::string headline_figures(const Pipeline& pipeline, const std::filesystem::path& out);

}  // namespace sparseflow::cli
