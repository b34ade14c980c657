#include <algorithm>

#include "nodes/builtin.hpp"
#include "nodes/codes/code_transform.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "nodes/vectors/pca.hpp"

namespace sparseflow {
namespace {

/// Projects samples on the span of their active atoms.
class Refit {
 public:
  void project(ConstView atoms, std::span<const std::uint32_t> active,
               std::span<const float> sample, std::span<float> out) {
    // A ridge this small lets atoms depend on one another, and moves nothing in float32.
    constexpr double kRidge = 1e-11;
    const size_t count = active.size();
    const size_t length = sample.size();
    // With the sample as a last row, one product gives the system and its right side.
    rows_.resize((count + 1) * length);
    for (size_t k = 0; k < count; ++k) std::ranges::copy(atoms.row(active[k]), &rows_[k * length]);
    std::ranges::copy(sample, &rows_[count * length]);
    gram_.resize((count + 1) * (count + 1));
    const ViewOf<double> gram(gram_.data(), count + 1, count + 1, count + 1);
    upper_gram(ViewOf<double>(rows_.data(), count + 1, length, length), gram);
    for (size_t k = 0; k < count; ++k) {
      gram(k, k) = gram(k, k) > 0 ? gram(k, k) * (1 + kRidge) : 1;
      gram(count, k) = gram(k, count);
    }
    const ViewOf<double> weights = gram.row_range(count, count + 1).col_range(0, count);
    solve_positive(gram.row_range(0, count).col_range(0, count), weights);
    double* sum = &rows_[count * length];
    std::fill_n(sum, length, 0);
    for (size_t k = 0; k < count; ++k) {
      const double weight = weights(0, k);
      for (size_t j = 0; j < length; ++j) sum[j] += weight * rows_[k * length + j];
    }
    std::copy_n(sum, length, out.begin());
  }

 private:
  std::vector<double> rows_;
  std::vector<double> gram_;
};

/// An origin has room for what `normalize` removes above the first change of basis and below the
/// last.
void check_undoable(const Setup& setup) {
  size_t maps = setup.input.maps.size();
  for (auto step = setup.upstream.rbegin(); maps > 0; ++step) {
    if (step->type == "whiten_pca") --maps;
    if (step->type == "normalize" && maps < setup.input.maps.size()) {
      throw ConfigError(R"(it cannot undo "{}", which stands between two whiten_pca nodes)",
                        step->name);
    }
  }
}

class Reconstruct final : public CodeTransform {
 public:
  explicit Reconstruct(Setup& setup)
      : CodeTransform(setup, setup.input.maps.empty() ? setup.input.dimension
                                                      : setup.input.maps.front()->mean.size()),
        refit_(setup.params().flag("refit")),
        maps_(setup.input.maps) {
    check_undoable(setup);
  }

 private:
  void fill(const Codes& codes, size_t begin, Vectors& out) const override {
    const Matrix& atoms = codes.dictionary->atoms;
    Matrix values = zeros(out.size(), atoms.shape(1));
    Refit refit;
    for (size_t i = 0; i < out.size(); ++i) {
      const auto active = codes.coefficients.columns_of(begin + i);
      const auto vector = row(values, i);
      if (refit_ && !active.empty()) {
        refit.project(atoms, active, row(codes.samples->values, begin + i), vector);
      } else {
        subtract_rows(vector, atoms, active, codes.coefficients.values_of(begin + i), vector);
        scale(-1, vector);
      }
      if (!maps_.empty())
        restore(vector, out.origins[i].mapped_offset, out.origins[i].mapped_scale);
    }
    out.values = mapped_back(std::move(values), maps_, false);
    for (size_t i = 0; i < out.size(); ++i) {
      restore(row(out.values, i), out.origins[i].offset, out.origins[i].scale);
      clear_scaling(out.origins[i]);
    }
  }

  static void restore(std::span<float> vector, float offset, float factor) {
    for (float& value : vector) value = offset + factor * value;
  }

  bool refit_;
  std::vector<std::shared_ptr<const LinearMap>> maps_;
};

}  // namespace

NodeType reconstruct_type() {
  return {
      .name = "reconstruct",
      .help = "Multiplies codes by their dictionary, and undoes normalize and whiten_pca.",
      .inputs = {Kind::codes},
      .output = Kind::vectors,
      .params = {Param::flag(
                     "refit",
                     "First fits the active atoms by least squares, which undoes the shrinkage.")
                     .with_default(false)},
      .create = construct<Reconstruct>};
}

}  // namespace sparseflow
