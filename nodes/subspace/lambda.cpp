#include "nodes/subspace/lambda.hpp"

#include <algorithm>

#include "nodes/learning/sample_statistics.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow::subspace {
namespace {

/// Float32 cannot certify codes once λ is under about 1/4000 of a vector's length.
constexpr double kLeastPerLength = 1e-3;
/// Whitened vectors measure 1 only to within about this.
constexpr double kSnap = 0.02;

}  // namespace

std::optional<double> lambda_for(const Vectors& samples) {
  const Matrix usual = usual_samples(samples.values);
  const size_t count = usual.shape(0);
  const size_t length = usual.shape(1);
  if (count == 0) return std::nullopt;
  double squares = 0;
  double variances = 0;
  for (size_t i = 0; i < count; ++i) {
    const double square = squared_length(row(usual, i));
    const Moments level = moments(row(usual, i));
    squares += square;
    variances += is_constant(level, length) ? 0 : level.squares / static_cast<double>(length - 1);
  }
  const double least = kLeastPerLength * std::sqrt(squares / count);

  std::vector<float> thresholds(samples.size());
  std::ranges::transform(samples.origins, thresholds.begin(), &Origin::threshold);
  std::ranges::sort(thresholds);
  if (const double median = thresholds[thresholds.size() / 2]; median > 0)
    return std::max(least, median);

  // The values of a flat vector, or of one with a single value, are measured from zero.
  const double spread = std::sqrt((variances > 0 ? variances : squares / length) / count);
  return std::abs(spread - 1) <= kSnap ? 1 : std::max(least, spread);
}

}  // namespace sparseflow::subspace
