#include "nodes/llc/conjugate_gradients.hpp"

#include <algorithm>

#include "nodes/numeric/kernels.hpp"

namespace sparseflow::llc {
namespace {

/// About where a direct solve becomes the cheaper one.
constexpr int kMaxIterations = 48;

/// y = x + beta y
void extend(std::span<const float> x, float beta, std::span<float> y) {
  for (size_t j = 0; j < x.size(); ++j) y[j] = x[j] + beta * y[j];
}

}  // namespace

std::vector<bool> conjugate_gradients(const RowSystems& systems, Matrix& solutions,
                                      Matrix residuals, std::span<const float> tolerances) {
  const size_t rows = solutions.shape(0);
  Matrix directions = zeros(rows, solutions.shape(1));
  Matrix known = directions;
  Matrix work = directions;
  std::vector<double> products(rows);
  std::vector<bool> converged(rows);
  for (int iteration = 0;; ++iteration) {
    systems.precondition(residuals, work);
    for (size_t i = 0; i < rows; ++i) {
      converged[i] = converged[i] || squared_length(row(work, i)) <= tolerances[i] * tolerances[i];
      if (converged[i]) continue;
      const double product = dot(row(residuals, i), row(work, i));
      const auto beta = static_cast<float>(iteration == 0 ? 0 : product / products[i]);
      products[i] = product;
      extend(row(work, i), beta, row(directions, i));
      extend(row(residuals, i), beta, row(known, i));
    }
    if (iteration == kMaxIterations || std::count(converged.begin(), converged.end(), false) == 0) {
      return converged;
    }
    systems.apply(directions, known, work);
    for (size_t i = 0; i < rows; ++i) {
      if (converged[i]) continue;
      const auto alpha = static_cast<float>(products[i] / dot(row(directions, i), row(work, i)));
      add_scaled(alpha, row(directions, i), row(solutions, i));
      add_scaled(-alpha, row(work, i), row(residuals, i));
    }
  }
}

}  // namespace sparseflow::llc
