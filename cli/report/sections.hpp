#pragma once

// The parts of the report, as HTML. Each is empty where it does not apply.

#include "pipeline/run.hpp"

namespace sparseflow::cli {

/// The graph, with each node's throughput and share of the time.
std::string diagram(const Pipeline& pipeline, const Progress& progress, size_t threads);

/// The mosaic of the dictionary that a node has loaded or learned.
std::string mosaic(const Stream& stream, const Progress::Node& node);
/// The plots of a learner and of the coder in its loop.
std::string learning_plots(const Pipeline& pipeline, const Progress& progress, size_t learner);
/// A few of a coder's inputs beside their reconstructions.
std::string examples(const Stream& input, const Progress::Node& coder);

/// The matrix in this file of an `svm` node.
std::string confusion_matrix(const std::filesystem::path& file);

}  // namespace sparseflow::cli
