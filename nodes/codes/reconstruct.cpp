#include "nodes/builtin.hpp"
#include "nodes/codes/code_transform.hpp"
#include "nodes/codes/refit.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/vectors/pca.hpp"

namespace sparseflow {
namespace {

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
        wiener_(setup.params().flag("wiener")),
        group_size_(setup.input.group_size),
        maps_(setup.input.maps) {
    if (wiener_ && !refit_) throw ConfigError(R"("wiener" needs "refit" to be true)");
    check_undoable(setup);
  }

 private:
  void fill(const Codes& codes, size_t begin, Vectors& out) const override {
    const Matrix& atoms = codes.dictionary->atoms;
    Matrix values = zeros(out.size(), atoms.shape(1));
    Refit refit(atoms, group_size_, wiener_);
    for (size_t i = 0; i < out.size(); ++i) {
      const auto active = codes.coefficients.columns_of(begin + i);
      const auto vector = row(values, i);
      if (refit_ && !active.empty()) {
        refit.apply(active, row(codes.samples->values, begin + i), vector);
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
  bool wiener_;
  size_t group_size_;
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
                     .with_default(false),
                 Param::flag("wiener",
                             "For noisy data: the refit holds back groups that hardly stand out "
                             "from its residual.")
                     .with_default(false)},
      .create = construct<Reconstruct>};
}

}  // namespace sparseflow
