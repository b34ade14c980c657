#include "nodes/numeric/kernels.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "nodes/numeric/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nodes/numeric/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseflow::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Doubles = hn::ScalableTag<double>;
using NarrowFloats = hn::Rebind<float, Doubles>;
constexpr size_t kFloats = hn::MaxLanes(Floats());
constexpr size_t kDoubles = hn::MaxLanes(Doubles());

HWY_INLINE hn::Vec<Doubles> widened(const float* values) {
  return hn::PromoteTo(Doubles(), hn::LoadU(NarrowFloats(), values));
}

/// The sums of a - offset and of (a - offset) (b - offset), where `kSame` says that b is a.
template <bool kCentred, bool kSame>
HWY_INLINE std::array<double, 2> sums_of(const float* a, const float* b, size_t size,
                                         double offset) {
  const Doubles d;
  const auto shift = hn::Set(d, offset);
  std::array products{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  auto sums = products;
  size_t i = 0;
  while (i + sums.size() * kDoubles <= size) {
    for (size_t k = 0; k < sums.size(); ++k, i += kDoubles) {
      const auto value = kCentred ? widened(a + i) - shift : widened(a + i);
      products[k] = hn::MulAdd(value, kSame ? value : widened(b + i), products[k]);
      if (kCentred) sums[k] = sums[k] + value;
    }
  }
  const auto total = [&](const auto& v) {
    return hn::GetLane(hn::SumOfLanes(d, (v[0] + v[1]) + (v[2] + v[3])));
  };
  std::array result{total(sums), total(products)};
  for (; i < size; ++i) {
    result[0] += a[i] - offset;
    result[1] += (a[i] - offset) * (b[i] - offset);
  }
  return result;
}

double dot(std::span<const float> a, std::span<const float> b) {
  return a.data() == b.data() ? sums_of<false, true>(a.data(), a.data(), a.size(), 0)[1]
                              : sums_of<false, false>(a.data(), b.data(), a.size(), 0)[1];
}

Moments moments(std::span<const float> values) {
  // One pass. Around one of the values, the difference loses at most a factor of their number.
  const double first = values.empty() ? 0 : values[0];
  const auto sums = sums_of<true, true>(values.data(), values.data(), values.size(), first);
  const double shift = sums[0] / values.size();
  return {first + shift, std::max(0.0, sums[1] - shift * sums[0])};
}

void shift_and_scale(std::span<const float> in, double offset, double factor,
                     std::span<float> out) {
  for (size_t i = 0; i < in.size(); ++i) out[i] = static_cast<float>((in[i] - offset) * factor);
}

void scale(float a, std::span<float> y) {
  for (float& value : y) value *= a;
}

float add_scaled(float a, std::span<const float> x, std::span<float> y) {
  const Floats d;
  std::array sums{hn::Zero(d), hn::Zero(d)};
  size_t i = 0;
  while (i + sums.size() * kFloats <= x.size()) {
    for (auto& sum : sums) {
      const auto value = hn::MulAdd(hn::Set(d, a), hn::LoadU(d, &x[i]), hn::LoadU(d, &y[i]));
      hn::StoreU(value, d, &y[i]);
      sum = hn::MulAdd(value, value, sum);
      i += kFloats;
    }
  }
  float total = hn::GetLane(hn::SumOfLanes(d, sums[0] + sums[1]));
  for (; i < x.size(); ++i) {
    y[i] += a * x[i];
    total += y[i] * y[i];
  }
  return total;
}

/// Handles columns from `column` on, `kCount` vectors at a time, and returns where it stopped.
template <size_t kCount, class Tag>
HWY_INLINE size_t subtract_strips(Tag d, size_t column, std::span<const float> x, ConstView atoms,
                                  std::span<const std::uint32_t> rows, const float* weights,
                                  float* out) {
  constexpr size_t kLanes = hn::MaxLanes(Tag());
  for (; column + kCount * kLanes <= x.size(); column += kCount * kLanes) {
    std::array<hn::Vec<Tag>, kCount> sums;
    for (size_t k = 0; k < kCount; ++k) sums[k] = hn::LoadU(d, &x[column + k * kLanes]);
    for (size_t i = 0; i < rows.size(); ++i) {
      const auto weight = hn::Set(d, weights[i]);
      const float* atom = &atoms(rows[i], column);
      for (size_t k = 0; k < kCount; ++k) {
        sums[k] = hn::NegMulAdd(weight, hn::LoadU(d, atom + k * kLanes), sums[k]);
      }
    }
    for (size_t k = 0; k < kCount; ++k) hn::StoreU(sums[k], d, out + column + k * kLanes);
  }
  return column;
}

void subtract_rows(std::span<const float> x, ConstView atoms, std::span<const std::uint32_t> rows,
                   std::span<const float> weights, std::span<float> out) {
  size_t done = subtract_strips<8>(Floats(), 0, x, atoms, rows, weights.data(), out.data());
  done = subtract_strips<1>(Floats(), done, x, atoms, rows, weights.data(), out.data());
  subtract_strips<1>(hn::CappedTag<float, 1>(), done, x, atoms, rows, weights.data(), out.data());
}

template <class Tag>
HWY_INLINE size_t mix_strips(Tag d, size_t column, const double* weights, ConstView rows,
                             float* out) {
  const hn::Rebind<float, Tag> narrow;
  for (; column + hn::Lanes(d) <= rows.cols; column += hn::Lanes(d)) {
    auto sum = hn::Zero(d);
    for (size_t j = 0; j < rows.rows; ++j)
      sum = hn::MulAdd(hn::Set(d, weights[j]),
                       hn::PromoteTo(d, hn::LoadU(narrow, &rows(j, column))), sum);
    hn::StoreU(hn::DemoteTo(narrow, sum), narrow, out + column);
  }
  return column;
}

void mix_rows(const double* mixing, ConstView rows, View out) {
  for (size_t i = 0; i < rows.rows; ++i, mixing += rows.rows) {
    const size_t done = mix_strips(Doubles(), 0, mixing, rows, &out(i, 0));
    mix_strips(hn::CappedTag<double, 1>(), done, mixing, rows, &out(i, 0));
  }
}

size_t first_not_finite(std::span<const float> values) {
  const Floats d;
  size_t i = 0;
  while (i + kFloats <= values.size() && hn::AllTrue(d, hn::IsFinite(hn::LoadU(d, &values[i])))) {
    i += kFloats;
  }
  while (i < values.size() && std::isfinite(values[i])) ++i;
  return i;
}

/// Values are dealt into this many classes, whose minima bound the smallest.
constexpr size_t kClasses = 32;
using Few = std::array<float, kClasses>;

/// The `count`th smallest of the first `size` values, found without a branch. The rest are
/// infinite.
float nth_smallest(const Few& values, size_t size, size_t count) {
  const hn::CappedTag<float, kClasses> d;
  const hn::RebindToSigned<decltype(d)> di;
  auto nth = hn::Set(d, -INFINITY);
  for (size_t k = 0; k < size; k += hn::Lanes(d)) {
    const auto candidates = hn::LoadU(d, &values[k]);
    auto room = hn::Set(di, count);  // Less one for each value below the candidate.
    for (size_t i = 0; i < size; ++i)
      room = room + hn::BitCast(di, hn::VecFromMask(d, hn::Set(d, values[i]) < candidates));
    nth = hn::IfThenElse(hn::RebindMask(d, room > hn::Zero(di)), hn::Max(nth, candidates), nth);
  }
  return hn::GetLane(hn::MaxOfLanes(d, nth));
}

/// A value that at least `count` of the values do not exceed, and usually few more.
float cheap_bound(std::span<const float> values, size_t count) {
  if (count > kClasses || values.size() < kClasses) return INFINITY;
  const hn::CappedTag<float, kClasses> d;
  constexpr size_t kLanes = hn::MaxLanes(d);
  std::array<hn::Vec<decltype(d)>, kClasses / kLanes> lows;
  for (auto& low : lows) low = hn::Set(d, INFINITY);
  for (size_t i = 0; i + kClasses <= values.size(); i += kClasses) {
    for (size_t k = 0; k < lows.size(); ++k)
      lows[k] = hn::Min(lows[k], hn::LoadU(d, &values[i + k * kLanes]));
  }
  Few least{};
  for (size_t k = 0; k < lows.size(); ++k) hn::StoreU(lows[k], d, &least[k * kLanes]);
  return count == 1 ? std::ranges::min(least) : nth_smallest(least, kClasses, count);
}

void select_smallest(std::span<const float> values, size_t count, float margin,
                     std::vector<std::uint32_t>& indices) {
  const hn::CappedTag<float, 16> d;
  const float bound = cheap_bound(values, count) + margin;
  indices.clear();
  size_t i = 0;
  // Whole words of bits, since the loop over each word ends in a mispredicted branch.
  for (; i + 64 <= values.size(); i += 64) {
    std::uint64_t word = 0;
    for (size_t k = 0; k < 64; k += hn::Lanes(d)) {
      std::uint64_t bits = 0;
      hn::StoreMaskBits(d, hn::LoadU(d, &values[i + k]) <= hn::Set(d, bound),
                        reinterpret_cast<std::uint8_t*>(&bits));
      word |= bits << k;
    }
    for (; word != 0; word &= word - 1)
      indices.push_back(i + hwy::Num0BitsBelowLS1Bit_Nonzero64(word));
  }
  for (; i < values.size(); ++i) {
    if (values[i] <= bound) indices.push_back(i);
  }
  if (indices.size() <= count) return;

  const auto value_at = [&](std::uint32_t k) { return values[k]; };
  float limit = margin;
  if (indices.size() <= kClasses) {
    Few found;
    found.fill(INFINITY);
    std::ranges::transform(indices, found.begin(), value_at);
    limit += nth_smallest(found, indices.size(), count);
  } else {
    std::vector<float> found(indices.size());
    std::ranges::transform(indices, found.begin(), value_at);
    std::ranges::nth_element(found, found.begin() + static_cast<std::ptrdiff_t>(count) - 1);
    limit += found[count - 1];
  }
  size_t kept = 0;
  for (const std::uint32_t k : indices) {
    indices[kept] = k;
    kept += values[k] <= limit ? 1 : 0;
  }
  indices.resize(kept);
}

std::int64_t target() { return HWY_TARGET; }

}  // namespace sparseflow::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseflow {

HWY_EXPORT(dot);
HWY_EXPORT(moments);
HWY_EXPORT(shift_and_scale);
HWY_EXPORT(scale);
HWY_EXPORT(add_scaled);
HWY_EXPORT(subtract_rows);
HWY_EXPORT(mix_rows);
HWY_EXPORT(first_not_finite);
HWY_EXPORT(select_smallest);
HWY_EXPORT(target);

double dot(std::span<const float> a, std::span<const float> b) {
  return HWY_DYNAMIC_DISPATCH(dot)(a, b);
}

Moments moments(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(moments)(values); }

void shift_and_scale(std::span<const float> in, double offset, double factor,
                     std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(shift_and_scale)(in, offset, factor, out);
}

void scale(float a, std::span<float> y) { HWY_DYNAMIC_DISPATCH(scale)(a, y); }

float add_scaled(float a, std::span<const float> x, std::span<float> y) {
  return HWY_DYNAMIC_DISPATCH(add_scaled)(a, x, y);
}

void subtract_rows(std::span<const float> x, ConstView atoms, std::span<const std::uint32_t> rows,
                   std::span<const float> weights, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(subtract_rows)(x, atoms, rows, weights, out);
}

void mix_rows(const double* mixing, ConstView rows, View out) {
  HWY_DYNAMIC_DISPATCH(mix_rows)(mixing, rows, out);
}

size_t first_not_finite(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(first_not_finite)(values);
}

void select_smallest(std::span<const float> values, size_t count, float margin,
                     std::vector<std::uint32_t>& indices) {
  HWY_DYNAMIC_DISPATCH(select_smallest)(values, count, margin, indices);
}

std::string simd_level() { return hwy::TargetName(HWY_DYNAMIC_DISPATCH(target)()); }

}  // namespace sparseflow
#endif
