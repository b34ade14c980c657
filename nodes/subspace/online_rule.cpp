#include <algorithm>

#include "nodes/learning/residuals.hpp"
#include "nodes/learning/sample_statistics.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/subspace/update_rule.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::subspace {
namespace {

/// The running mean of a block's curvature forgets over about this many samples.
constexpr double kCurvatureSamples = 2560;
/// Each use of a block adds this to the trace of its curvature, in units of λ². The penalty has
/// shrunk a faint coefficient to a small part of its sample, and would otherwise throw the atom far
/// past that.
constexpr float kCurvaturePerUse = 0.5F;
/// A pattern that is no stronger than this, in a batch of this many samples, is chance.
constexpr double kChanceStrength = 4;
constexpr double kChanceSamples = 256;
constexpr int kPowerIterations = 2;
/// Values that one thread updates at a time.
constexpr size_t kValuesPerTask = size_t{1} << 15;

/// 1 for most samples, and less for a wild one, which then counts as one at the limit would.
std::vector<float> sample_weights(ConstView samples) {
  std::vector<double> lengths(samples.rows);
  for (size_t i = 0; i < samples.rows; ++i) lengths[i] = std::sqrt(squared_length(samples.row(i)));
  const double limit = wild_limit(lengths);
  std::vector<float> weights(samples.rows, 1);
  for (size_t i = 0; i < samples.rows; ++i) {
    if (lengths[i] > limit) weights[i] = static_cast<float>(std::pow(limit / lengths[i], 2));
  }
  return weights;
}

/// Each block's step assumes that the others hold still. Where many serve one purpose, as all do
/// for the mean of raw pixels, their steps add up and overshoot. So this finds the strongest such
/// pattern in the codes by power iteration, and divides the gradient's part in it by its strength.
/// `curvature` is each atom's, for coefficients times `per_lambda`.
void damp_common_pattern(const SparseRows& codes, float per_lambda,
                         std::span<const float> curvature, View gradient) {
  const size_t count = codes.rows();
  std::vector<float> by_sample(count, 1 / std::sqrt(static_cast<float>(count)));
  std::vector<float> by_atom(curvature.size());
  const double harmless = kChanceStrength * std::max(1.0, kChanceSamples / count);
  double strength = 0;
  for (int round = 0; round < kPowerIterations; ++round) {
    std::ranges::fill(by_atom, 0);
    for (size_t i = 0; i < count; ++i) {
      const float weight = by_sample[i] * per_lambda;
      for (size_t k = codes.offsets[i]; k < codes.offsets[i + 1]; ++k)
        by_atom[codes.columns[k]] += weight * codes.values[k];
    }
    for (size_t j = 0; j < by_atom.size(); ++j) by_atom[j] /= curvature[j] > 0 ? curvature[j] : 1;
    for (size_t i = 0; i < count; ++i) {
      const auto columns = codes.columns_of(i);
      by_sample[i] = per_lambda * std::transform_reduce(
                                      columns.begin(), columns.end(), codes.values_of(i).begin(),
                                      0.0F, std::plus(), [&](std::uint32_t column, float value) {
                                        return by_atom[column] * value;
                                      });
    }
    strength = std::sqrt(squared_length(by_sample));
    if (!(strength > 0)) return;
    scale(static_cast<float>(1 / strength), by_sample);
  }
  if (strength <= harmless) return;

  std::vector<float> common(gradient.cols);
  double square = 0;
  for (size_t j = 0; j < by_atom.size(); ++j) {
    add_scaled(by_atom[j], gradient.row(j), common);
    square += curvature[j] * by_atom[j] * by_atom[j];
  }
  const double removed = (1 - harmless / strength) / square;
  for (size_t j = 0; j < by_atom.size(); ++j)
    add_scaled(static_cast<float>(-removed * curvature[j] * by_atom[j]), common, gradient.row(j));
}

/// One block's step. It keeps its working memory from one block to the next.
class BlockStep {
 public:
  BlockStep(size_t size, size_t dimension)
      : curvature_(size * size),
        vectors_(size * size),
        mixing_(size * size),
        moved_(uninitialized(size, dimension)) {}

  std::span<double> curvature() { return curvature_; }

  /// out = polar(atoms + weight curvature⁻¹ gradient). False if that has no full rank.
  bool take(ConstView atoms, ConstView gradient, double weight, View out) {
    const size_t n = atoms.rows;
    diagonalize(curvature_.data(), vectors_.data(), n);
    std::ranges::fill(mixing_, 0);
    for (size_t k = 0; k < n; ++k) {
      const double* vector = &vectors_[k * n];
      const double factor = weight / curvature_[k * (n + 1)];
      for (size_t i = 0; i < n; ++i) {
        for (size_t j = 0; j < n; ++j) mixing_[i * n + j] += factor * vector[i] * vector[j];
      }
    }
    mix_rows(mixing_.data(), gradient, moved_);
    add_scaled(1, {atoms.data, moved_.size()}, {moved_.data(), moved_.size()});
    for (size_t i = 0; i < n; ++i) {
      for (size_t j = 0; j <= i; ++j)
        curvature_[i * n + j] = curvature_[j * n + i] = dot(row(moved_, i), row(moved_, j));
    }
    if (!polar_mixing(curvature_.data(), vectors_.data(), mixing_.data(), n)) return false;
    mix_rows(mixing_.data(), moved_, out);
    return true;
  }

 private:
  std::vector<double> curvature_;
  std::vector<double> vectors_;
  std::vector<double> mixing_;
  Matrix moved_;
};

/// For codes S and residuals R, the gradient is G = SᵀR, and a block's curvature is its own part of
/// SᵀS. Each block moves along its rows of G over a running mean of that curvature. A step with a
/// weight of 1 would take it to its optimum for the batch, so the weight has no unit.
class CpuOnlineRule final : public UpdateRule {
 public:
  CpuOnlineRule(size_t atoms, size_t dimension, size_t block)
      : atoms_(atoms), dimension_(dimension), block_(block) {}

  void start(Dictionary first, bool /*trained*/) override {
    dictionary_ = share(std::move(first));
    mean_curvature_.assign(atoms_ * block_, 0);
  }

  // The sums are G, and then each block's curvature, both in units of λ².
  size_t summary_size() const override { return atoms_ * (dimension_ + block_); }

  void summarize(const Codes& batch, double lambda, std::span<float> sums) const override {
    const SparseRows& codes = batch.coefficients;
    const View gradient(sums.data(), atoms_, dimension_, dimension_);
    const std::span<float> curvature = sums.last(atoms_ * block_);
    const auto per_lambda = static_cast<float>(1 / lambda);
    const std::vector<float> weights = sample_weights(batch.samples->values);
    // λ² may be beyond the range of float32, so G is divided by λ before the sum and after it.
    Matrix residuals = residuals_of(batch);
    for (size_t i = 0; i < codes.rows(); ++i) {
      scale(weights[i] * per_lambda, row(residuals, i));
      add_curvature(codes.columns_of(i), codes.values_of(i), per_lambda, weights[i], curvature);
    }
    add_code_products(codes, residuals, gradient);
    const ConstView atoms = batch.dictionary->atoms;
    for_blocks(atoms_, rows_per_task(), [&](size_t begin, size_t end) {
      for (size_t j = begin; j < end; ++j) {
        const auto own = gradient.row(j);
        scale(per_lambda, own);
        // A move within the block's own span changes nothing once the block is orthonormal again.
        for (size_t m = j - j % block_; m < j - j % block_ + block_; ++m)
          add_scaled(static_cast<float>(-dot(own, atoms.row(m))), atoms.row(m), own);
      }
    });
    damp_common_pattern(codes, per_lambda, diagonal_of(curvature), gradient);
  }

  std::vector<float> update(const Codes& /*batch*/, std::span<const float> sums,
                            const Step& step) override {
    const ConstView gradient(sums.data(), atoms_, dimension_, dimension_);
    const std::span<const float> curvature = sums.last(atoms_ * block_);
    const auto samples = static_cast<double>(step.samples);
    const double fresh = 1 - std::exp(-samples / kCurvatureSamples);
    const ConstView old = dictionary_->atoms;
    Matrix atoms = uninitialized(atoms_, dimension_);
    for_blocks(atoms_, rows_per_task(), [&](size_t begin, size_t end) {
      BlockStep block(block_, dimension_);
      for (size_t first = begin; first < end; first += block_) {
        const float* own = &curvature[first * block_];
        double* mean = &mean_curvature_[first * block_];
        const double share = mean[0] > 0 ? fresh : 1;
        for (size_t k = 0; k < block_ * block_; ++k) {
          mean[k] += share * (own[k] / samples - mean[k]);
          // However small the mean, no step then goes past the batch's own optimum.
          block.curvature()[k] = (1 - step.weight) * mean[k] * samples + step.weight * own[k];
        }
        const size_t last = first + block_;
        const View out = View(atoms).row_range(first, last);
        if (own[0] == 0 || step.weight == 0 ||
            !block.take(old.row_range(first, last), gradient.row_range(first, last), step.weight,
                        out))
          std::copy_n(&old(first, 0), block_ * dimension_, out.data);
      }
    });
    set_atoms(std::move(atoms));
    return diagonal_of(curvature);
  }

  void replace(std::span<const size_t> groups, ConstView atoms) override {
    Matrix all = dictionary_->atoms;
    replace_groups(groups, atoms, all);
    set_atoms(std::move(all));
    const size_t values = dictionary_->group_size * block_;
    for (const size_t group : groups) std::fill_n(&mean_curvature_[group * values], values, 0);
  }

  DictionaryPtr snapshot() const override { return dictionary_; }

  void persist(Archive& archive) override {
    Matrix atoms = dictionary_->atoms;
    archive("atoms", atoms);
    if (archive.loading()) set_atoms(std::move(atoms));
    if (archive.since_format(4)) archive("mean_curvature", mean_curvature_);
  }

 private:
  /// A code lists whole groups.
  void add_curvature(std::span<const std::uint32_t> columns, std::span<const float> values,
                     float per_lambda, float weight, std::span<float> curvature) const {
    const float per_use = kCurvaturePerUse / block_;
    for (size_t k = 0; k < columns.size(); k += block_) {
      float* own = &curvature[columns[k] * block_];
      for (size_t m = 0; m < block_; ++m, own += block_) {
        const float factor = weight * (per_lambda * values[k + m]);
        for (size_t n = 0; n < block_; ++n) own[n] += factor * (per_lambda * values[k + n]);
        own[m] += per_use;
      }
    }
  }

  std::vector<float> diagonal_of(std::span<const float> products) const {
    std::vector<float> diagonal(atoms_);
    for (size_t j = 0; j < atoms_; ++j) diagonal[j] = products[j * block_ + j % block_];
    return diagonal;
  }

  size_t rows_per_task() const { return block_ * (1 + kValuesPerTask / (block_ * dimension_)); }

  void set_atoms(Matrix atoms) {
    dictionary_ = share(Dictionary{std::move(atoms), dictionary_->group_size, dictionary_->scale});
  }

  size_t atoms_;
  size_t dimension_;
  size_t block_;
  DictionaryPtr dictionary_;
  std::vector<double> mean_curvature_;  ///< For each block and one sample; 0 until it is used.
};

}  // namespace

std::unique_ptr<UpdateRule> cpu_online_rule(size_t atoms, size_t dimension, size_t block) {
  return std::make_unique<CpuOnlineRule>(atoms, dimension, block);
}

void replace_groups(std::span<const size_t> groups, ConstView atoms, View dictionary) {
  const size_t size = atoms.rows / groups.size();
  for (size_t i = 0; i < atoms.rows; ++i)
    std::ranges::copy(atoms.row(i), dictionary.row(groups[i / size] * size + i % size).begin());
}

}  // namespace sparseflow::subspace
