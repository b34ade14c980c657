#pragma once

#include <filesystem>

#include "pipeline/archive.hpp"

namespace sparseflow::subspace {

/// How a learner's codes have used its dictionary lately.
class Tally {
 public:
  /// `width` is the finest that the histogram's bins may be.
  Tally(size_t groups, size_t group_size, double width)
      : group_size_(group_size), width_(width), uses_(groups) {}

  /// What came before is scaled by `keep`.
  void add(const SparseRows& codes, double keep);
  /// The share of the codes in which each group is active.
  std::vector<double> usage() const;
  /// The share of the coefficients in each bin, and of those that are exactly zero.
  std::string histogram_csv() const;
  void persist(Archive& archive);

 private:
  static constexpr size_t kBins = 256;

  size_t group_size_;
  double width_;  ///< Doubles whenever a coefficient falls outside the bins.
  double codes_ = 0;
  std::vector<double> uses_;
  std::vector<double> bins_ = std::vector<double>(kBins);
};

}  // namespace sparseflow::subspace
