#pragma once

#include "nodes/learning/model.hpp"

namespace sparseflow::subspace {

/// The text of `atoms.csv`: each atom's tuning in pixels, and its group's usage and singular ratio.
std::string atom_table(const Dictionary& dictionary, const Stream& input,
                       const std::vector<double>& usage);

}  // namespace sparseflow::subspace
