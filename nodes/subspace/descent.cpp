#include "nodes/subspace/descent.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "nodes/numeric/linalg.hpp"
#include "nodes/numeric/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nodes/subspace/descent.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "nodes/numeric/pairs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseflow::subspace::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
using sparseflow::HWY_NAMESPACE::load_pair;
using sparseflow::HWY_NAMESPACE::multiply_pairs;

using Floats = hn::CappedTag<float, 16>;
using Ints = hn::RebindToSigned<Floats>;
constexpr size_t kLanes = hn::MaxLanes(Floats());

/// A round steps this many groups of a sample, and its sweep streams their Gram rows together.
constexpr size_t kPicks = 4;
/// They are the worst of the worst groups in this many interleaved classes.
constexpr size_t kClasses = std::max(2 * kPicks, kLanes);
/// Samples in flight. A step is a long chain of dependent operations, so it is done for all of them
/// at once, one in each SIMD lane.
constexpr size_t kWalkers = 4;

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
    const auto limit = hn::LoadU(d, &basis.limits[slot]);
    penalty = hn::MulAdd(hn::Sqrt(u_square), limit, penalty);
    worst = hn::Max(worst, c_square / (limit * limit));
  }
  return {hn::GetLane(hn::SumOfLanes(d, penalty)), hn::GetLane(hn::SumOfLanes(d, alignment)),
          hn::GetLane(hn::MaxOfLanes(d, worst)), hn::GetLane(hn::SumOfLanes(d, explained))};
}

/// The group size, as a constant where `kFixed` is not 0.
template <size_t kFixed>
struct GroupSize {
  static constexpr size_t kMost = kFixed > 0 ? kFixed : kMaxGroupSize;
  static constexpr size_t kMostPairs = (kMost + 1) / 2;

  size_t given;

  size_t members() const { return kFixed > 0 ? kFixed : given; }
  size_t pairs() const { return (members() + 1) / 2; }
};

/// One round's picked groups for every walker, each walker's numbers in its own lane.
template <size_t kFixed>
struct Round {
  template <class T>
  struct alignas(32) Lanes : std::array<T, kWalkers> {};
  using Size = GroupSize<kFixed>;

  struct Pick {
    std::array<Lanes<float>, Size::kMost> u;
    std::array<Lanes<float>, Size::kMost> c;
    Lanes<float> limit;
    Lanes<float> reach;  ///< The step's length; once stepped, the shrink factor.
    std::array<Lanes<std::int32_t>, Size::kMostPairs> packed_step;
  };

  explicit Round(Size size)
      : size(size), couplings(kPicks * (kPicks - 1) / 2 * size.members() * size.pairs()) {}

  /// Takes each pick's proximal step in turn, given the steps before it.
  void step() {
    const hn::CappedTag<float, kWalkers> d;
    const hn::RebindToSigned<decltype(d)> di;
    for (size_t lane = 0; lane < kWalkers; lane += hn::Lanes(d)) {
      std::array<std::array<hn::Vec<decltype(d)>, 2 * Size::kMostPairs>, kPicks> steps;
      const Lanes<std::int32_t>* coupling = couplings.data();
      auto total = hn::Set(d, 1e-20F);
      HWY_UNROLL(4)
      for (size_t i = 0; i < kPicks; ++i) {
        Pick& pick = picks[i];
        const auto reach = hn::Load(d, &pick.reach[lane]);
        auto square = hn::Set(d, 1e-30F);
        steps[i][2 * size.pairs() - 1] = hn::Zero(d);
        for (size_t m = 0; m < size.members(); ++m) {
          auto change = hn::Zero(d);
          for (size_t earlier = 0; earlier < i; ++earlier) {
            for (size_t pair = 0; pair < size.pairs(); ++pair) {
              const auto both = hn::Load(di, &(*coupling++)[lane]);
              const auto low = hn::ConvertTo(d, hn::ShiftRight<16>(hn::ShiftLeft<16>(both)));
              const auto high = hn::ConvertTo(d, hn::ShiftRight<16>(both));
              change = hn::MulAdd(steps[earlier][2 * pair], low, change);
              change = hn::MulAdd(steps[earlier][2 * pair + 1], high, change);
            }
          }
          const auto alone =
              hn::MulAdd(reach, hn::Load(d, &pick.c[m][lane]), hn::Load(d, &pick.u[m][lane]));
          steps[i][m] = hn::NegMulAdd(reach * hn::Set(d, 1 / kGramUnit), change, alone);
          square = hn::MulAdd(steps[i][m], steps[i][m], square);
        }
        const auto cut = reach * hn::Load(d, &pick.limit[lane]) / hn::Sqrt(square);
        const auto factor = hn::Max(hn::Set(d, 1) - cut, hn::Zero(d));
        hn::Store(factor, d, &pick.reach[lane]);
        for (size_t m = 0; m < size.members(); ++m) {
          const auto u = factor * steps[i][m];
          steps[i][m] = u - hn::Load(d, &pick.u[m][lane]);
          hn::Store(u, d, &pick.u[m][lane]);
          total = total + hn::Abs(steps[i][m]);
        }
      }
      // The steps go to 16 bits at a scale at which no 32-bit sum can overflow.
      constexpr float kRange = 32000;
      const auto scale = hn::Set(d, kRange) / total;
      hn::Store(total * hn::Set(d, 1 / (kRange * kGramUnit)), d, &unit[lane]);
      for (size_t i = 0; i < kPicks; ++i) {
        for (size_t pair = 0; pair < size.pairs(); ++pair) {
          const auto low = hn::And(hn::NearestInt(steps[i][2 * pair] * scale), hn::Set(di, 0xffff));
          const auto high = hn::ShiftLeft<16>(hn::NearestInt(steps[i][2 * pair + 1] * scale));
          hn::Store(hn::Or(low, high), di, &picks[i].packed_step[pair][lane]);
        }
      }
    }
  }

  Size size;
  std::array<Pick, kPicks> picks{};
  /// The packed Gram entries between each pick's members and each earlier pick's pairs.
  std::vector<Lanes<std::int32_t>> couplings;
  Lanes<float> unit{};  ///< Of a product of a packed step and a Gram entry.
};

/// The larger half of the scores, compared as integers, which orders the positive ones rightly.
HWY_INLINE std::array<std::int32_t, kPicks> largest(std::array<std::int32_t, kClasses> s) {
  for (size_t i = 2 * kPicks; i < kClasses; ++i)
    s[i % (2 * kPicks)] = std::max(s[i % (2 * kPicks)], s[i]);
  const auto order = [&s](size_t a, size_t b) {
    const std::int32_t high = std::max(s[a], s[b]);
    s[b] ^= s[a] ^ high;
    s[a] = high;
  };
  // Sort both halves; the larger of each and its opposite number are then the four largest.
  for (const size_t half : {size_t{0}, kPicks}) {
    order(half, half + 1);
    order(half + 2, half + 3);
    order(half, half + 2);
    order(half + 1, half + 3);
    order(half + 1, half + 2);
  }
  return {std::max(s[0], s[7]), std::max(s[4], s[3]), std::max(s[1], s[6]), std::max(s[5], s[2])};
}

/// One sample on its way down. After each round of steps, one sweep brings all its correlations up
/// to date and scores every group for the next round.
template <size_t kFixed>
class Walker {
 public:
  Walker(const PackedBasis& basis, Round<kFixed>& round, size_t lane)
      : basis_(basis),
        round_(round),
        size_(round.size),
        lane_(lane),
        index_bits_(static_cast<std::int32_t>(std::bit_ceil(basis.slots) - 1)),
        c_(hwy::AllocateAligned<float>(basis.width)),
        masks_(hwy::AllocateAligned<std::int32_t>(basis.slots)) {}

  bool busy() const { return sample_ != nullptr; }

  void start(const Descent& sample, const Pace& pace) {
    sample_ = &sample;
    std::copy_n(sample.correlations, basis_.width, c_.get());
    pace_ = pace;
    for (size_t slot = 0; slot < basis_.slots; ++slot) {
      bool active = false;
      for (size_t m = 0; m < size_.members(); ++m) {
        active |= sample.coefficients[m * basis_.slots + slot] != 0;
      }
      masks_[slot] = mask(slot, active);
    }
    round_.unit[lane_] = 0;
    sweep();
    pick();
  }

  /// Takes in the round's steps, and picks the next ones unless the sample is done.
  void advance() {
    for (size_t i = 0; i < kPicks; ++i) {
      const auto& pick = round_.picks[i];
      for (size_t m = 0; m < size_.members(); ++m) {
        sample_->coefficients[m * basis_.slots + slots_[i]] = pick.u[m][lane_];
      }
      masks_[slots_[i]] = mask(slots_[i], pick.reach[lane_] > 0);
    }
    sweep();
    const auto measure = [this] {
      Descent now = *sample_;
      now.correlations = c_.get();
      return HWY_NAMESPACE::gap_terms(basis_, now);
    };
    if (pace_.finished(kPicks, pick(), sample_->sample_square, measure)) sample_ = nullptr;
  }

 private:
  /// Puts the slot's number in a score's low bits, and clears an active group's sign.
  std::int32_t mask(size_t slot, bool active) const {
    const auto sign = static_cast<std::int32_t>(static_cast<std::uint32_t>(active) << 31);
    return ~(sign | index_bits_) | static_cast<std::int32_t>(slot);
  }

  HWY_NOINLINE void sweep() {
    const Floats d;
    const Ints di;
    const auto unit = hn::Set(d, round_.unit[lane_]);
    const auto low_bits = hn::Set(di, index_bits_);
    const size_t slots = basis_.slots;
    const size_t stride = basis_.stride;
    float* HWY_RESTRICT c = c_.get();
    const float* HWY_RESTRICT floors = basis_.floors.get();
    const std::int32_t* HWY_RESTRICT masks = masks_.get();
    std::array<const std::int16_t*, kPicks> rows{};
    std::array<std::array<hn::Vec<Ints>, kPicks>, GroupSize<kFixed>::kMostPairs> steps;
    for (size_t i = 0; i < kPicks; ++i) {
      rows[i] = basis_.gram_rows(slots_[i]);
      for (size_t pair = 0; pair < size_.pairs(); ++pair) {
        steps[pair][i] = hn::Set(di, round_.picks[i].packed_step[pair][lane_]);
      }
    }

    std::array<hn::Vec<Floats>, kClasses / kLanes> worst;
    worst.fill(hn::Set(d, -INFINITY));
    for (size_t slot = 0; slot < slots;) {
      for (auto& most : worst) {
        auto excess = hn::Load(d, floors + slot);
        for (size_t m = 0; m < size_.members(); ++m) {
          const size_t at = m * slots + slot;
          auto change = hn::Zero(di);
          for (size_t pair = 0; pair < size_.pairs(); ++pair) {
            for (size_t i = 0; i < kPicks; ++i) {
              change =
                  change + multiply_pairs(di, steps[pair][i], rows[i] + pair * stride + 2 * at);
            }
          }
          const auto value = hn::NegMulAdd(unit, hn::ConvertTo(d, change), hn::Load(d, c + at));
          hn::Store(value, d, c + at);
          excess = hn::MulAdd(value, value, excess);
        }
        const auto score =
            hn::And(hn::Or(hn::BitCast(di, excess), low_bits), hn::Load(di, masks + slot));
        most = hn::Max(most, hn::BitCast(d, score));
        slot += kLanes;
      }
    }
    for (size_t k = 0; k < worst.size(); ++k)
      hn::StoreU(hn::BitCast(di, worst[k]), di, &scores_[k * kLanes]);
  }

  /// Puts the worst groups in the round, and returns the worst score.
  HWY_INLINE float pick() {
    const auto scores = largest(scores_);
    const size_t lane = lane_;
    auto* coupling = round_.couplings.data();
    std::array<const std::int16_t*, kPicks> rows{};
    HWY_UNROLL(4)
    for (size_t i = 0; i < kPicks; ++i) {
      const size_t slot = slots_[i] = scores[i] & index_bits_;
      rows[i] = basis_.gram_rows(slot);
      auto& pick = round_.picks[i];
      pick.limit[lane] = basis_.limits[slot];
      pick.reach[lane] = pace_.reach(masks_[slot] >= 0);
      for (size_t m = 0; m < size_.members(); ++m) {
        const size_t at = m * basis_.slots + slot;
        pick.u[m][lane] = sample_->coefficients[at];
        pick.c[m][lane] = c_[at];
        for (size_t earlier = 0; earlier < i; ++earlier) {
          for (size_t pair = 0; pair < size_.pairs(); ++pair) {
            (*coupling++)[lane] = load_pair(rows[earlier] + pair * basis_.stride + 2 * at);
          }
        }
      }
    }
    return std::bit_cast<float>(std::max(scores[0], scores[1]));
  }

  const PackedBasis& basis_;
  Round<kFixed>& round_;
  GroupSize<kFixed> size_;
  size_t lane_;
  std::int32_t index_bits_;
  hwy::AlignedFreeUniquePtr<float[]> c_;
  hwy::AlignedFreeUniquePtr<std::int32_t[]> masks_;
  const Descent* sample_ = nullptr;
  std::array<std::int32_t, kClasses> scores_{};
  std::array<size_t, kPicks> slots_{};
  Pace pace_;
};

template <size_t kFixed>
bool descend_together(const PackedBasis& basis, std::span<const Descent> samples, const Pace& pace,
                      double most_steps) {
  Round<kFixed> round({basis.group_size});
  std::vector<Walker<kFixed>> walkers;
  walkers.reserve(kWalkers);
  for (size_t lane = 0; lane < std::min(kWalkers, samples.size()); ++lane) {
    walkers.emplace_back(basis, round, lane);
  }
  size_t next = 0;
  for (bool busy = true; busy;) {
    busy = false;
    for (auto& walker : walkers) {
      if (walker.busy()) walker.advance();
      if (!walker.busy() && next < samples.size()) walker.start(samples[next++], pace);
      busy |= walker.busy();
      most_steps -= walker.busy() ? kPicks : 0;
    }
    if (most_steps < 0) return false;
    round.step();
  }
  return true;
}

bool descend(const PackedBasis& basis, std::span<const Descent> samples, const Pace& pace,
             double most_steps) {
  switch (basis.group_size) {
    case 1:
      return descend_together<1>(basis, samples, pace, most_steps);
    case 2:
      return descend_together<2>(basis, samples, pace, most_steps);
    case 3:
      return descend_together<3>(basis, samples, pace, most_steps);
    case 4:
      return descend_together<4>(basis, samples, pace, most_steps);
    case 8:
      return descend_together<8>(basis, samples, pace, most_steps);
    default:
      return descend_together<0>(basis, samples, pace, most_steps);
  }
}

size_t slots_per_sweep_step() { return kClasses; }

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
namespace {

Aligned<> planar_rows(const Basis& basis, size_t slots) {
  Aligned<> rows(basis.group_size * slots, basis.rows.shape(1));
  for (size_t i = 0; i < rows.rows; ++i) {
    if (i % slots >= basis.limits.size()) {
      std::ranges::fill(rows.row(i), 0);
    } else {
      std::ranges::copy(row(basis.rows, i % slots * basis.group_size + i / slots),
                        rows.row(i).begin());
    }
  }
  return rows;
}

}  // namespace

HWY_EXPORT(slots_per_sweep_step);
HWY_EXPORT(descend);
HWY_EXPORT(gap_terms);
HWY_EXPORT(quantize_row);

PackedBasis::PackedBasis(const Basis& basis)
    : groups(basis.limits.size()),
      group_size(basis.group_size),
      slots(hwy::RoundUpTo(groups, HWY_DYNAMIC_DISPATCH(slots_per_sweep_step)())),
      width(group_size * slots),
      pairs((group_size + 1) / 2),
      stride(2 * width + 32),  // One cache line more, so that rows do not share cache sets.
      rows(planar_rows(basis, slots)),
      panels(rows),
      limits(basis.limits),
      floors(hwy::AllocateAligned<float>(slots)),
      gram(hwy::AllocateAligned<std::int16_t>(slots * pairs * stride)) {
  if (!gram) throw std::bad_alloc();
  limits.resize(slots, 1);
  for (size_t slot = 0; slot < slots; ++slot) floors[slot] = -limits[slot] * limits[slot];
  if (group_size % 2 == 1) std::fill_n(gram.get(), slots * pairs * stride, 0);
  for_gram_tiles(rows, [this](ConstView tile, size_t top, size_t left) {
    for (size_t i = 0; i < tile.rows; ++i) {
      const size_t member = (top + i) / slots;
      std::int16_t* out = gram_rows((top + i) % slots) + member / 2 * stride + member % 2;
      HWY_DYNAMIC_DISPATCH(quantize_row)(tile.row(i), out + 2 * left);
    }
  });
}

bool descend(const PackedBasis& basis, std::span<const Descent> samples, const Pace& pace,
             double most_steps) {
  return HWY_DYNAMIC_DISPATCH(descend)(basis, samples, pace, most_steps);
}

GapTerms gap_terms(const PackedBasis& basis, const Descent& sample) {
  return HWY_DYNAMIC_DISPATCH(gap_terms)(basis, sample);
}

}  // namespace sparseflow::subspace
#endif
