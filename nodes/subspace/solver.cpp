#include "nodes/subspace/solver.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "nodes/subspace/splitting.hpp"
#include "pipeline/error.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::subspace {
namespace {

constexpr size_t kBlock = 256;  ///< Samples that share their matrix products.

/// Samples that one thread takes at a time. Their codes do not depend on it, so it can follow the
/// number of threads.
size_t share_of(size_t samples) {
  return std::clamp<size_t>(samples / current_threads() / 4 * 4, 8, 64);
}

/// Samples on which the descent is tried, to see whether a block's codes are dense.
constexpr size_t kProbes = 4;

/// A basis's splittings, each made when a block first wants it.
class Splittings {
 public:
  explicit Splittings(const PackedBasis& basis) : basis_(basis) {}

  const Splitting& with(float rho) const {
    const std::scoped_lock lock(mutex_);
    const Splitting* sibling = made_.empty() ? nullptr : &made_.begin()->second;
    return made_.try_emplace(rho, basis_, rho, sibling).first->second;
  }

 private:
  const PackedBasis& basis_;
  mutable std::mutex mutex_;
  mutable std::map<float, Splitting> made_;
};

/// Iterative refinement. The descent works on a rounded Gram matrix; after it, the residual and its
/// correlations are recomputed from the coefficients that the caller will get. Those decide the
/// certificate, and a sample that misses it descends again from there.
class BlockSolve {
 public:
  BlockSolve(const Basis& basis, const PackedBasis& packed, const Standard& standard,
             ConstView samples, std::span<SampleReport> reports, View final_residuals)
      : basis_(basis),
        packed_(packed),
        standard_(standard),
        reports_(reports),
        final_residuals_(final_residuals),
        storage_(samples.rows, 2 * packed.rows.stride + 3 * Aligned<>::stride_for(packed.width)),
        scaled_(carve(samples.cols)),
        residuals_(carve(samples.cols)),
        start_correlations_(carve(packed.width)),
        correlations_(carve(packed.width)),
        coefficients_(carve(packed.width)),
        squares_(samples.rows),
        codes_(samples.rows),
        open_(samples.rows) {
    std::iota(open_.begin(), open_.end(), 0);
    std::fill_n(coefficients_.data, samples.rows * coefficients_.stride, 0);
    for (size_t i = 0; i < samples.rows; ++i) {
      squares_[i] = squared_length(samples.row(i)) / (standard.lambda * standard.lambda);
      check_scale(squares_[i], standard.lambda);
      shift_and_scale(samples.row(i), 0, 1 / standard.lambda, scaled_.row(i));
    }
  }

  /// Dense codes start from a splitting: those that would take the descent over `most_steps`.
  SparseRows run(const Splittings& splittings, double most_steps) {
    for (int descents = 0; !open_.empty(); ++descents) {
      const View correlations =
          (descents == 0 ? start_correlations_ : correlations_).row_range(0, open_.size());
      const View residuals = (descents == 0 ? scaled_ : residuals_).row_range(0, open_.size());
      packed_.panels.multiply(residuals, correlations);
      std::vector<Descent> work = check(residuals, correlations);
      if (descents == kMaxDescents) break;
      const Pace pace(standard_, packed_.groups, descents);
      size_t descended = 0;
      if (descents == 0 && work.size() > 2 * kProbes) {
        if (descend(packed_, std::span(work).first(kProbes), pace, kProbes * most_steps)) {
          descended = kProbes;
        } else {
          approach(splittings.with(Splitting::rho_for(packed_, work)), work);
        }
      }
      for_blocks(work.size(), share_of(work.size()), [&](size_t begin, size_t end) {
        const size_t first = std::max(begin, descended);
        descend(packed_, std::span(work).subspan(first, end - first), pace);
        settle_share(begin, end);
      });
    }
    SparseRows all;
    size_t values = 0;
    for (const Code& code : codes_) values += code.values.size();
    all.reserve(values);
    for (const Code& code : codes_) {
      all.columns.insert(all.columns.end(), code.columns.begin(), code.columns.end());
      all.values.insert(all.values.end(), code.values.begin(), code.values.end());
      all.end_row();
    }
    return all;
  }

 private:
  struct Code {
    std::vector<std::uint32_t> columns;
    std::vector<float> values;
  };

  View carve(size_t cols) {
    const size_t stride = Aligned<>::stride_for(cols);
    float* start = storage_.data + std::exchange(carved_, carved_ + storage_.rows * stride);
    return {start, storage_.rows, cols, stride};
  }

  /// Brings the open samples near their optimum, and gives them their correlations there.
  void approach(const Splitting& splitting, std::span<Descent> work) {
    const float accuracy = 2.5F * std::max(standard_.tolerance, 1e-3F) * standard_.smallest_limit;
    for_blocks(work.size(), share_of(work.size()), [&](size_t begin, size_t end) {
      const auto share = work.subspan(begin, end - begin);
      splitting.approach(share, accuracy);
      splitting.correlate(share, correlations_.row_range(begin, end));
    });
    for (size_t k = 0; k < work.size(); ++k) work[k].correlations = &correlations_(k, 0);
  }

  /// Reports on each open sample, and leaves open the ones that need more work.
  std::vector<Descent> check(ConstView residuals, ConstView correlations) {
    std::vector<Descent> work;
    for (size_t k = 0; k < open_.size(); ++k) {
      const size_t i = open_[k];
      const Descent sample{start_correlations_.row(i).data(), correlations.row(k).data(),
                           coefficients_.row(i).data(), static_cast<float>(squares_[i])};
      const GapTerms terms = gap_terms(packed_, sample);
      const double residual_square =
          terms.penalty > 0 ? squared_length(residuals.row(k)) : squares_[i];
      const auto active = static_cast<std::uint32_t>(codes_[i].values.size() / basis_.group_size);
      reports_[i] = judge(terms, residual_square, sample.sample_square, active, standard_);
      if (final_residuals_.rows > 0)
        shift_and_scale(residuals.row(k), 0, standard_.lambda, final_residuals_.row(i));
      if (reports_[i].settled) continue;
      open_[work.size()] = i;
      work.push_back(sample);
    }
    open_.resize(work.size());
    return work;
  }

  /// Settles the open samples from `begin` to `end`, and gives them their residuals.
  void settle_share(size_t begin, size_t end) {
    SparseRows planar;
    std::vector<std::uint32_t> active;
    for (size_t k = begin; k < end; ++k) {
      (this->*settle_for(basis_.group_size))(open_[k], active, planar);
      if (k == begin) planar.reserve(2 * (end - begin) * planar.values.size());
    }
    // A strip of the basis stays in the cache for all the samples.
    constexpr size_t kStrip = 128;
    for (size_t left = 0; left < scaled_.cols; left += kStrip) {
      const auto strip = [&](View whole) {
        return whole.col_range(left, std::min(left + kStrip, whole.cols));
      };
      for (size_t k = begin; k < end; ++k) {
        subtract_rows(strip(scaled_).row(open_[k]), strip(packed_.rows),
                      planar.columns_of(k - begin), planar.values_of(k - begin),
                      strip(residuals_).row(k));
      }
    }
  }

  using Settle = void (BlockSolve::*)(size_t, std::vector<std::uint32_t>&, SparseRows&);
  static Settle settle_for(size_t size) {
    return size == 1   ? &BlockSolve::settle<1>
           : size == 2 ? &BlockSolve::settle<2>
           : size == 4 ? &BlockSolve::settle<4>
           : size == 8 ? &BlockSolve::settle<8>
                       : &BlockSolve::settle<0>;
  }

  /// Writes a sample's code in float32, and moves its coefficients to exactly that code, which it
  /// adds to `rows`. The group size is `kFixed` unless that is 0.
  template <size_t kFixed>
  void settle(size_t i, std::vector<std::uint32_t>& active, SparseRows& rows) {
    const size_t size = kFixed > 0 ? kFixed : basis_.group_size;
    const size_t groups = packed_.groups;
    float* u = coefficients_.row(i).data();
    active.assign(groups, 0);
    for (size_t m = 0; m < size; ++m) {
      for (size_t g = 0; g < groups; ++g) active[g] |= u[m * packed_.slots + g] != 0 ? 1 : 0;
    }
    // Listed in place and without a branch, which would be mispredicted for each active group.
    size_t count = 0;
    for (size_t g = 0; g < groups; ++g) {
      const size_t found = active[g];
      active[count] = g;
      count += found;
    }
    Code& code = codes_[i];
    code.columns.resize(count * size);
    code.values.resize(count * size);
    rows.columns.resize(rows.columns.size() + count * size);
    rows.values.resize(rows.columns.size());
    rows.end_row();
    const auto planar = std::span(rows.columns).last(count * size);
    const auto weights = std::span(rows.values).last(count * size);
    for (size_t a = 0; a < count; ++a) {
      const size_t g = active[a];
      const size_t first = a * size;
      for (size_t m = 0; m < size; ++m) {
        code.columns[first + m] = g * size + m;
        planar[first + m] = m * packed_.slots + g;
        weights[first + m] = u[planar[first + m]];
      }
      basis_.settle<kFixed>(g, standard_.lambda, &weights[first], &code.values[first]);
    }
    for (size_t k = 0; k < planar.size(); ++k) u[planar[k]] = weights[k];
  }

  const Basis& basis_;
  const PackedBasis& packed_;
  const Standard& standard_;
  std::span<SampleReport> reports_;
  View final_residuals_;  ///< Empty if they are not wanted.
  /// One block, because malloc keeps that for the next batch where it would return five to the
  /// system.
  Aligned<> storage_;
  size_t carved_ = 0;
  View scaled_;
  View residuals_;  ///< Row k belongs to sample open_[k], as in correlations_.
  View start_correlations_;
  View correlations_;
  View coefficients_;
  std::vector<double> squares_;
  std::vector<Code> codes_;
  std::vector<size_t> open_;
};

class CoordinateSolver final : public Solver {
 public:
  CoordinateSolver(const Dictionary& dictionary, const SolverOptions& options)
      : basis_(dictionary, options.energy),
        packed_(basis_),
        splittings_(packed_),
        standard_(standard_of(options, basis_)),
        expected_samples_(options.expected_samples),
        residuals_(options.residuals) {}

  Solution solve(ConstView samples) const override {
    require_length(samples, basis_.rows);
    const double most_steps =
        Splitting::break_even(packed_, std::fmax(samples.rows, expected_samples_));
    Solution solution;
    solution.reports.resize(samples.rows);
    if (residuals_) solution.residuals = uninitialized(samples.rows, samples.cols);
    solution.coefficients = rows_in_blocks(samples.rows, kBlock, [&](size_t begin, size_t end) {
      return BlockSolve(basis_, packed_, standard_, samples.row_range(begin, end),
                        std::span(solution.reports).subspan(begin, end - begin),
                        residuals_ ? View(solution.residuals).row_range(begin, end) : View())
          .run(splittings_, most_steps);
    });
    return solution;
  }

 private:
  Basis basis_;
  PackedBasis packed_;
  Splittings splittings_;
  Standard standard_;
  double expected_samples_;
  bool residuals_;
};

}  // namespace

std::unique_ptr<Solver> coordinate_solver(const Dictionary& dictionary,
                                          const SolverOptions& options) {
  const size_t atoms = dictionary.atoms.shape(0);
  const size_t size = dictionary.group_size;
  if (atoms == 0 || size == 0 || size > kMaxGroupSize || atoms % size != 0) {
    throw ConfigError("{} atoms do not divide into groups of {}, which must be from 1 to {}", atoms,
                      size, kMaxGroupSize);
  }
  if (!(options.lambda > 0 && options.tolerance > 0)) {
    throw ConfigError("lambda is {} and the tolerance {}, but both must be above 0", options.lambda,
                      options.tolerance);
  }
  return std::make_unique<CoordinateSolver>(dictionary, options);
}

Standard standard_of(const SolverOptions& options, const Basis& basis) {
  return {options.lambda, static_cast<float>(options.tolerance), std::ranges::min(basis.limits)};
}

void check_scale(double sample_square_over_lambda_square, double lambda) {
  const double ratio = std::sqrt(sample_square_over_lambda_square);
  if (ratio < 1e12) return;
  throw DataError(
      "a vector has length {:.3g}, too large for float32 beside lambda {}; normalize the vectors, "
      "or raise lambda",
      ratio * lambda, lambda);
}

}  // namespace sparseflow::subspace
