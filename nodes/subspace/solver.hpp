#pragma once

#include "nodes/subspace/basis.hpp"
#include "nodes/subspace/math.hpp"

namespace sparseflow::subspace {

/// Codes with this gap are within 0.1% of the optimal energy, and teach a dictionary as well.
constexpr double kRoughTolerance = 0.03;

struct SolverOptions {
  double lambda = 1;
  Energy energy = Energy::e2;
  double tolerance = 1e-3;      ///< The relative duality gap that every sample must reach.
  double expected_samples = 0;  ///< In all calls together, which can make a longer set-up pay.
  bool residuals = false;       ///< Whether `Solution::residuals` would be of use.
};

struct Solution {
  SparseRows coefficients;  ///< Of the dictionary's atoms as given.
  std::vector<SampleReport> reports;
  std::shared_ptr<const void> on_device;  ///< See `Codes::on_device`.
  Matrix residuals = zeros(0, 0);  ///< If they were asked for, and the solver has them at hand.
};

/// Minimises E1 or E2 against one dictionary. `solve` may be called from several threads at once.
class Solver {
 public:
  virtual ~Solver() = default;
  virtual Solution solve(ConstView samples) const = 0;
};

/// A choice for the `solver` of `subspace_infer`. `make` is called for each snapshot of the
/// dictionary.
struct SolverType {
  std::string name;
  std::function<std::unique_ptr<Solver>(const Dictionary&, const SolverOptions&)> make;
};

/// Greedy block coordinate descent on the CPU, from a start by ADMM where the codes are dense.
std::unique_ptr<Solver> coordinate_solver(const Dictionary& dictionary,
                                          const SolverOptions& options);

/// L-BFGS on a smoothed norm.
SolverType lbfgs_solver();

Standard standard_of(const SolverOptions& options, const Basis& basis);

/// Refuses a sample so long against λ that float32 would overflow.
void check_scale(double sample_square_over_lambda_square, double lambda);

}  // namespace sparseflow::subspace
