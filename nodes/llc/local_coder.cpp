#include "nodes/llc/local_coder.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "nodes/llc/affine_fit.hpp"
#include "nodes/llc/conjugate_gradients.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"

namespace sparseflow::llc {
namespace {

constexpr size_t kBlock = 128;
constexpr float kSupportCut = 0.01F;
/// The first solve's condition number is 1 / min d. Past this it is solved directly.
constexpr float kLeastLocality = 0.02F;
/// The refit's condition number is at most 1 + 1 / λ. Below this it is solved directly.
constexpr double kLeastIterativeLambda = 5e-4;

/// Shifts the values so that they sum to `sum`.
void set_sum(std::span<float> values, double sum) {
  const float excess = (std::reduce(values.begin(), values.end()) - sum) / values.size();
  for (float& value : values) value -= excess;
}

/// The projection on vectors that are zero outside `support` and sum to zero.
void project(std::span<const float> in, std::span<const std::uint32_t> support,
             std::span<float> out) {
  std::ranges::fill(out, 0);
  if (support.empty()) return;
  double sum = 0;
  for (const auto j : support) sum += in[j];
  const auto mean = static_cast<float>(sum / support.size());
  for (const auto j : support) out[j] = in[j] - mean;
}

}  // namespace

LocalCoder::LocalCoder(DictionaryPtr dictionary, double sigma, double lambda, float tolerance)
    : dictionary_(std::move(dictionary)),
      words_(dictionary_->atoms),
      lambda_(lambda),
      tolerance_(tolerance),
      sigma_(sigma * dictionary_->scale / words_.unit()),
      penalty_(lambda * std::pow(dictionary_->scale / words_.unit(), 2)),
      rows_(words_.points()),
      columns_(transposed(words_.points())) {
  // Rounding in the ridge map grows as the root of trace / penalty.
  if (penalty_ > 1e-8 * words_.points().shape(0))
    ridge_.emplace(ridge_map(words_.points(), penalty_));
}

SparseRows LocalCoder::code(ConstView samples) const {
  require_length(samples, dictionary_->atoms);
  return rows_in_blocks(samples.rows, kBlock, [&](size_t begin, size_t end) {
    return code_block(samples.row_range(begin, end));
  });
}

SparseRows LocalCoder::code_block(ConstView samples) const {
  const Matrix centred = words_.centre(samples);
  const Matrix distances = words_.squared_distances(centred);
  const Matrix local = local_codes(samples, centred, distances);
  SparseRows codes;
  for (size_t i = 0; i < samples.rows; ++i) {
    const auto code = row(local, i);
    for (size_t j = 0; j < code.size(); ++j) {
      if (std::abs(code[j]) > kSupportCut) codes.add(j, 0);
    }
    codes.end_row();
  }
  refit(samples, centred, distances, codes);
  return codes;
}

/// Minimises ‖x - c B‖² + penalty Σ d_j c_j², with d = exp((distance - largest distance) / σ). The
/// case d = 1 has a closed form that the batch shares; it is the start and the preconditioner.
Matrix LocalCoder::local_codes(ConstView samples, const Matrix& centred,
                               const Matrix& distances) const {
  const size_t count = samples.rows;
  const size_t words = distances.shape(1);
  Matrix locality = uninitialized(count, words);
  std::vector<float> tolerances(count);
  std::vector<bool> solved(count);
  const auto decay = static_cast<float>(std::min(1 / sigma_, 1e30));
  for (size_t i = 0; i < count; ++i) {
    const auto d = row(locality, i);
    for (size_t j = 0; j < words; ++j) d[j] = std::sqrt(std::max(0.0F, distances(i, j)));
    const float largest = std::ranges::max(d);
    for (float& value : d) value = std::exp((value - largest) * decay);
    const float least = std::ranges::min(d);
    tolerances[i] = least < kLeastLocality ? INFINITY : tolerance_ * least;
  }

  Matrix codes = uninitialized(count, words);
  if (ridge_) {
    ridge_->multiply(centred, codes);
    Matrix residuals = uninitialized(count, words);
    for (size_t i = 0; i < count; ++i) set_sum(row(codes, i), 1);
    for (size_t k = 0; k < codes.size(); ++k) {
      residuals.data()[k] = (1 - locality.data()[k]) * codes.data()[k];
    }
    Matrix image = Matrix::from_shape(centred.shape());
    const RowSystems systems{[&](const Matrix& in, Matrix& out) {
                               out = in;
                               columns_.multiply(in, image);
                               ridge_->multiply(image, out, -1, true);
                               for (size_t i = 0; i < count; ++i) set_sum(row(out, i), 0);
                             },
                             [&](const Matrix& in, const Matrix& known, Matrix& out) {
                               for (size_t k = 0; k < in.size(); ++k) {
                                 out.data()[k] =
                                     known.data()[k] - (1 - locality.data()[k]) * in.data()[k];
                               }
                             }};
    solved = conjugate_gradients(systems, codes, std::move(residuals), tolerances);
  }

  AffineFit fit;
  std::vector<std::uint32_t> all(words);
  std::iota(all.begin(), all.end(), 0);
  std::vector<double> penalties(words);
  const double penalty = penalty_ * words_.unit() * words_.unit();
  for (size_t i = 0; i < count; ++i) {
    if (solved[i] && std::isfinite(tolerances[i])) continue;
    for (size_t j = 0; j < words; ++j) penalties[j] = penalty * locality(i, j);
    fit.load(dictionary_->atoms, all, samples.row(i));
    fit.solve(penalties, row(codes, i));
  }
  return codes;
}

/// Fills in the values of `codes`: minimises ‖x - c B‖² + λ trace ‖c‖² on each row's support.
void LocalCoder::refit(ConstView samples, const Matrix& centred, const Matrix& distances,
                       SparseRows& codes) const {
  const size_t count = samples.rows;
  Matrix dense = zeros(count, distances.shape(1));
  std::vector<bool> solved(count);
  std::vector<float> tolerances(count, tolerance_);
  if (lambda_ >= kLeastIterativeLambda) {
    std::vector<float> inverse_ridges(count);
    for (size_t i = 0; i < count; ++i) {
      const auto support = codes.columns_of(i);
      double trace = 0;
      for (const auto j : support) {
        trace += distances(i, j);
        dense(i, j) = 1.0F / support.size();
      }
      // A support that is tight beside the whole codebook has its distances lost in rounding.
      const bool tight = trace <= 0.02 * support.size() * (1 + squared_length(row(centred, i)));
      inverse_ridges[i] = tight ? 0 : static_cast<float>(1 / (lambda_ * trace));
      if (tight) tolerances[i] = INFINITY;
    }
    // The systems are divided by their ridge, so a residual's length bounds the code's error.
    Matrix image = centred;
    Matrix raw = Matrix::from_shape(dense.shape());
    const auto correlate = [&](Matrix& out) {
      rows_.multiply(image, raw);
      for (size_t i = 0; i < count; ++i) {
        scale(inverse_ridges[i], row(raw, i));
        project(row(raw, i), codes.columns_of(i), row(out, i));
      }
    };
    Matrix residuals = Matrix::from_shape(dense.shape());
    columns_.multiply(dense, image, -1, true);
    correlate(residuals);
    const RowSystems systems{[](const Matrix& in, Matrix& out) { out = in; },
                             [&](const Matrix& in, const Matrix& /*known*/, Matrix& out) {
                               columns_.multiply(in, image);
                               correlate(out);
                               add_scaled(1, {in.data(), in.size()}, {out.data(), out.size()});
                             }};
    solved = conjugate_gradients(systems, dense, std::move(residuals), tolerances);
  }

  AffineFit fit;
  for (size_t i = 0; i < count; ++i) {
    const auto support = codes.columns_of(i);
    const auto values = std::span(codes.values).subspan(codes.offsets[i], support.size());
    if (solved[i] && std::isfinite(tolerances[i])) {
      for (size_t k = 0; k < support.size(); ++k) values[k] = dense(i, support[k]);
    } else if (!support.empty()) {
      fit.solve(lambda_ * fit.load(dictionary_->atoms, support, samples.row(i)), values);
    }
  }
}

SparseRows neighbor_codes(ConstView words, const NeighborSearch& search, ConstView samples,
                          size_t neighbors, double beta) {
  return rows_in_blocks(samples.rows, 256, [&](size_t begin, size_t end) {
    const auto nearest = search.nearest(samples.row_range(begin, end), neighbors);
    SparseRows codes;
    codes.columns.assign(nearest.begin(), nearest.end());
    codes.values.resize(nearest.size());
    AffineFit fit;
    for (size_t i = 0; i < end - begin; ++i) {
      fit.solve(beta * fit.load(words, row(nearest, i), samples.row(begin + i)),
                std::span(codes.values).subspan(i * neighbors, neighbors));
      codes.offsets.push_back((i + 1) * neighbors);
    }
    return codes;
  });
}

}  // namespace sparseflow::llc
