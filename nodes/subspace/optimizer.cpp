#include "nodes/subspace/optimizer.hpp"

#include <algorithm>

#include "nodes/numeric/kernels.hpp"
#include "pipeline/error.hpp"

namespace sparseflow::subspace {
namespace {

class SteppedSolver final : public Solver {
 public:
  SteppedSolver(const Dictionary& dictionary, const SolverOptions& options,
                const std::function<Improve(const Basis&)>& prepare)
      : basis_(dictionary, options.energy),
        standard_(standard_of(options, basis_)),
        improve_(prepare(basis_)) {}

  Solution solve(ConstView samples) const override {
    Solution solution;
    solution.reports.resize(samples.rows);
    solution.coefficients = rows_in_blocks(samples.rows, 1, [&](size_t i, size_t /*end*/) {
      return solve_one(samples.row(i), solution.reports[i]);
    });
    return solution;
  }

 private:
  SparseRows solve_one(std::span<const float> sample, SampleReport& report) const {
    std::vector<float> x(sample.size());
    const double square = squared_length(sample) / (standard_.lambda * standard_.lambda);
    check_scale(square, standard_.lambda);
    shift_and_scale(sample, 0, 1 / standard_.lambda, x);
    std::vector<float> u(basis_.rows.shape(0));
    std::vector<float> c(u.size());
    std::vector<float> residual(x.size());
    for (int attempts = 0;; ++attempts) {
      SparseRows code = settle(u);
      std::vector<float> weights(code.columns.size());
      std::ranges::transform(code.columns, weights.begin(), [&](size_t j) { return u[j]; });
      subtract_rows(x, basis_.rows, code.columns, weights, residual);
      for (size_t j = 0; j < c.size(); ++j)
        c[j] = static_cast<float>(dot(row(basis_.rows, j), residual));
      report = judge(terms_of(u, c), squared_length(residual), static_cast<float>(square),
                     code.columns.size() / basis_.group_size, standard_);
      if (report.settled || attempts == kMaxDescents) return code;
      improve_({x, c, u, attempts});
      if (first_not_finite(u) < u.size())
        throw DataError("its solver gave a coefficient that is not finite");
    }
  }

  /// Gives the code of the atoms in float32, and moves the coefficients to exactly that code.
  SparseRows settle(std::span<float> u) const {
    const size_t size = basis_.group_size;
    SparseRows code;
    for (size_t g = 0; g < basis_.limits.size(); ++g) {
      const size_t first = g * size;
      if (squared_length(u.subspan(first, size)) == 0) continue;
      for (size_t m = 0; m < size; ++m) code.add(first + m, 0);
      basis_.settle(g, standard_.lambda, &u[first], &code.values[code.values.size() - size]);
    }
    code.end_row();
    return code;
  }

  GapTerms terms_of(std::span<const float> u, std::span<const float> c) const {
    const size_t size = basis_.group_size;
    double penalty = 0;
    double worst = 0;
    for (size_t g = 0; g < basis_.limits.size(); ++g) {
      const double limit = basis_.limits[g];
      penalty += limit * std::sqrt(squared_length(u.subspan(g * size, size)));
      worst = std::max(worst, squared_length(c.subspan(g * size, size)) / (limit * limit));
    }
    return {static_cast<float>(penalty), static_cast<float>(dot(u, c)), static_cast<float>(worst)};
  }

  Basis basis_;
  Standard standard_;
  Improve improve_;
};

}  // namespace

SolverType solver_from_steps(std::string name, std::function<Improve(const Basis&)> prepare) {
  return {std::move(name), [prepare = std::move(prepare)](const Dictionary& dictionary,
                                                          const SolverOptions& options) {
            return std::make_unique<SteppedSolver>(dictionary, options, prepare);
          }};
}

}  // namespace sparseflow::subspace
