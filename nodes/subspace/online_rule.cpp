#include <algorithm>
#include <numeric>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/packed_rows.hpp"
#include "nodes/subspace/basis.hpp"
#include "nodes/subspace/math.hpp"
#include "nodes/subspace/update_rule.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::subspace {
namespace {

constexpr size_t kSlab = 256;   ///< Samples that are absorbed at a time.
constexpr size_t kStrip = 128;  ///< Their columns that stay in cache while every atom reads them.
constexpr size_t kPanel = 64;   ///< Atoms whose targets come from one matrix product.

/// sums = decay sums - factor weights rows. Codes are sparse enough for this to beat a dense
/// product. Of `symmetric` sums, only the lower triangle is sure to be set.
void accumulate(const SparseRows& weights, ConstView rows, float factor, float decay,
                bool symmetric, View sums) {
  for_blocks(rows.cols, kStrip, [&](size_t left, size_t right) {
    const Aligned<> strip(rows.rows, right - left);
    for (size_t i = 0; i < rows.rows; ++i) {
      std::copy_n(&rows(i, left), strip.cols, strip.row(i).data());
      if (factor != 1) scale(factor, strip.row(i));
    }
    for (size_t j = symmetric ? left : 0; j < sums.rows; ++j) {
      const auto sum = sums.col_range(left, right).row(j);
      if (decay != 1) scale(decay, sum);
      subtract_rows(sum, strip, weights.columns_of(j), weights.values_of(j), sum);
    }
  });
}

class CpuOnlineRule final : public UpdateRule {
 public:
  CpuOnlineRule(size_t block, double lambda)
      : block_(block), scale_(static_cast<float>(1 / lambda)) {}

  std::vector<float> absorb(const Codes& batch, float keep) override {
    std::vector<float> usage =
        add_products(batch, keep, state_.code_products, state_.sample_products);
    mirror_lower(state_.code_products);
    return usage;
  }

  // The sums are UᵀX, and then the lower triangle of UᵀU.
  size_t summary_size() const override { return state_.atoms.size() + atoms() * (atoms() + 1) / 2; }

  void summarize(const Codes& batch, std::span<float> sums) const override {
    Matrix products = zeros(atoms(), atoms());
    const size_t dimension = state_.atoms.shape(1);
    add_products(batch, 1, products, {sums.data(), atoms(), dimension, dimension});
    float* next = &sums[state_.atoms.size()];
    for (size_t i = 0; i < atoms(); ++i) next = std::copy_n(&products(i, 0), i + 1, next);
  }

  std::vector<float> absorb_summed(std::span<const float> sums, float keep) override {
    const auto decay_and_add = [&](std::span<float> kept) {
      scale(keep, kept);
      add_scaled(1, sums.first(kept.size()), kept);
      sums = sums.subspan(kept.size());
    };
    decay_and_add({state_.sample_products.data(), state_.sample_products.size()});
    std::vector<float> usage;
    for (size_t i = 0; i < atoms(); ++i) {
      usage.push_back(sums[i]);
      decay_and_add(row(state_.code_products, i).first(i + 1));
    }
    mirror_lower(state_.code_products);
    return usage;
  }

  void sweep() override {
    const size_t panel = std::max(block_, kPanel / block_ * block_);
    PackedRows columns(transposed(state_.atoms));
    for (size_t begin = 0; begin < atoms(); begin += panel) {
      sweep_panel(begin, std::min(atoms(), begin + panel), columns);
    }
  }

  DictionaryPtr snapshot(size_t group_size) const override {
    return share(Dictionary{.atoms = state_.atoms, .group_size = group_size});
  }

  void edit(const std::function<void(RuleState&)>& change) override { change(state_); }

 private:
  size_t atoms() const { return state_.atoms.shape(0); }

  /// Sets only the lower triangle of UᵀU, and returns its diagonal.
  std::vector<float> add_products(const Codes& batch, float keep, View of_codes,
                                  View of_samples) const {
    const size_t count = batch.samples->size();
    std::vector<float> usage(atoms());
    for (size_t begin = 0; begin < count; begin += kSlab) {
      const size_t end = std::min(count, begin + kSlab);
      SparseRows codes;
      codes.append(batch.coefficients, begin, end);
      scale(scale_, codes.values);
      const Matrix dense = codes.dense(usage.size());
      SparseRows by_atom = codes.transposed(usage.size());
      for (size_t j = 0; j < usage.size(); ++j) usage[j] += squared_length(by_atom.values_of(j));
      scale(-1, by_atom.values);
      const float decay = begin == 0 ? keep : 1;
      accumulate(by_atom, dense, 1, decay, true, of_codes);
      accumulate(by_atom, ConstView(batch.samples->values).row_range(begin, end), scale_, decay,
                 false, of_samples);
    }
    return usage;
  }

  /// One product gives B - C Q for the whole panel. Each block then corrects its own rows of that
  /// for the moves of the blocks before it, and adds its own part of C Q back.
  void sweep_panel(size_t begin, size_t end, PackedRows& columns) {
    const View atoms = View(state_.atoms).row_range(begin, end);
    const ConstView products = ConstView(state_.code_products).row_range(begin, end);
    Matrix targets = uninitialized(atoms.rows, atoms.cols);
    std::copy_n(&state_.sample_products(begin, 0), targets.size(), targets.data());
    columns.multiply(products, targets, -1, true);

    // A finished block's rows hold new minus old atoms; the current block's hold minus the old.
    const Aligned<> moves(atoms.rows, atoms.cols);
    for (size_t i = 0; i < atoms.rows; ++i) shift_and_scale(atoms.row(i), 0, -1, moves.row(i));
    std::vector<std::uint32_t> rows(atoms.rows);
    std::iota(rows.begin(), rows.end(), 0);
    for (size_t first = 0; first < atoms.rows; first += block_) {
      const size_t last = first + block_;
      float usage = 0;
      for (size_t i = first; i < last; ++i) usage += products(i, begin + i);
      for (size_t i = first; i < last; ++i) {
        subtract_rows(row(targets, i), moves, std::span(rows).first(last),
                      products.row(i).subspan(begin, last), row(targets, i));
        add_scaled(kInertia * usage, atoms.row(i), row(targets, i));
      }
      orthonormalize(ConstView(targets).row_range(first, last), atoms.row_range(first, last));
      for (size_t i = first; i < last; ++i) add_scaled(1, atoms.row(i), moves.row(i));
    }
    columns.set_columns(begin, transposed(atoms));
  }

  size_t block_;
  float scale_;
  RuleState state_;
};

}  // namespace

std::unique_ptr<UpdateRule> cpu_online_rule(size_t block, double lambda) {
  return std::make_unique<CpuOnlineRule>(block, lambda);
}

}  // namespace sparseflow::subspace
