#include <algorithm>

#include "nodes/learning/residuals.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/subspace/amplitudes.hpp"
#include "nodes/subspace/update_rule.hpp"
#include "pipeline/error.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::subspace {
namespace {

constexpr double kTargetAngle = 0.1;

/// E2's penalty adds λ Σ s_gᵀ s_g / ‖s_g A_g‖ times A_g. Gives those K × K matrices, one below the
/// other.
Matrix penalty_mixing(ConstView atoms, size_t size, double lambda, const SparseRows& codes) {
  Matrix mixing = zeros(atoms.rows, size);
  Amplitudes(atoms, size)
      .for_each(codes, 0, codes.rows(),
                [&](size_t /*sample*/, size_t group, std::span<const float> s, double amplitude) {
                  for (size_t i = 0; amplitude > 0 && i < size * size; ++i) {
                    mixing(group * size + i / size, i % size) +=
                        static_cast<float>(lambda * s[i / size] * s[i % size] / amplitude);
                  }
                });
  return mixing;
}

class GradientRule final : public UpdateRule {
 public:
  GradientRule(Energy energy, double rate) : energy_(energy), rate_(rate) {}

  void start(Dictionary first, bool /*trained*/) override { dictionary_ = std::move(first); }

  std::vector<float> update(const Codes& batch, std::span<const float> /*sums*/,
                            const Step& step) override {
    const SparseRows& codes = batch.coefficients;
    std::vector<float> usage(dictionary_.atoms.shape(0));
    for (size_t k = 0; k < codes.values.size(); ++k)
      usage[codes.columns[k]] += std::pow(codes.values[k] / step.lambda, 2);
    if (!is_zero(usage)) {
      descend(energy_gradient(dictionary_.atoms, dictionary_.group_size, energy_, step.lambda,
                              batch.samples->values, codes));
    }
    return usage;
  }

  void replace(std::span<const size_t> groups, ConstView atoms) override {
    replace_groups(groups, atoms, dictionary_.atoms);
  }

  DictionaryPtr snapshot() const override { return share(dictionary_); }
  std::optional<double> rate() const override { return rate_; }

  void persist(Archive& archive) override {
    archive("atoms", dictionary_.atoms);
    archive("rate", rate_);
  }

 private:
  void descend(Matrix gradient) {
    Matrix& atoms = dictionary_.atoms;
    double alignment = 0;
    double square = 0;
    for (size_t i = 0; i < atoms.shape(0); ++i) {
      const auto stepped = row(gradient, i);
      scale(static_cast<float>(-rate_), stepped);
      add_scaled(1, row(atoms, i), stepped);
      const double length = std::sqrt(squared_length(stepped));
      if (!std::isfinite(length))
        throw DataError("the gradient is beyond the range of float32; normalize the vectors");
      alignment += dot(row(atoms, i), stepped);
      square += length * length;
      if (length > 0) shift_and_scale(stepped, 0, 1 / length, row(atoms, i));
    }
    rate_ *= alignment > std::cos(kTargetAngle) * std::sqrt(square * atoms.shape(0)) ? 1.01 : 0.99;
  }

  Energy energy_;
  double rate_;
  Dictionary dictionary_;
};

}  // namespace

Matrix energy_gradient(ConstView atoms, size_t group_size, Energy energy, double lambda,
                       ConstView samples, const SparseRows& codes) {
  const Matrix residuals = residuals_of(samples, atoms, codes);
  const SparseRows by_atom = codes.transposed(atoms.rows);
  const Matrix mixing = energy == Energy::e2 ? penalty_mixing(atoms, group_size, lambda, codes)
                                             : zeros(atoms.rows, 0);
  Matrix gradient = zeros(atoms.rows, atoms.cols);
  for_blocks(atoms.rows, 256, [&](size_t begin, size_t end) {
    for (size_t j = begin; j < end; ++j) {
      const auto sum = row(gradient, j);
      subtract_rows(sum, residuals, by_atom.columns_of(j), by_atom.values_of(j), sum);
      for (size_t m = 0; m < mixing.shape(1); ++m)
        add_scaled(mixing(j, m), atoms.row(j - j % group_size + m), sum);
    }
  });
  return gradient;
}

std::unique_ptr<UpdateRule> gradient_rule(Energy energy, double rate) {
  return std::make_unique<GradientRule>(energy, rate);
}

}  // namespace sparseflow::subspace
