// Included after Highway, once for each of its targets.
#if defined(SPARSEFLOW_PAIRS_TARGET) == defined(HWY_TARGET_TOGGLE)
#ifdef SPARSEFLOW_PAIRS_TARGET
#undef SPARSEFLOW_PAIRS_TARGET
#else
#define SPARSEFLOW_PAIRS_TARGET
#endif

#include <hwy/highway.h>

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace sparseflow::HWY_NAMESPACE {

/// Two 16-bit numbers as the halves of one of 32.
HWY_INLINE std::int32_t load_pair(const std::int16_t* halves) {
  std::int32_t both = 0;
  std::memcpy(&both, halves, sizeof both);
  return both;
}

/// Each lane is a[0] b[0] + a[1] b[1], over the 16-bit halves of the lane. `b` is aligned.
template <class Ints>
HWY_INLINE auto multiply_pairs(Ints d, hwy::HWY_NAMESPACE::Vec<Ints> a, const std::int16_t* b) {
  namespace hn = hwy::HWY_NAMESPACE;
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

}  // namespace sparseflow::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
