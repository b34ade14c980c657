#include "nodes/classify/linear_svm.hpp"

#include <algorithm>
#include <atomic>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "pipeline/parallel.hpp"
#include "pipeline/random.hpp"

namespace sparseflow::classify {
namespace {

/// The descent ends when no margin is off by more than this.
constexpr double kTolerance = 0.02;
constexpr int kMostPasses = 1000;

/// The weights w = Σ β x, held as themselves.
struct OwnWeights {
  const SparseRows& vectors;
  std::vector<double> weights;

  double product(size_t i) const {
    double sum = 0;
    for (auto k = vectors.offsets[i]; k < vectors.offsets[i + 1]; ++k)
      sum += weights[vectors.columns[k]] * vectors.values[k];
    return sum;
  }
  void add(size_t i, double step) {
    for (auto k = vectors.offsets[i]; k < vectors.offsets[i + 1]; ++k)
      weights[vectors.columns[k]] += step * vectors.values[k];
  }
};

/// The same, held as their products with all vectors.
struct SpanWeights {
  const Matrix& gram;
  std::vector<float> products;

  double product(size_t i) const { return products[i]; }
  void add(size_t i, double step) { add_scaled(static_cast<float>(step), row(gram, i), products); }
};

struct Row {
  size_t index;
  double sign;
  double curvature;
  double alpha = 0;
};

/// Coordinate descent on the dual, ½ ‖Σ α y (x, 1)‖² + ‖α‖² / 4C - Σ α with α ≥ 0 (Hsieh et al.
/// 2008). Rows that are well outside the margin rest until the others have settled. False if it
/// did not converge.
template <class Held>
bool descend(std::vector<Row>& rows, double cost, Held held) {
  Random random(1);
  double bias = 0;
  double last_worst = INFINITY;
  size_t awake = rows.size();
  for (int pass = 0; pass < kMostPasses; ++pass) {
    const bool all = awake == rows.size();
    double worst = 0;
    for (size_t k = 0; k < awake;) {
      std::swap(rows[k], rows[k + random.below(awake - k)]);
      Row& now = rows[k];
      const double slope = now.sign * (held.product(now.index) + bias) - 1 + now.alpha / (2 * cost);
      if (now.alpha == 0 && slope > last_worst) {
        std::swap(now, rows[--awake]);
        continue;
      }
      ++k;
      const double step = std::max(-now.alpha, -slope / now.curvature);
      if (step == 0) continue;
      worst = std::max(worst, std::abs(slope));
      now.alpha += step;
      bias += step * now.sign;
      held.add(now.index, step * now.sign);
    }
    if (worst <= kTolerance && all) return true;
    if (worst <= kTolerance) awake = rows.size();
    last_worst = worst;
  }
  return false;
}

/// X Xᵀ, from dense slabs of X's columns.
Matrix gram_of(const SparseRows& vectors, size_t dimension) {
  constexpr size_t kSlab = 1024;
  constexpr size_t kBand = 256;
  const size_t count = vectors.rows();
  Matrix gram = zeros(count, count);
  Matrix storage = uninitialized(count, kSlab);
  std::vector<std::uint64_t> next = vectors.offsets;
  for (size_t left = 0; left < dimension; left += kSlab) {
    const View slab = View(storage).col_range(0, std::min(kSlab, dimension - left));
    for_blocks(count, kBand, [&](size_t top, size_t bottom) {
      for (size_t i = top; i < bottom; ++i) {
        std::ranges::fill(slab.row(i), 0);
        for (auto& k = next[i]; k < vectors.offsets[i + 1] && vectors.columns[k] < left + kSlab;
             ++k) {
          slab(i, vectors.columns[k] - left) = vectors.values[k];
        }
      }
    });
    for_blocks(count, kBand, [&](size_t top, size_t bottom) {
      multiply(slab.row_range(top, bottom), transposed(slab.row_range(0, bottom)),
               View(gram).row_range(top, bottom).col_range(0, bottom), 1, 1);
    });
  }
  mirror_lower(gram);
  return gram;
}

bool span_is_better(const SparseRows& vectors, size_t dimension, size_t classes, double cost) {
  const auto count = static_cast<double>(vectors.rows());
  const double filled = vectors.values.size() / count;
  // For each class the descent reads every value about 30 times, at a hundredth of a matrix
  // product's speed.
  if (count > filled || count * dimension > 3000.0 * classes * filled) return false;
  double longest = 0;
  for (size_t i = 0; i < vectors.rows(); ++i) {
    longest = std::max(longest, squared_length(vectors.values_of(i)));
  }
  // The dual's ridge must outweigh float32's rounding of the products.
  return 1 / (4 * cost) > 1e-4 * longest && longest < 1e30;
}

}  // namespace

std::vector<float> scores_of(const Weights& weights, const SparseRows& vectors, size_t i) {
  const auto columns = vectors.columns_of(i);
  const auto values = vectors.values_of(i);
  std::vector<float> scores(weights.shape(0));
  for (size_t c = 0; c < scores.size(); ++c) {
    const auto w = row(weights, c);
    double sum = w.back();
    for (size_t k = 0; k < values.size(); ++k) sum += w[columns[k]] * values[k];
    scores[c] = static_cast<float>(sum);
  }
  return scores;
}

SvmTrainer::SvmTrainer(const SparseRows& vectors, size_t dimension, std::vector<size_t> classes,
                       size_t class_count, double cost)
    : vectors_(vectors),
      dimension_(dimension),
      classes_(std::move(classes)),
      class_count_(class_count),
      cost_(cost),
      gram_(span_is_better(vectors, dimension, class_count, cost) ? gram_of(vectors, dimension)
                                                                  : zeros(0, 0)) {}

SvmTrainer::Result SvmTrainer::train(std::span<const size_t> rows) const {
  std::vector<Row> start;
  for (const size_t i : rows)
    start.push_back({i, 0, squared_length(vectors_.values_of(i)) + 1 + 1 / (2 * cost_)});
  Weights weights = uninitialized(class_count_, dimension_ + 1);
  std::atomic<bool> converged = true;
  for_blocks(class_count_, 1, [&](size_t c, size_t /*end*/) {
    std::vector<Row> dual = start;
    for (Row& one : dual) one.sign = classes_[one.index] == c ? 1 : -1;
    OwnWeights own{vectors_, std::vector<double>(dimension_ + 1)};
    const bool settled =
        uses_span() ? descend(dual, cost_, SpanWeights{gram_, std::vector<float>(vectors_.rows())})
                    : descend(dual, cost_, own);
    if (!settled) converged = false;
    for (const Row& one : dual) {
      if (one.alpha > 0) own.add(one.index, one.alpha * one.sign);
      own.weights.back() += one.alpha * one.sign;
    }
    std::ranges::copy(own.weights, row(weights, c).begin());
  });
  return {std::move(weights), converged};
}

}  // namespace sparseflow::classify
