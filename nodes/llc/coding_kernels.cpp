#include "nodes/llc/coding_kernels.hpp"

#include <algorithm>
#include <array>

#include "nodes/numeric/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nodes/llc/coding_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseflow::llc::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;
constexpr size_t kDoubles = hn::MaxLanes(Doubles());

template <bool kStore>
HWY_INLINE double subtract(std::span<const float> a, std::span<const float> b, double* out) {
  const Doubles d;
  const hn::Rebind<float, Doubles> narrow;
  std::array sums{hn::Zero(d), hn::Zero(d)};
  size_t j = 0;
  while (j + sums.size() * kDoubles <= a.size()) {
    for (auto& sum : sums) {
      const auto value =
          hn::PromoteTo(d, hn::LoadU(narrow, &a[j])) - hn::PromoteTo(d, hn::LoadU(narrow, &b[j]));
      if (kStore) hn::StoreU(value, d, out + j);
      sum = hn::MulAdd(value, value, sum);
      j += kDoubles;
    }
  }
  double total = hn::GetLane(hn::SumOfLanes(d, sums[0] + sums[1]));
  for (; j < a.size(); ++j) {
    const double value = static_cast<double>(a[j]) - b[j];
    if (kStore) out[j] = value;
    total += value * value;
  }
  return total;
}

double squared_distance(std::span<const float> a, std::span<const float> b) {
  return subtract<false>(a, b, nullptr);
}

double difference(std::span<const float> a, std::span<const float> b, double* out) {
  return subtract<true>(a, b, out);
}

void scaled_difference(std::span<const float> a, std::span<const float> b, float factor,
                       float* HWY_RESTRICT out) {
  for (size_t j = 0; j < a.size(); ++j) out[j] = (a[j] - b[j]) * factor;
}

/// For up to `kRows` rows, in one pass over them. The last row stands in for missing ones.
template <size_t kRows>
void gram_around(ConstView atoms, std::span<const std::uint32_t> rows, std::span<const float> x,
                 ViewOf<double> gram) {
  const Doubles d;
  const hn::Rebind<float, Doubles> narrow;
  std::array<const float*, kRows> in{};
  for (size_t i = 0; i < kRows; ++i) in[i] = &atoms(rows[std::min(i, rows.size() - 1)], 0);
  std::array<hn::Vec<Doubles>, kRows*(kRows + 1) / 2> sums;
  for (auto& sum : sums) sum = hn::Zero(d);
  size_t k = 0;
  for (; k + kDoubles <= x.size(); k += kDoubles) {
    const auto centre = hn::PromoteTo(d, hn::LoadU(narrow, &x[k]));
    std::array<hn::Vec<Doubles>, kRows> offsets;
    auto* sum = sums.data();
    HWY_UNROLL(8)
    for (size_t j = 0; j < kRows; ++j) {
      offsets[j] = hn::PromoteTo(d, hn::LoadU(narrow, in[j] + k)) - centre;
      for (size_t i = 0; i <= j; ++i, ++sum) *sum = hn::MulAdd(offsets[i], offsets[j], *sum);
    }
  }
  const auto* sum = sums.data();
  HWY_UNROLL(8)
  for (size_t j = 0; j < kRows; ++j) {
    for (size_t i = 0; j < rows.size() && i <= j; ++i)
      gram(i, j) = hn::GetLane(hn::SumOfLanes(d, *sum++));
  }
  for (; k < x.size(); ++k) {
    for (size_t j = 0; j < rows.size(); ++j) {
      for (size_t i = 0; i <= j; ++i)
        gram(i, j) += (double{in[i][k]} - x[k]) * (double{in[j][k]} - x[k]);
    }
  }
}

void small_gram(ConstView atoms, std::span<const std::uint32_t> rows, std::span<const float> x,
                ViewOf<double> gram) {
  (rows.size() <= 5    ? gram_around<5>
   : rows.size() <= 10 ? gram_around<10>
                       : gram_around<kFewRows>)(atoms, rows, x, gram);
}

}  // namespace sparseflow::llc::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseflow::llc {

HWY_EXPORT(squared_distance);
HWY_EXPORT(difference);
HWY_EXPORT(scaled_difference);
HWY_EXPORT(small_gram);

double squared_distance(std::span<const float> a, std::span<const float> b) {
  return HWY_DYNAMIC_DISPATCH(squared_distance)(a, b);
}

double difference(std::span<const float> a, std::span<const float> b, double* out) {
  return HWY_DYNAMIC_DISPATCH(difference)(a, b, out);
}

void scaled_difference(std::span<const float> a, std::span<const float> b, float factor,
                       float* out) {
  HWY_DYNAMIC_DISPATCH(scaled_difference)(a, b, factor, out);
}

void small_gram(ConstView atoms, std::span<const std::uint32_t> rows, std::span<const float> x,
                ViewOf<double> gram) {
  HWY_DYNAMIC_DISPATCH(small_gram)(atoms, rows, x, gram);
}

}  // namespace sparseflow::llc
#endif
