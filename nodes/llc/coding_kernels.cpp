#include "nodes/llc/coding_kernels.hpp"

#include <array>
#include <cmath>
#include <cstring>

#include "nodes/numeric/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nodes/llc/coding_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseflow::llc::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kPanel / 2>;
using Sums = hn::Rebind<std::int32_t, Floats>;
using Doubles = hn::ScalableTag<double>;
constexpr size_t kFloats = hn::MaxLanes(Floats());
constexpr size_t kDoubles = hn::MaxLanes(Doubles());

void quantize(std::span<const float> in, float factor, std::int16_t* out) {
  const Floats d;
  const hn::Rebind<std::int16_t, Floats> narrow;
  size_t j = 0;
  for (; j + kFloats <= in.size(); j += kFloats) {
    const auto whole = hn::NearestInt(hn::LoadU(d, &in[j]) * hn::Set(d, factor));
    hn::StoreU(hn::DemoteTo(narrow, whole), narrow, out + j);
  }
  for (; j < in.size(); ++j) out[j] = static_cast<std::int16_t>(std::lrint(in[j] * factor));
}

/// The products of one pair of a sample's values with that pair of each of several points.
HWY_INLINE hn::Vec<Sums> pair_products(const std::int16_t* pair, const std::int16_t* points) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(Sums(), pair[0] * points[0] + pair[1] * points[1]);
#else
  const hn::Repartition<std::int16_t, Sums> halves;
  std::int32_t both = 0;
  std::memcpy(&both, pair, sizeof both);
  auto odd = hn::Zero(Sums());
  const auto even =
      hn::ReorderWidenMulAccumulate(Sums(), hn::BitCast(halves, hn::Set(Sums(), both)),
                                    hn::LoadU(halves, points), hn::Zero(Sums()), odd);
  return hn::RearrangeToOddPlusEven(even, odd);
#endif
}

void score_points(ViewOf<const std::int16_t> samples, const float* factors, const PanelRow* panels,
                  const float* offsets, View scores) {
  const Floats d;
  for (size_t j = 0; j < scores.cols; j += 2 * kFloats) {
    const PanelRow* panel = panels + j / kPanel * samples.cols / 2;
    for (size_t top = 0; top < samples.rows; top += kSampleGroup) {
      std::array<hn::Vec<Sums>, 2 * kSampleGroup> sums;
      for (auto& sum : sums) sum = hn::Zero(Sums());
      HWY_UNROLL(4)
      for (size_t k = 0; k < samples.cols / 2; ++k) {
        const std::int16_t* points = &panel[k].pairs[j % kPanel * 2];
        for (size_t s = 0; s < sums.size(); ++s) {
          sums[s] =
              sums[s] + pair_products(&samples(top + s / 2, 2 * k), points + s % 2 * 2 * kFloats);
        }
      }
      for (size_t s = 0; s < sums.size(); ++s) {
        const size_t i = top + s / 2;
        const size_t column = j + s % 2 * kFloats;
        hn::StoreU(hn::MulAdd(hn::ConvertTo(d, sums[s]), hn::Set(d, factors[i]),
                              hn::LoadU(d, offsets + column)),
                   d, &scores(i, column));
      }
    }
  }
}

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

HWY_EXPORT(quantize);
HWY_EXPORT(score_points);
HWY_EXPORT(squared_distance);
HWY_EXPORT(difference);
HWY_EXPORT(small_gram);

void quantize(std::span<const float> in, float factor, std::int16_t* out) {
  HWY_DYNAMIC_DISPATCH(quantize)(in, factor, out);
}

void score_points(ViewOf<const std::int16_t> samples, const float* factors, const PanelRow* panels,
                  const float* offsets, View scores) {
  HWY_DYNAMIC_DISPATCH(score_points)(samples, factors, panels, offsets, scores);
}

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
