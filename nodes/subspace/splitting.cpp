#include "nodes/subspace/splitting.hpp"

#include <algorithm>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "nodes/numeric/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nodes/subspace/splitting.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseflow::subspace::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;

/// Takes `image`, the last change through P, off d. Then moves t, shrinks it to give u, and leaves
/// in `image` the next change. Returns ‖d‖².
float split_step(const PackedBasis& basis, float rho, float* HWY_RESTRICT t, float* HWY_RESTRICT d,
                 float* HWY_RESTRICT u, float* HWY_RESTRICT image) {
  const Floats f;
  const auto relaxation = hn::Set(f, 1.8F);
  auto total = hn::Zero(f);
  for (size_t slot = 0; slot < basis.slots; slot += hn::Lanes(f)) {
    auto square = hn::Set(f, 1e-30F);
    for (size_t i = slot; i < basis.width; i += basis.slots) {
      const auto way = hn::LoadU(f, d + i) - hn::LoadU(f, image + i);
      const auto point = hn::MulAdd(relaxation, way, hn::LoadU(f, t + i));
      hn::StoreU(way, f, d + i);
      hn::StoreU(point, f, t + i);
      square = hn::MulAdd(point, point, square);
      total = hn::MulAdd(way, way, total);
    }
    const auto cut = hn::LoadU(f, &basis.limits[slot]) / (hn::Set(f, rho) * hn::Sqrt(square));
    const auto factor = hn::Max(hn::Set(f, 1) - cut, hn::Zero(f));
    for (size_t i = slot; i < basis.width; i += basis.slots) {
      const auto way = hn::LoadU(f, d + i);
      const auto shrunk = factor * hn::LoadU(f, t + i);
      const auto moved = shrunk - hn::LoadU(f, u + i);
      const auto lagging = hn::NegMulAdd(relaxation, way, moved);
      hn::StoreU(shrunk, f, u + i);
      hn::StoreU(way + lagging, f, d + i);
      hn::StoreU(moved + lagging, f, image + i);
    }
  }
  return hn::GetLane(hn::SumOfLanes(f, total));
}

/// Parts the correlations over ρ into t, which shrinks to zero, and the rest.
void split_start(const PackedBasis& basis, float rho, const float* c, float* t, float* rest) {
  const Floats f;
  for (size_t slot = 0; slot < basis.slots; slot += hn::Lanes(f)) {
    auto square = hn::Zero(f);
    for (size_t i = slot; i < basis.width; i += basis.slots)
      square = hn::MulAdd(hn::LoadU(f, c + i), hn::LoadU(f, c + i), square);
    const auto limit = hn::LoadU(f, &basis.limits[slot]);
    const auto share = limit / hn::Max(hn::Sqrt(square), limit);
    for (size_t i = slot; i < basis.width; i += basis.slots) {
      const auto whole = hn::LoadU(f, c + i) * hn::Set(f, 1 / rho);
      hn::StoreU(share * whole, f, t + i);
      hn::StoreU(hn::NegMulAdd(share, whole, whole), f, rest + i);
    }
  }
}

}  // namespace sparseflow::subspace::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseflow::subspace {
namespace {

constexpr int kMostSteps = 200;
/// By then the changes are small. A sample that has stopped sooner is left to the descent.
constexpr int kRefreshStep = 14;

bool in_two_factors(const PackedBasis& basis) { return basis.width >= 2 * basis.rows.cols; }

}  // namespace

HWY_EXPORT(split_step);
HWY_EXPORT(split_start);

Splitting::Splitting(const PackedBasis& basis, float rho, const Splitting* sibling)
    : basis_(basis),
      rho_(rho),
      columns_(sibling != nullptr ? sibling->columns_
                                  : std::make_shared<const PackedRows>(transposed(basis.rows))) {
  const Matrix ridge = ridge_map(basis.rows, rho);
  if (in_two_factors(basis)) {
    Matrix columns = uninitialized(ridge.shape(1), ridge.shape(0));
    for (size_t i = 0; i < ridge.shape(0); ++i) {
      for (size_t j = 0; j < ridge.shape(1); ++j) columns(j, i) = ridge(i, j);
    }
    factors_.emplace_back(columns);
    factors_.emplace_back(basis.rows);
    return;
  }
  Matrix whole = uninitialized(basis.width, basis.width);
  multiply(basis.rows, transposed(ridge), whole);
  factors_.emplace_back(whole);
}

float Splitting::rho_for(const PackedBasis& basis, std::span<const Descent> samples) {
  // About a group's limit over the size of a vector's values, and so of its coefficients.
  double exponent = std::log2(basis.rows.cols) / 2;
  for (const Descent& sample : samples)
    exponent -= std::log2(sample.sample_square) / 2 / samples.size();
  for (size_t g = 0; g < basis.groups; ++g) exponent += std::log2(basis.limits[g]) / basis.groups;
  return std::exp2(std::clamp(std::round(exponent), -7.0, 2.0));
}

double Splitting::break_even(const PackedBasis& basis, double samples) {
  // Costs are in multiplications of the rounded product, as measured with AVX2.
  const double width = basis.width;
  const double dimension = basis.rows.cols;
  // More steps are needed where the basis is over four times overcomplete.
  const double count = 28 * std::sqrt(std::max(1.0, width / (4 * dimension)));
  const double steps =
      count * width * (std::min(width, 2 * dimension) + 80) + 6 * width * dimension;
  const double set_up = 6 * width * dimension * std::min(width, dimension);
  // A Gram matrix of over 1 MiB comes from beyond a core's own cache.
  const double streaming = (2 * width * width > 0x1p20 ? 9 : 6) * width * basis.pairs;
  const double descent_step = streaming + 700.0 * basis.group_size;
  return (steps + set_up / samples) / descent_step;
}

void Splitting::correlate(std::span<const Descent> samples, View out) const {
  const Aligned<> images(samples.size(), basis_.rows.cols);
  for (size_t k = 0; k < samples.size(); ++k)
    std::copy_n(samples[k].coefficients, out.cols, &out(k, 0));
  columns_->multiply(out, images);
  for (size_t k = 0; k < samples.size(); ++k)
    std::copy_n(samples[k].start_correlations, out.cols, &out(k, 0));
  basis_.panels.multiply(images, out, -1, true);
}

void Splitting::approach(std::span<const Descent> samples, float accuracy) const {
  const size_t width = basis_.width;
  // Row k of each belongs to sample open[k].
  const Aligned<> points(samples.size(), width);
  const Aligned<> ways(samples.size(), width);
  const Aligned<> changes(samples.size(), width);
  const Aligned<> between(samples.size(), basis_.rows.cols);
  std::vector<Descent> open(samples.begin(), samples.end());
  for (size_t k = 0; k < open.size(); ++k) {
    HWY_DYNAMIC_DISPATCH(split_start)
    (basis_, rho_, open[k].start_correlations, &points(k, 0), &ways(k, 0));
    std::ranges::copy(ways.row(k), &changes(k, 0));
    std::fill_n(open[k].coefficients, width, 0);
  }
  const float enough = width * std::pow(accuracy / (1 + rho_), 2);
  for (int step = 0; step < kMostSteps && !open.empty(); ++step) {
    View in = changes.row_range(0, open.size());
    if (step == kRefreshStep) {
      // d = (I - P) (c / ρ + u - t)
      correlate(open, in);
      for (size_t k = 0; k < open.size(); ++k) {
        for (size_t i = 0; i < width; ++i)
          in(k, i) = in(k, i) / rho_ + open[k].coefficients[i] - points(k, i);
        std::ranges::copy(in.row(k), &ways(k, 0));
      }
    }
    if (factors_.size() > 1) {
      factors_.front().multiply(in, between.row_range(0, in.rows));
      in = between.row_range(0, in.rows);
    }
    factors_.back().multiply(in, changes.row_range(0, in.rows));
    for (size_t k = open.size(); k-- > 0;) {
      const float square = HWY_DYNAMIC_DISPATCH(split_step)(
          basis_, rho_, &points(k, 0), &ways(k, 0), open[k].coefficients, &changes(k, 0));
      if (square > enough) continue;
      open[k] = open.back();
      open.pop_back();
      if (k == open.size()) continue;
      for (const View state : {View(points), View(ways), View(changes)})
        std::ranges::copy(state.row(open.size()), &state(k, 0));
    }
  }
}

}  // namespace sparseflow::subspace
#endif
