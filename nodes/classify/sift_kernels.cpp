#include "nodes/classify/sift_kernels.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "nodes/numeric/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nodes/classify/sift_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseflow::classify::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Directions = hn::CappedTag<float, kDirections>;
using Floats = hn::CappedTag<float, kCells * kDirections>;
constexpr size_t kStep = hn::MaxLanes(Directions());
constexpr size_t kFloats = hn::MaxLanes(Floats());

void split_by_direction(const float* right, const float* down, size_t pixels, float* out) {
  constexpr float kHalf = std::numbers::sqrt2_v<float> / 2;
  // Sines, and two places on, cosines.
  constexpr std::array<float, 10> kWave{0, kHalf, 1, kHalf, 0, -kHalf, -1, -kHalf, 0, kHalf};
  constexpr size_t kRun = 64;
  const Directions d;
  std::array<float, kRun> inverse{};
  for (size_t first = 0; first < pixels; first += kRun) {
    const size_t count = std::min(kRun, pixels - first);
    for (size_t i = 0, x = first; i < count; ++i, ++x) {
      inverse[i] = 1 / (right[x] * right[x] + down[x] * down[x] + 1e-20F);
    }
    for (size_t k = 0; k < kDirections; k += kStep) {
      const auto sines = hn::LoadU(d, &kWave[k]);
      const auto cosines = hn::LoadU(d, &kWave[k + 2]);
      for (size_t i = 0, x = first; i < count; ++i, ++x) {
        const auto along = hn::MulAdd(hn::Set(d, right[x]), cosines, hn::Set(d, down[x]) * sines);
        const auto square = along * along * hn::Set(d, inverse[i]);
        // A cosine under 0.1 counts for nothing, and its power could be a slow subnormal number.
        const auto kept = hn::IfThenElseZero(square > hn::Set(d, 0.01F), square);
        const auto fourth = kept * kept;
        hn::StoreU(hn::Max(along, hn::Zero(d)) * (fourth * fourth), d, out + x * kDirections + k);
      }
    }
  }
}

void pool_across(const float* directions, size_t stride, const CellWeights& cells, View strips) {
  const Directions d;
  const ConstView weights = cells.weights;
  for (size_t i = 0; i < strips.rows; ++i) {
    for (size_t k = 0; k < kDirections; k += kStep) {
      const float* patch = directions + i * stride * kDirections + k;
      std::array sums{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
      for (size_t tap = 0; tap < cells.width; ++tap) {
        for (size_t cell = 0; cell < kCells; ++cell) {
          const size_t x = cells.first[cell] + tap;
          sums[cell] = hn::MulAdd(hn::Set(d, weights(cell, x)),
                                  hn::LoadU(d, patch + x * kDirections), sums[cell]);
        }
      }
      for (size_t cell = 0; cell < kCells; ++cell) {
        hn::StoreU(sums[cell], d, &strips(i, cell * kDirections + k));
      }
    }
  }
}

void pool_down(ConstView strips, const CellWeights& cells, size_t pixel, View descriptors) {
  constexpr size_t kStrip = kCells * kDirections;
  const Floats d;
  for (size_t cell = 0; cell < kCells; ++cell) {
    if (cells.weights(cell, pixel) == 0) continue;
    const auto weight = hn::Set(d, cells.weights(cell, pixel));
    for (size_t i = 0; i < strips.rows; ++i) {
      const float* in = strips.row(i).data();
      float* out = &descriptors(i, cell * kStrip);
      for (size_t k = 0; k < kStrip; k += kFloats) {
        hn::StoreU(hn::MulAdd(weight, hn::LoadU(d, in + k), hn::LoadU(d, out + k)), d, out + k);
      }
    }
  }
}

/// Replaces each value v by `change(v)`, and returns the new length.
template <class Change>
HWY_INLINE float remap(std::span<float> values, Change change) {
  const Floats d;
  auto squares = hn::Zero(d);
  for (size_t k = 0; k < values.size(); k += kFloats) {
    const auto value = change(hn::LoadU(d, &values[k]));
    hn::StoreU(value, d, &values[k]);
    squares = hn::MulAdd(value, value, squares);
  }
  return std::sqrt(hn::GetLane(hn::SumOfLanes(d, squares)));
}

void normalize_sift(View descriptors, float contrast, float clip, bool root) {
  using Vector = hn::Vec<Floats>;
  const Floats d;
  for (size_t i = 0; i < descriptors.rows; ++i) {
    const auto values = descriptors.row(i);
    const float raw = remap(values, [](Vector v) HWY_ATTR { return v; });
    if (raw == 0) continue;
    float length = raw;
    if (raw > contrast) {
      length = remap(values, [&](Vector v) HWY_ATTR { return hn::Min(v, hn::Set(d, clip * raw)); });
    }
    if (root) length = remap(values, [](Vector v) HWY_ATTR { return hn::Sqrt(v); });
    const float factor = std::min(1.0F, raw / contrast) / length;
    remap(values, [&](Vector v) HWY_ATTR { return v * hn::Set(d, factor); });
  }
}

}  // namespace sparseflow::classify::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseflow::classify {

CellWeights::CellWeights(size_t size)
    : margin((size + 2 * kCells - 1) / (2 * kCells)),
      weights(uninitialized(kCells, size + 2 * margin)),
      width((2 * size + kCells - 1) / kCells) {
  const double side = static_cast<double>(size) / kCells;
  for (size_t cell = 0; cell < kCells; ++cell) {
    const double centre = margin + (cell + 0.5) * side - 0.5;
    for (size_t x = 0; x < span(); ++x) {
      weights(cell, x) = static_cast<float>(std::max(0.0, 1 - std::abs(x - centre) / side));
    }
    first[cell] = std::min(static_cast<size_t>(centre - side + 1), span() - width);
  }
}

HWY_EXPORT(split_by_direction);
HWY_EXPORT(pool_across);
HWY_EXPORT(pool_down);
HWY_EXPORT(normalize_sift);

void split_by_direction(const float* right, const float* down, size_t pixels, float* out) {
  HWY_DYNAMIC_DISPATCH(split_by_direction)(right, down, pixels, out);
}

void pool_across(const float* directions, size_t stride, const CellWeights& cells, View strips) {
  HWY_DYNAMIC_DISPATCH(pool_across)(directions, stride, cells, strips);
}

void pool_down(ConstView strips, const CellWeights& cells, size_t pixel, View descriptors) {
  HWY_DYNAMIC_DISPATCH(pool_down)(strips, cells, pixel, descriptors);
}

void normalize_sift(View descriptors, float contrast, float clip, bool root) {
  HWY_DYNAMIC_DISPATCH(normalize_sift)(descriptors, contrast, clip, root);
}

}  // namespace sparseflow::classify
#endif
