#pragma once

// The GPU's solver and its learner's statistics. Their calls block until the device has finished,
// each calling thread on a stream of its own. This header needs no CUDA toolkit.

#include "nodes/subspace/solver.hpp"
#include "nodes/subspace/statistics_rule.hpp"

namespace sparseflow::subspace {

/// Throws a ConfigError unless this build and this machine can code with such a dictionary.
void require_cuda(size_t atoms, size_t group_size);

/// Without `download`, only the first few codes of a solution come to the host.
std::unique_ptr<Solver> cuda_solver(const Dictionary& dictionary, const SolverOptions& options,
                                    bool download = true);

/// They take in the codes of a `cuda_solver`, which leaves them on the device, and do not touch
/// the device until they are used.
std::unique_ptr<Statistics> cuda_statistics(size_t block);

}  // namespace sparseflow::subspace
