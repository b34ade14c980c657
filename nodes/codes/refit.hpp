#pragma once

#include "pipeline/items.hpp"

namespace sparseflow {

/// Fits samples by least squares on their active atoms. It holds scratch space for one thread.
class Refit {
 public:
  /// With `wiener`, the fit is repeated with each group held back as a Wiener filter would: by the
  /// noise's variance, taken from the first fit's residual, over the group's own in the fit before.
  Refit(ConstView atoms, size_t group_size, bool wiener)
      : atoms_(atoms), group_size_(group_size), wiener_(wiener) {}

  /// `active` lists whole groups, and at least one.
  void apply(std::span<const std::uint32_t> active, std::span<const float> sample,
             std::span<float> out);

 private:
  /// Sets `weights_`, with each diagonal entry raised by the share in `ridges_`.
  void solve(ViewOf<const double> gram);
  void damp(ViewOf<const double> gram, double noise);

  ConstView atoms_;
  size_t group_size_;
  bool wiener_;
  std::vector<double> rows_;
  std::vector<double> gram_;
  std::vector<double> system_;
  std::vector<double> ridges_;
  std::vector<double> weights_;
};

}  // namespace sparseflow
