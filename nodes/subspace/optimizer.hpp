#pragma once

// The short way to a solver: supply only the steps. Either energy then arrives as
//
//     minimise ½ ‖x - u Q‖² + Σ_g limits[g] ‖u_g‖,      Q = `Basis::rows`,
//
// and the library does the threads, the certificate and the way back to the dictionary's atoms.

#include "nodes/subspace/solver.hpp"

namespace sparseflow::subspace {

/// One sample whose code is not yet good enough.
struct Attempt {
  std::span<const float> sample;        ///< x, which is the sample over λ.
  std::span<const float> correlations;  ///< Q (x - u Q), at the u below.
  std::span<float> coefficients;        ///< u, to be improved in place. Zeros at first.
  int earlier_attempts;                 ///< After `kMaxDescents`, it counts as unconverged.
};

/// May be called from several threads at once.
using Improve = std::function<void(const Attempt&)>;

/// `prepare` does the work that the samples of one dictionary share. The basis outlives its result.
SolverType solver_from_steps(std::string name, std::function<Improve(const Basis&)> prepare);

}  // namespace sparseflow::subspace
