#include "nodes/learning/sample_statistics.hpp"

#include <algorithm>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"

namespace sparseflow {
namespace {

constexpr size_t kParts = 16;
constexpr size_t kProbes = 32;
/// The parts differ if they explain this many times the variance that they would by chance,
constexpr double kLeastRatio = 2;
/// and beyond chance at least this share of it.
constexpr double kLeastShare = 1e-3;

/// The median of each value, over a few hundred of the rows.
std::vector<float> median_of(const std::vector<std::span<const float>>& rows) {
  const size_t count = std::min<size_t>(rows.size(), 255);
  std::vector<float> median(rows.front().size());
  std::vector<float> column(count);
  for (size_t j = 0; j < median.size(); ++j) {
    for (size_t i = 0; i < count; ++i) column[i] = rows[i * rows.size() / count][j];
    std::nth_element(column.begin(), column.begin() + count / 2, column.end());
    median[j] = column[count / 2];
  }
  return median;
}

/// The share of the values' variance that lies between their parts.
double share_between_parts(std::span<const float> values) {
  const Moments whole = moments(values);
  if (is_constant(whole, values.size())) return 0;
  double within = 0;
  for (size_t part = 0; part < kParts; ++part) {
    const size_t begin = part * values.size() / kParts;
    within += moments(values.subspan(begin, (part + 1) * values.size() / kParts - begin)).squares;
  }
  return 1 - within / whole.squares;
}

}  // namespace

double wild_limit(std::vector<double> sizes) {
  std::erase(sizes, 0);
  if (sizes.empty()) return INFINITY;
  const auto usual = sizes.begin() + static_cast<std::ptrdiff_t>(0.99 * (sizes.size() - 1));
  std::nth_element(sizes.begin(), usual, sizes.end());
  return 10 * *usual;
}

Matrix usual_samples(ConstView samples) {
  std::vector<std::span<const float>> rows;
  for (size_t i = 0; i < samples.rows; ++i) {
    if (!is_zero(samples.row(i))) rows.push_back(samples.row(i));
  }
  if (rows.empty()) return zeros(0, samples.cols);
  const std::vector<float> median = median_of(rows);
  std::vector<double> distances;
  std::vector<float> offset;
  for (const auto values : rows) {
    offset = median;
    add_scaled(-1, values, offset);
    distances.push_back(std::sqrt(squared_length(offset)));
  }
  const double limit = wild_limit(distances);
  Matrix kept = uninitialized(rows.size(), samples.cols);
  size_t stand_in = std::ranges::min_element(distances) - distances.begin();
  for (size_t i = 0; i < rows.size(); ++i) {
    if (distances[i] <= limit) stand_in = i;
    std::ranges::copy(rows[stand_in], row(kept, i).begin());
  }
  return kept;
}

bool is_ordered(ConstView samples) {
  Matrix centred = usual_samples(samples);
  const size_t count = centred.shape(0);
  if (count < 4 * kParts) return false;
  std::vector<float> mean(samples.cols);
  for (size_t i = 0; i < count; ++i) add_scaled(1.0F / count, row(centred, i), mean);
  Matrix probes = uninitialized(kProbes, samples.cols);
  for (size_t i = 0; i < count; ++i) add_scaled(-1, mean, row(centred, i));
  for (size_t k = 0; k < kProbes; ++k) {
    const auto probe = row(centred, (2 * k + 1) * count / (2 * kProbes));
    const double length = std::sqrt(squared_length(probe));
    shift_and_scale(probe, 0, length > 0 ? 1 / length : 0, row(probes, k));
  }
  Matrix products = uninitialized(kProbes, count);
  multiply(probes, transposed(centred), products);

  // The products show a change of the mean, and their sizes one of the covariance.
  double of_mean = 0;
  double of_covariance = 0;
  for (size_t k = 0; k < kProbes; ++k) {
    of_mean += share_between_parts(row(products, k)) / kProbes;
    for (float& product : row(products, k)) product = std::abs(product);
    of_covariance += share_between_parts(row(products, k)) / kProbes;
  }
  const double by_chance = (kParts - 1.0) / static_cast<double>(count - 1);
  const double share = std::max(of_mean, of_covariance);
  return share > kLeastRatio * by_chance && share - by_chance > kLeastShare;
}

}  // namespace sparseflow
