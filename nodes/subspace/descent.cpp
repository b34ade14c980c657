#include "nodes/subspace/descent.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "nodes/numeric/linalg.hpp"
#include "nodes/numeric/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nodes/subspace/descent.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseflow::subspace::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Ints = hn::RebindToSigned<Floats>;
constexpr size_t kLanes = hn::MaxLanes(Floats());
constexpr size_t kSections = PackedBasis::kSections;

/// Steps of a group that is already active go this much further than its own optimum.
constexpr float kOverRelaxation = 0.45F;
constexpr size_t kPlainRounds = 6;

/// Each lane is a[0] b[0] + a[1] b[1], over the 16-bit halves of the lane.
HWY_INLINE hn::Vec<Ints> multiply_pairs(hn::Vec<Ints> a, const std::int16_t* b) {
  const Ints d;
#if HWY_TARGET == HWY_SCALAR
  return hn::ShiftRight<16>(hn::ShiftLeft<16>(a)) * hn::Set(d, b[0]) +
         hn::ShiftRight<16>(a) * hn::Set(d, b[1]);
#else
  const hn::Repartition<std::int16_t, Ints> halves;
  auto odd = hn::Zero(d);
  const auto even = hn::ReorderWidenMulAccumulate(d, hn::BitCast(halves, a), hn::Load(halves, b),
                                                  hn::Zero(d), odd);
  return hn::RearrangeToOddPlusEven(even, odd);
#endif
}

GapTerms gap_terms(const PackedBasis& basis, const Descent& sample) {
  const Floats d;
  auto penalty = hn::Zero(d);
  auto alignment = hn::Zero(d);
  auto worst = hn::Zero(d);
  auto explained = hn::Zero(d);
  for (size_t slot = 0; slot < basis.slots; slot += kLanes) {
    auto u_square = hn::Zero(d);
    auto c_square = hn::Zero(d);
    for (size_t i = slot; i < basis.width; i += basis.slots) {
      const auto u = hn::LoadU(d, sample.coefficients + i);
      const auto c = hn::LoadU(d, sample.correlations + i);
      u_square = hn::MulAdd(u, u, u_square);
      c_square = hn::MulAdd(c, c, c_square);
      alignment = hn::MulAdd(u, c, alignment);
      explained = hn::MulAdd(u, hn::LoadU(d, sample.start_correlations + i), explained);
    }
    penalty = hn::MulAdd(hn::Sqrt(u_square), hn::LoadU(d, &basis.limits[slot]), penalty);
    worst = hn::Max(worst, c_square * hn::Load(d, &basis.weights[slot]));
  }
  return {hn::GetLane(hn::SumOfLanes(d, penalty)), hn::GetLane(hn::SumOfLanes(d, alignment)),
          hn::GetLane(hn::MaxOfLanes(d, worst)), hn::GetLane(hn::SumOfLanes(d, explained))};
}

/// One sample on its way down. A round steps the worst group of each section in turn, then brings
/// all correlations up to date in one sweep, which also finds the next round's groups.
///
/// A group is as bad as ‖c_g‖² / limit² is far from 1, or for an inactive group above 1. That needs
/// no square root, and is what the duality gap depends on to first order.
template <size_t kFixedSize>
class Walker {
 public:
  explicit Walker(const PackedBasis& basis)
      : basis_(basis),
        index_bits_(static_cast<std::int32_t>(std::bit_ceil(basis.section) - 1)),
        c_(hwy::AllocateAligned<float>(basis.width)),
        masks_(hwy::AllocateAligned<std::int32_t>(basis.slots)) {}

  bool busy() const { return sample_ != nullptr; }

  void start(const Descent* sample, float target) {
    sample_ = sample;
    if (sample == nullptr) return;
    u_ = sample->coefficients;
    std::copy_n(sample->correlations, basis_.width, c_.get());
    rounds_ = 0;
    relaxation_ = 0;
    target_ = target;
    threshold_ = first_threshold(target);
    for (size_t slot = 0; slot < basis_.slots; ++slot) {
      bool active = false;
      for (size_t m = 0; m < size(); ++m) active |= u_[m * basis_.slots + slot] != 0;
      masks_[slot] = mask(active);
    }
    rows_.fill(basis_.gram_rows(0));
    packed_.fill(0);
    unit_ = 0;
    for (size_t section = 0; section < kSections; ++section) sweep(section);
  }

  /// The proximal step of one section's worst group, given the round's earlier steps.
  HWY_INLINE void step(size_t section) {
    const size_t slot =
        section * basis_.section + (std::bit_cast<std::int32_t>(worst_[section]) & index_bits_);
    const float reach = 1 + static_cast<float>(masks_[slot] > 0) * relaxation_;
    std::array<float, kCapacity> moved;
    float square = 0;
    for (size_t m = 0; m < size(); ++m) {
      const size_t i = m * basis_.slots + slot;
      float change = 0;
      for (size_t earlier = 0; earlier < section; ++earlier) {
        for (size_t k = 0; k < size(); ++k) {
          change += steps_[earlier][k] * rows_[earlier][k / 2 * basis_.stride + 2 * i + k % 2];
        }
      }
      moved[m] = u_[i] + reach * c_[i] - reach * (1 / kGramUnit) * change;
      square += moved[m] * moved[m];
    }
    const float factor = shrink_factor(square, reach * basis_.limits[slot]);
    for (size_t m = 0; m < size(); ++m) {
      float& u = u_[m * basis_.slots + slot];
      steps_[section][m] = factor * moved[m] - u;
      u = factor * moved[m];
    }
    masks_[slot] = mask(factor > 0);
    rows_[section] = basis_.gram_rows(slot);
  }

  /// Rounds the round's steps to 16 bits, at a scale at which no 32-bit sum can overflow.
  HWY_INLINE void pack() {
    constexpr float kRange = 32000;
    float total = 1e-20F;
    for (const auto& step : steps_) {
      for (size_t m = 0; m < size(); ++m) total += std::abs(step[m]);
    }
    const float scale = kRange / total;
    unit_ = total * (1 / (kRange * kGramUnit));
    // Adding 1.5 × 2²³ leaves the nearest whole number in the low bits.
    const auto rounded = [scale](float x) {
      return std::bit_cast<std::uint32_t>(x * scale + 0x1.8p23F);
    };
    for (size_t section = 0; section < kSections; ++section) {
      for (size_t pair = 0; pair < pairs(); ++pair) {
        const float* step = &steps_[section][2 * pair];
        const std::uint32_t high = 2 * pair + 1 < size() ? rounded(step[1]) << 16 : 0;
        packed_[pair * kSections + section] =
            static_cast<std::int32_t>((rounded(step[0]) & 0xffff) | high);
      }
    }
  }

  /// Applies the round's steps to one section's correlations, and finds its worst group.
  HWY_INLINE void sweep(size_t section) {
    const Floats d;
    const Ints di;
    const auto unit = hn::Set(d, unit_);
    const auto rows = rows_;
    const size_t slots = basis_.slots;
    const size_t stride = basis_.stride;
    float* HWY_RESTRICT c = c_.get();
    const float* HWY_RESTRICT weights = basis_.weights.get();
    const std::int32_t* HWY_RESTRICT masks = masks_.get();
    // Broadcast once, where the count is known and fits in registers.
    std::array<hn::Vec<Ints>, kSections*((kFixedSize + 1) / 2)> held;
    for (size_t i = 0; i < held.size(); ++i) held[i] = hn::Set(di, packed_[i]);

    auto worst = hn::Set(d, -2);
    auto index = hn::Iota(di, 0);
    const size_t end = (section + 1) * basis_.section;
    for (size_t slot = section * basis_.section; slot < end; slot += kLanes) {
      auto square = hn::Zero(d);
      for (size_t m = 0; m < size(); ++m) {
        const size_t i = m * slots + slot;
        auto change = hn::Zero(di);
        for (size_t pair = 0; pair < pairs(); ++pair) {
          for (size_t k = 0; k < kSections; ++k) {
            const size_t at = pair * kSections + k;
            const auto step = kFixedSize > 0 ? held[at] : hn::Set(di, packed_[at]);
            change = change + multiply_pairs(step, rows[k] + pair * stride + 2 * i);
          }
        }
        const auto value = hn::NegMulAdd(unit, hn::ConvertTo(d, change), hn::Load(d, c + i));
        hn::Store(value, d, c + i);
        square = hn::MulAdd(value, value, square);
      }
      const auto excess = hn::MulSub(square, hn::Load(d, weights + slot), hn::Set(d, 1));
      const auto score =
          hn::Or(hn::And(hn::BitCast(di, excess), hn::Load(di, masks + slot)), index);
      worst = hn::Max(worst, hn::BitCast(d, score));
      index = index + hn::Set(di, kLanes);
    }
    worst_[section] = hn::GetLane(hn::MaxOfLanes(d, worst));
  }

  /// Called after each round.
  HWY_INLINE bool finished() {
    if (++rounds_ == kPlainRounds) relaxation_ = kOverRelaxation;
    if (rounds_ * kSections >= descent_steps(basis_.groups)) return true;
    const float violation =
        std::max(std::max(worst_[0], worst_[1]), std::max(worst_[2], worst_[3]));
    if (violation > threshold_) return false;
    Descent now = *sample_;
    now.correlations = c_.get();
    const float gap = estimated_gap(HWY_NAMESPACE::gap_terms(basis_, now), now.sample_square);
    threshold_ = next_threshold(violation, gap, target_);
    // With no violation left, only the exact correlations can show what remains.
    return gap <= target_ || violation < 1e-7F;
  }

 private:
  static constexpr size_t kCapacity = kFixedSize > 0 ? kFixedSize : kMaxGroupSize;

  size_t size() const { return kFixedSize > 0 ? kFixedSize : basis_.group_size; }
  size_t pairs() const { return (size() + 1) / 2; }

  /// Clears a score's low bits, which take the slot's index, and an active group's sign.
  std::int32_t mask(bool active) const {
    return static_cast<std::int32_t>(~(static_cast<std::uint32_t>(active) << 31)) & ~index_bits_;
  }

  const PackedBasis& basis_;
  std::int32_t index_bits_;
  hwy::AlignedFreeUniquePtr<float[]> c_;
  hwy::AlignedFreeUniquePtr<std::int32_t[]> masks_;
  const Descent* sample_ = nullptr;
  float* u_ = nullptr;
  std::array<float, kSections> worst_{};
  std::array<const std::int16_t*, kSections> rows_{};
  std::array<std::array<float, kCapacity>, kSections> steps_{};
  std::array<std::int32_t, kSections*((kCapacity + 1) / 2)> packed_{};
  float unit_ = 0;
  float relaxation_ = 0;
  float target_ = 0;
  float threshold_ = 0;
  size_t rounds_ = 0;
};

/// Two samples take turns. One's steps are a long chain of dependent scalar operations, which the
/// CPU works through in the shadow of the other's sweep.
template <size_t kFixedSize>
void descend_in_pairs(const PackedBasis& basis, std::span<const Descent> samples, float target) {
  Walker<kFixedSize> first(basis);
  Walker<kFixedSize> second(basis);
  auto* stepping = &first;
  auto* sweeping = &second;
  size_t next = 0;
  while (next < samples.size() || stepping->busy() || sweeping->busy()) {
    if (!stepping->busy() && next < samples.size()) stepping->start(&samples[next++], target);
    const bool steps = stepping->busy();
    const bool sweeps = sweeping->busy();
    HWY_UNROLL(4)
    for (size_t section = 0; section < kSections; ++section) {
      if (steps) stepping->step(section);
      if (steps && section + 1 == kSections) stepping->pack();
      if (sweeps) sweeping->sweep(section);
    }
    if (sweeps && sweeping->finished()) sweeping->start(nullptr, target);
    std::swap(stepping, sweeping);
  }
}

void descend(const PackedBasis& basis, std::span<const Descent> samples, float target) {
  switch (basis.group_size) {
    case 1:
      return descend_in_pairs<1>(basis, samples, target);
    case 2:
      return descend_in_pairs<2>(basis, samples, target);
    case 4:
      return descend_in_pairs<4>(basis, samples, target);
    default:
      return descend_in_pairs<0>(basis, samples, target);
  }
}

/// Writes values of at most 1 in size as every other 16-bit number of `out`.
void quantize_row(std::span<const float> values, std::int16_t* HWY_RESTRICT out) {
  for (size_t i = 0; i < values.size(); ++i) {
    out[2 * i] =
        static_cast<std::int16_t>(std::bit_cast<std::int32_t>(values[i] * kGramUnit + 0x1.8p23F));
  }
}

}  // namespace sparseflow::subspace::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseflow::subspace {

HWY_EXPORT(descend);
HWY_EXPORT(gap_terms);
HWY_EXPORT(quantize_row);

PackedBasis::PackedBasis(const Basis& basis)
    : groups(basis.limits.size()),
      group_size(basis.group_size),
      section(hwy::RoundUpTo(hwy::DivCeil(groups, kSections), 16)),
      slots(kSections * section),
      width(group_size * slots),
      pairs((group_size + 1) / 2),
      stride(2 * width + 32),  // One cache line more, so that rows do not share cache sets.
      rows(zeros(width, basis.rows.shape(1))),
      limits(slots, 1),
      weights(hwy::AllocateAligned<float>(slots)),
      gram(hwy::AllocateAligned<std::int16_t>(slots * pairs * stride)) {
  if (!gram) throw std::bad_alloc();
  for (size_t atom = 0; atom < groups * group_size; ++atom) {
    const size_t slot = slot_of(atom / group_size);
    std::ranges::copy(row(basis.rows, atom), row(rows, atom % group_size * slots + slot).begin());
    limits[slot] = basis.limits[atom / group_size];
  }
  for (size_t slot = 0; slot < slots; ++slot) weights[slot] = 1 / (limits[slot] * limits[slot]);
  if (group_size % 2 == 1) std::fill_n(gram.get(), slots * pairs * stride, 0);
  for_gram_tiles(rows, [this](ConstView tile, size_t top, size_t left) {
    for (size_t i = 0; i < tile.rows; ++i) {
      const size_t member = (top + i) / slots;
      std::int16_t* out = gram_rows((top + i) % slots) + member / 2 * stride + member % 2;
      HWY_DYNAMIC_DISPATCH(quantize_row)(tile.row(i), out + 2 * left);
    }
  });
}

void descend(const PackedBasis& basis, std::span<const Descent> samples, float target) {
  HWY_DYNAMIC_DISPATCH(descend)(basis, samples, target);
}

GapTerms gap_terms(const PackedBasis& basis, const Descent& sample) {
  return HWY_DYNAMIC_DISPATCH(gap_terms)(basis, sample);
}

}  // namespace sparseflow::subspace
#endif
