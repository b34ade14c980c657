#pragma once

#include <filesystem>

#include "pipeline/items.hpp"

namespace sparseflow {

/// A whitening of vectors: y = (x - mean) · matrix. The `LinearMap` is the way back.
struct Whitening : LinearMap {
  Matrix matrix = zeros(0, 0);
  Matrix variances = zeros(0, 0);  ///< One row: the data's along each principal axis, descending.

  struct Options {
    bool zca = true;  ///< Turns the result back into the input's axes.
    size_t keep = 0;
    double epsilon = 0;  ///< Added to each variance, as a share of their mean.
  };
  /// The file in a node's folder.
  static constexpr const char* kFile = "transform.npz";

  /// An axis along which the samples do not vary beyond rounding is mapped to zero.
  static Whitening fit(const std::vector<ConstView>& samples, const Options& options);
  static Whitening read(const std::filesystem::path& file);
  void write(const std::filesystem::path& file) const;
  void apply(ConstView vectors, View out) const;
};

/// Takes rows back through the maps, from the last to the first. Directions leave out the means.
Matrix mapped_back(Matrix rows, const std::vector<std::shared_ptr<const LinearMap>>& maps,
                   bool directions);

}  // namespace sparseflow
