#include "nodes/classify/linear_svm.hpp"

#include <linear.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::classify {
namespace {

/// liblinear stops when no margin is off by more than about this.
constexpr double kTolerance = 0.1;

/// Rows in liblinear's layout.
class Rows {
 public:
  /// `values` counts those of all rows.
  Rows(size_t rows, size_t values, size_t dimension) : dimension_(dimension) {
    nodes_.reserve(values + rows);
    starts_.push_back(nodes_.data());
  }

  void add(size_t column, double value) { nodes_.push_back({static_cast<int>(column + 1), value}); }
  void end_row() {
    nodes_.push_back({-1, 0});
    starts_.push_back(nodes_.data() + nodes_.size());
  }

  /// May be called from several threads, which take turns.
  std::vector<double> solve(std::vector<double> signs, double cost) {
    const problem data{static_cast<int>(signs.size()), static_cast<int>(dimension_), signs.data(),
                       const_cast<feature_node**>(starts_.data()), -1};
    parameter settings{};
    settings.solver_type = L2R_L2LOSS_SVC_DUAL;
    settings.eps = kTolerance;
    settings.C = cost;
#if LIBLINEAR_VERSION >= 240
    settings.regularize_bias = 1;
#endif
    // The solver draws its order of rows from rand(), which the whole process shares.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    std::srand(1);
    static bool gave_up = false;
    gave_up = false;
    set_print_string_function([](const char* text) {
      gave_up = gave_up || std::strstr(text, "max number of iterations") != nullptr;
    });
    const auto release = [](model* trained) { free_and_destroy_model(&trained); };
    const std::unique_ptr<model, decltype(release)> trained(::train(&data, &settings));
    converged_ = converged_ && !gave_up;
    // With labels of ±1, liblinear's weights are those of +1.
    return {trained->w, trained->w + dimension_};
  }

  bool converged() const { return converged_; }

 private:
  bool converged_ = true;
  size_t dimension_;
  std::vector<feature_node> nodes_;
  std::vector<feature_node*> starts_;
};

/// The lower triangle of X Xᵀ, from dense slabs of X's columns.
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
  return gram;
}

bool span_is_better(const SparseRows& vectors, size_t dimension, size_t classes, double cost) {
  const auto count = static_cast<double>(vectors.rows());
  const double filled = vectors.values.size() / count;
  // For each class liblinear reads every value about 30 times, at a hundredth of a matrix
  // product's speed.
  if (count > filled || count * dimension > 3000.0 * classes * filled) return false;
  double longest = 0;
  for (size_t i = 0; i < vectors.rows(); ++i) {
    longest = std::max(longest, squared_length(vectors.values_of(i)));
  }
  // The ridge of `train_in_span` must outweigh float32's rounding of the products.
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
  return uses_span() ? train_in_span(rows) : train_directly(rows);
}

std::vector<double> SvmTrainer::signs(std::span<const size_t> rows, size_t positive) const {
  std::vector<double> result;
  for (const size_t i : rows) result.push_back(classes_[i] == positive ? 1 : -1);
  return result;
}

SvmTrainer::Result SvmTrainer::train_directly(std::span<const size_t> rows) const {
  size_t values = rows.size();
  for (const size_t i : rows) values += vectors_.values_of(i).size();
  Rows data(rows.size(), values, dimension_ + 1);
  for (const size_t i : rows) {
    for (auto k = vectors_.offsets[i]; k < vectors_.offsets[i + 1]; ++k) {
      data.add(vectors_.columns[k], vectors_.values[k]);
    }
    data.add(dimension_, 1);
    data.end_row();
  }
  Weights weights = uninitialized(class_count_, dimension_ + 1);
  for (size_t c = 0; c < class_count_; ++c)
    std::ranges::copy(data.solve(signs(rows, c), cost_), row(weights, c).begin());
  return {std::move(weights), data.converged()};
}

/// With L Lᵀ = X Xᵀ + 1 + I / 4C, the rows of L and a cost of 2C pose the same problem: its dual
/// has X Xᵀ + 1 + I / 2C. If v solves it, then β = v L⁻¹, w = β X and b = Σ β.
SvmTrainer::Result SvmTrainer::train_in_span(std::span<const size_t> rows) const {
  const size_t n = rows.size();
  MatrixOf<double> storage = uninitialized<double>(n, n);
  const ViewOf<double> factor(storage);
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = 0; j <= i; ++j) factor(i, j) = gram_(rows[i], rows[j]) + 1.0;
    factor(i, i) += 1 / (4 * cost_);
  }
  cholesky(factor);
  Rows data(n, n * (n + 1) / 2, n);
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = 0; j <= i; ++j) data.add(j, factor(i, j));
    data.end_row();
  }
  Weights weights = uninitialized(class_count_, dimension_ + 1);
  for_blocks(class_count_, 1, [&](size_t c, size_t /*end*/) {
    std::vector<double> v = data.solve(signs(rows, c), 2 * cost_);
    std::vector<double> sums(dimension_ + 1);
    for (size_t i = n; i-- > 0;) {
      const double beta = v[i] / factor(i, i);
      for (size_t j = 0; j < i; ++j) v[j] -= beta * factor(i, j);
      for (auto k = vectors_.offsets[rows[i]]; k < vectors_.offsets[rows[i] + 1]; ++k) {
        sums[vectors_.columns[k]] += beta * vectors_.values[k];
      }
      sums.back() += beta;
    }
    std::ranges::copy(sums, row(weights, c).begin());
  });
  return {std::move(weights), data.converged()};
}

}  // namespace sparseflow::classify
