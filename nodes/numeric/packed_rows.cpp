#include "nodes/numeric/packed_rows.hpp"

#include <algorithm>
#include <cmath>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/simd.hpp"
#include "pipeline/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nodes/numeric/packed_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "nodes/numeric/pairs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseflow::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kPanelRows / 2>;
constexpr size_t kFloats = hn::MaxLanes(Floats());

/// The length to which a vector is scaled before it is rounded. No value then overflows 16 bits,
/// and no sum of products 32.
constexpr float kLength = 32000;

/// Rounds a vector at `kLength / length` times its size.
void quantize(std::span<const float> in, float length, std::span<std::int32_t> pairs) {
  const float factor = kLength / length;
  size_t j = 0;
#if HWY_TARGET != HWY_SCALAR
  const Floats d;
  const hn::Rebind<std::int16_t, Floats> narrow;
  for (; j + kFloats <= in.size(); j += kFloats) {
    const auto whole = hn::NearestInt(hn::LoadU(d, &in[j]) * hn::Set(d, factor));
    hn::StoreU(hn::DemoteTo(narrow, whole), narrow, reinterpret_cast<std::int16_t*>(&pairs[j / 2]));
  }
#endif
  const auto half = [&](size_t k) { return k < in.size() ? std::lrint(in[k] * factor) : 0; };
  for (; j < in.size(); j += 2)
    pairs[j / 2] = static_cast<std::int32_t>((half(j) & 0xffff) | half(j + 1) << 16);
}

/// Sets out(i, j) to base(i, j) + factor(i) · (vector i · row j). A tile of sums, `kGroup` vectors
/// by two registers of rows, stays in registers.
template <class T, class Factor>
HWY_INLINE void multiply_panels(ViewOf<const T> vectors, ViewOf<const T> panels, Factor factor,
                                ConstView base, View out) {
  constexpr bool kFloat = std::is_same_v<T, float>;
  constexpr size_t kGroup = kFloats == 16 ? 8 : kFloat ? 6 : 4;
  const Floats d;
  const hn::Rebind<T, Floats> sums_tag;
  for (size_t left = 0; left < out.cols; left += 2 * kFloats) {
    const T* panel = &panels(left / kPanelRows, left % kPanelRows);
    for (size_t top = 0; top < out.rows; top += kGroup) {
      std::array<const T*, kGroup> in{};
      for (size_t i = 0; i < kGroup; ++i) in[i] = &vectors(std::min(top + i, out.rows - 1), 0);
      std::array<hn::Vec<decltype(sums_tag)>, 2 * kGroup> sums;
      for (auto& sum : sums) sum = hn::Zero(sums_tag);
      HWY_UNROLL(2)
      for (size_t k = 0; k < vectors.cols; ++k) {
        for (size_t s = 0; s < sums.size(); ++s) {
          const auto value = hn::Set(sums_tag, in[s / 2][k]);
          const T* column = panel + k * kPanelRows + s % 2 * kFloats;
          if constexpr (kFloat) {
            sums[s] = hn::MulAdd(value, hn::Load(d, column), sums[s]);
          } else {
            sums[s] = sums[s] + multiply_pairs(sums_tag, value,
                                               reinterpret_cast<const std::int16_t*>(column));
          }
        }
      }
      std::array<hn::Vec<Floats>, 2 * kGroup> tile;
      for (size_t s = 0; s < sums.size(); ++s) {
        if constexpr (kFloat) {
          tile[s] = sums[s];
        } else {
          tile[s] = hn::ConvertTo(d, sums[s]);
        }
      }
      const bool whole = left + 2 * kFloats <= out.cols;
      for (size_t i = top; i < std::min(top + kGroup, out.rows); ++i) {
        const auto* sum = &tile[2 * (i - top)];
        for (size_t half = 0; whole && half < 2; ++half) {
          const size_t j = left + half * kFloats;
          const auto start = base.data != nullptr ? hn::LoadU(d, &base(i, j)) : hn::Zero(d);
          hn::StoreU(hn::MulAdd(sum[half], hn::Set(d, factor(i)), start), d, &out(i, j));
        }
        if (whole) continue;
        std::array<float, 2 * kFloats> edge{};
        hn::StoreU(sum[0], d, edge.data());
        hn::StoreU(sum[1], d, &edge[kFloats]);
        for (size_t j = left; j < out.cols; ++j)
          out(i, j) = edge[j - left] * factor(i) + (base.data != nullptr ? base(i, j) : 0);
      }
    }
  }
}

void multiply_exact(ConstView vectors, ConstView panels, float factor, ConstView base, View out) {
  multiply_panels<float>(
      vectors, panels, [factor](size_t) { return factor; }, base, out);
}

/// In float32, which is exact enough for a scale, at a fraction of `squared_length`'s time.
float length_of(std::span<const float> values) {
  const Floats d;
  std::array sums{hn::Zero(d), hn::Zero(d)};
  size_t j = 0;
  while (j + sums.size() * kFloats <= values.size()) {
    for (auto& sum : sums) {
      sum = hn::MulAdd(hn::LoadU(d, &values[j]), hn::LoadU(d, &values[j]), sum);
      j += kFloats;
    }
  }
  float total = hn::GetLane(hn::SumOfLanes(d, sums[0] + sums[1]));
  for (; j < values.size(); ++j) total += values[j] * values[j];
  return std::sqrt(std::max(1e-24F, total));
}

void multiply_rounded(ConstView vectors, ViewOf<const std::int32_t> panels, float factor,
                      ConstView base, View out) {
  const Aligned<std::int32_t> whole(vectors.rows, (vectors.cols + 1) / 2);
  std::vector<float> factors(vectors.rows);
  for (size_t i = 0; i < vectors.rows; ++i) factors[i] = length_of(vectors.row(i));
  for (size_t i = 0; i < vectors.rows; ++i) {
    quantize(vectors.row(i), factors[i], whole.row(i));
    factors[i] *= factor / (kLength * kLength);
  }
  multiply_panels<std::int32_t>(
      whole, panels, [&](size_t i) { return factors[i]; }, base, out);
}

}  // namespace sparseflow::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseflow {
namespace {

/// Each row of `panels` is a panel. This sets the columns from `first` on; rows past the last are
/// 0.
template <class T>
void pack(OperandOf<T> rows, ViewOf<T> panels, size_t first = 0) {
  for (size_t top = 0; top < rows.rows(); top += kPanelRows) {
    const size_t count = std::min(kPanelRows, rows.rows() - top);
    for (size_t k = 0; k < rows.cols(); ++k) {
      T* out = &panels(top / kPanelRows, (first + k) * kPanelRows);
      if (rows.transposed) {
        std::copy_n(&rows.view(k, top), count, out);
      } else {
        for (size_t i = 0; i < count; ++i) out[i] = rows.view(top + i, k);
      }
      std::fill(out + count, out + kPanelRows, 0);
    }
  }
}

}  // namespace

HWY_EXPORT(length_of);
HWY_EXPORT(quantize);
HWY_EXPORT(multiply_exact);
HWY_EXPORT(multiply_rounded);

PackedRows::PackedRows(Operand rows)
    : panels_(hwy::DivCeil(rows.rows(), kPanelRows), rows.cols() * kPanelRows) {
  set_columns(0, rows);
}

void PackedRows::set_columns(size_t first, Operand part) { pack<float>(part, panels_, first); }

void PackedRows::multiply(ConstView vectors, View out, float factor, bool kept) const {
  // A thread takes at least a million multiplications. It takes whole panels, since the last,
  // partial one rounds differently.
  const size_t share = 1 + (size_t{1} << 20) / (1 + vectors.rows * panels_.cols);
  for_blocks(out.cols, kPanelRows * share, [&](size_t left, size_t right) {
    const View part = out.col_range(left, right);
    HWY_DYNAMIC_DISPATCH(multiply_exact)
    (vectors, panels_.row_range(left / kPanelRows, panels_.rows), factor, kept ? part : View(),
     part);
  });
}

RoundedRows::RoundedRows(ConstView rows)
    : panels_(hwy::DivCeil(rows.rows, kPanelRows), (rows.cols + 1) / 2 * kPanelRows) {
  for (size_t j = 0; j < rows.rows; ++j)
    longest_ = std::max(longest_, HWY_DYNAMIC_DISPATCH(length_of)(rows.row(j)));
  const Aligned<std::int32_t> whole(rows.rows, panels_.cols / kPanelRows);
  for (size_t j = 0; j < rows.rows; ++j)
    HWY_DYNAMIC_DISPATCH(quantize)(rows.row(j), longest_, whole.row(j));
  pack<std::int32_t>(whole, panels_);
}

float RoundedRows::slip() const {
  const size_t width = 2 * panels_.cols / kPanelRows;
  return 0.51F * std::sqrt(static_cast<float>(width)) / HWY_NAMESPACE::kLength;
}

void RoundedRows::multiply(ConstView vectors, View out, float factor, const float* offsets) const {
  HWY_DYNAMIC_DISPATCH(multiply_rounded)
  (vectors, panels_, factor * longest_, {offsets, out.rows, out.cols, 0}, out);
}

}  // namespace sparseflow
#endif
