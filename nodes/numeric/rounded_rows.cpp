#include "nodes/numeric/rounded_rows.hpp"

#include <algorithm>
#include <cmath>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nodes/numeric/rounded_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "nodes/numeric/pairs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseflow::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kPanel = RoundedRows::kPanel;
/// Vectors are multiplied this many at a time.
constexpr size_t kGroup = 4;
using Floats = hn::CappedTag<float, kPanel / 2>;
using Sums = hn::Rebind<std::int32_t, Floats>;
constexpr size_t kFloats = hn::MaxLanes(Floats());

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

/// `vectors` has whole groups of rows, and `out` may have fewer.
void multiply_rounded(ViewOf<const std::int16_t> vectors, const float* factors,
                      const RoundedRows::Line* lines, const float* offsets, View out) {
  const Floats d;
  const Sums di;
  for (size_t j = 0; j < out.cols; j += 2 * kFloats) {
    const RoundedRows::Line* panel = lines + j / kPanel * vectors.cols / 2;
    for (size_t top = 0; top < vectors.rows; top += kGroup) {
      std::array<hn::Vec<Sums>, 2 * kGroup> sums;
      for (auto& sum : sums) sum = hn::Zero(di);
      HWY_UNROLL(4)
      for (size_t k = 0; k < vectors.cols / 2; ++k) {
        const std::int16_t* pairs = &panel[k].pairs[j % kPanel * 2];
        for (size_t s = 0; s < sums.size(); ++s) {
          sums[s] =
              sums[s] + multiply_pairs(di, hn::Set(di, load_pair(&vectors(top + s / 2, 2 * k))),
                                       pairs + s % 2 * 2 * kFloats);
        }
      }
      for (size_t s = 0; s < sums.size(); ++s) {
        const size_t i = top + s / 2;
        const size_t column = j + s % 2 * kFloats;
        const auto offset = offsets != nullptr ? hn::LoadU(d, offsets + column) : hn::Zero(d);
        const auto value = hn::MulAdd(hn::ConvertTo(d, sums[s]), hn::Set(d, factors[i]), offset);
        if (i < out.rows) hn::StoreU(value, d, &out(i, column));
      }
    }
  }
}

}  // namespace sparseflow::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseflow {
namespace {

/// The length to which a vector is scaled before it is rounded. No value then overflows 16 bits,
/// and no sum of products 32.
constexpr float kLength = 32000;

float length_of(std::span<const float> values) {
  return std::sqrt(std::max(1e-24, squared_length(values)));
}

}  // namespace

HWY_EXPORT(quantize);
HWY_EXPORT(multiply_rounded);

RoundedRows::RoundedRows(ConstView rows)
    : padded_rows_(hwy::RoundUpTo(rows.rows, kPanel)),
      width_(hwy::RoundUpTo(rows.cols, 2)),
      lines_(padded_rows_ / kPanel * width_ / 2) {
  for (size_t j = 0; j < rows.rows; ++j) longest_ = std::max(longest_, length_of(rows.row(j)));
  std::vector<std::int16_t> whole(width_);
  for (size_t j = 0; j < rows.rows; ++j) {
    HWY_DYNAMIC_DISPATCH(quantize)(rows.row(j), kLength / longest_, whole.data());
    Line* panel = &lines_[j / kPanel * width_ / 2];
    for (size_t k = 0; k < width_ / 2; ++k)
      std::copy_n(&whole[2 * k], 2, &panel[k].pairs[j % kPanel * 2]);
  }
}

float RoundedRows::slip() const { return 0.51F * std::sqrt(static_cast<float>(width_)) / kLength; }

void RoundedRows::multiply(ConstView vectors, float factor, View out, const float* offsets) const {
  auto whole = zeros<std::int16_t>(hwy::RoundUpTo(vectors.rows, HWY_NAMESPACE::kGroup), width_);
  std::vector<float> factors(whole.shape(0));
  for (size_t i = 0; i < vectors.rows; ++i) {
    const float length = length_of(vectors.row(i));
    factors[i] = factor * (length / kLength) * (longest_ / kLength);
    HWY_DYNAMIC_DISPATCH(quantize)(vectors.row(i), kLength / length, row(whole, i).data());
  }
  HWY_DYNAMIC_DISPATCH(multiply_rounded)(whole, factors.data(), lines_.data(), offsets, out);
}

}  // namespace sparseflow
#endif
