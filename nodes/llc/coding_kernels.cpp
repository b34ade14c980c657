#include "nodes/llc/coding_kernels.hpp"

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

void small_gram(ViewOf<const double> a, ViewOf<double> gram) {
  const Doubles d;
  for (size_t i = 0; i < a.rows; ++i) {
    for (size_t j = i; j < a.rows; ++j) {
      std::array sums{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
      size_t k = 0;
      while (k + sums.size() * kDoubles <= a.cols) {
        for (auto& sum : sums) {
          sum = hn::MulAdd(hn::LoadU(d, &a(i, k)), hn::LoadU(d, &a(j, k)), sum);
          k += kDoubles;
        }
      }
      double total = hn::GetLane(hn::SumOfLanes(d, (sums[0] + sums[1]) + (sums[2] + sums[3])));
      for (; k < a.cols; ++k) total += a(i, k) * a(j, k);
      gram(i, j) = total;
    }
  }
}

}  // namespace sparseflow::llc::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseflow::llc {

HWY_EXPORT(squared_distance);
HWY_EXPORT(difference);
HWY_EXPORT(small_gram);

double squared_distance(std::span<const float> a, std::span<const float> b) {
  return HWY_DYNAMIC_DISPATCH(squared_distance)(a, b);
}

double difference(std::span<const float> a, std::span<const float> b, double* out) {
  return HWY_DYNAMIC_DISPATCH(difference)(a, b, out);
}

void small_gram(ViewOf<const double> a, ViewOf<double> gram) {
  HWY_DYNAMIC_DISPATCH(small_gram)(a, gram);
}

}  // namespace sparseflow::llc
#endif
