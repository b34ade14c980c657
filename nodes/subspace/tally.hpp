#pragma once

#include <filesystem>

#include "pipeline/archive.hpp"

namespace sparseflow::subspace {

/// How a learner's codes have used its dictionary lately.
class Tally {
 public:
  Tally(size_t groups, size_t group_size)
      : groups_(groups), group_size_(group_size), uses_(groups) {}

  /// Forgets all codes. Those to come were made with this λ.
  void reset(double lambda);
  /// The counts of a batch, which can be summed over batches. `count` may run beside other calls.
  size_t counts_size() const { return 1 + groups_ + kWidths * (1 + kBins); }
  void count(const SparseRows& codes, double lambda, std::span<float> counts) const;
  /// What came before is scaled by `keep`.
  void add(std::span<const float> counts, double keep);
  /// The share of the codes in which each group is active.
  std::vector<double> usage() const;
  /// The share of the coefficients in each bin, and of those that are exactly zero.
  std::string histogram_csv() const;
  void persist(Archive& archive);

 private:
  static constexpr size_t kBins = 256;
  /// A batch is counted in bins of one of this many widths, each twice the one before.
  static constexpr size_t kWidths = 24;
  static constexpr double kFinestPerLambda = 1.0 / 64;

  const size_t groups_;
  const size_t group_size_;
  double finest_ = 0;
  double width_ = 0;  ///< Doubles whenever a coefficient falls outside the bins.
  double codes_ = 0;
  std::vector<double> uses_;
  std::vector<double> bins_ = std::vector<double>(kBins);
};

}  // namespace sparseflow::subspace
