#pragma once

#include <cmath>

#include "nodes/subspace/basis.hpp"

namespace sparseflow::subspace {

/// The length ‖s_g A_g‖ of each group's part of a reconstruction.
class Amplitudes {
 public:
  Amplitudes(ConstView atoms, size_t group_size) : size_(group_size) {
    for (size_t first = 0; first < atoms.rows; first += size_) {
      const std::vector<double> gram = gram_of(atoms.row_range(first, first + size_));
      grams_.insert(grams_.end(), gram.begin(), gram.end());
    }
  }

  /// Calls `use(row, group, its coefficients, amplitude)` for the active groups of these rows. A
  /// code lists each of its groups whole.
  template <class Use>
  void for_each(const SparseRows& codes, size_t begin, size_t end, Use use) const {
    for (size_t i = begin; i < end; ++i) {
      for (size_t k = codes.offsets[i]; k < codes.offsets[i + 1]; k += size_) {
        const size_t group = codes.columns[k] / size_;
        const auto s = std::span(codes.values).subspan(k, size_);
        const double* gram = &grams_[group * size_ * size_];
        double square = 0;
        for (const double a : s) {
          for (const double b : s) square += a * b * *gram++;
        }
        use(i, group, s, std::sqrt(std::max(square, 0.0)));
      }
    }
  }

 private:
  size_t size_;
  std::vector<double> grams_;
};

}  // namespace sparseflow::subspace
