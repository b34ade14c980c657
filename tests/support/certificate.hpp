#pragma once

#include "nodes/subspace/solver.hpp"

namespace sparseflow::test {

/// "cpu", and "cuda" where the build and the machine have it.
const std::vector<std::string>& devices();

subspace::Solution solve(const std::string& device, const Dictionary& dictionary,
                         const Matrix& samples, const subspace::SolverOptions& options);

struct Certificate {
  double mean_energy = 0;
  double worst_gap = 0;
};

/// The energies and duality gaps of these codes, by plain loops in double.
Certificate certify(const Dictionary& dictionary, const Matrix& samples, const Matrix& codes,
                    const subspace::SolverOptions& options);

}  // namespace sparseflow::test
