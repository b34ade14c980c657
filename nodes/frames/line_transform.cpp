#include "nodes/frames/line_transform.hpp"

#include <fftw3.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numbers>

#include "nodes/numeric/aligned.hpp"
#include "nodes/numeric/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nodes/frames/line_transform.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseflow::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// Mixes each complex number k of `in` with its number n - k, where `floats` is 2 n.
void mix(bool forward, const float* in, const float* cosines, const float* sines, size_t floats,
         float* HWY_RESTRICT out) {
  size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<float> d;
  const auto signs = hn::OddEven(hn::Set(d, -1), hn::Set(d, 1));
  for (; i + hn::Lanes(d) <= floats; i += hn::Lanes(d)) {
    const auto z = hn::LoadU(d, in + i);
    // The opposite numbers, with their parts exchanged.
    const auto far = hn::Reverse(d, hn::LoadU(d, in + floats + 2 - i - hn::Lanes(d)));
    const auto direct = forward ? z + hn::Reverse2(d, far) : hn::MulAdd(signs, far, z);
    const auto crossed = forward ? hn::Reverse2(d, z) - far : hn::Neg(hn::Reverse2(d, direct));
    hn::StoreU(hn::MulAdd(hn::LoadU(d, cosines + i), direct, hn::LoadU(d, sines + i) * crossed), d,
               out + i);
  }
#endif
  for (; i < floats; ++i) {
    const float* far = in + floats - (i & ~size_t{1});
    const size_t part = i % 2;
    const float sign = part == 0 ? 1 : -1;
    const float direct = in[i] + (forward ? far[part] : sign * far[1 - part]);
    const float crossed = forward ? in[i ^ 1] - far[1 - part] : sign * far[part] - in[i ^ 1];
    out[i] = cosines[i] * direct + sines[i] * crossed;
  }
}

/// Packs the first samples in the cosine transform's order, and returns how many.
size_t pack_mirrored([[maybe_unused]] const float* first, [[maybe_unused]] const float* second,
                     [[maybe_unused]] float offset, [[maybe_unused]] size_t size,
                     [[maybe_unused]] float* pair) {
  size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<float> d;
  for (; i + hn::Lanes(d) <= size; i += hn::Lanes(d)) {
    const auto a = hn::LoadU(d, first + i) - hn::Set(d, offset);
    const auto b = hn::LoadU(d, second + i) - hn::Set(d, offset);
    hn::StoreU(hn::OddEven(hn::Reverse2(d, b), a), d, pair + i);
    hn::StoreU(hn::Reverse(d, hn::OddEven(a, hn::Reverse2(d, b))), d,
               pair + 2 * size - i - hn::Lanes(d));
  }
#endif
  return i;
}

size_t unpack_mirrored([[maybe_unused]] const float* pair, [[maybe_unused]] size_t size,
                       [[maybe_unused]] float* first, [[maybe_unused]] float* second) {
  size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<float> d;
  for (; i + hn::Lanes(d) <= size; i += hn::Lanes(d)) {
    const auto even = hn::LoadU(d, pair + i);
    const auto odd = hn::Reverse(d, hn::LoadU(d, pair + 2 * size - i - hn::Lanes(d)));
    hn::StoreU(hn::OddEven(odd, even), d, first + i);
    hn::StoreU(hn::Reverse2(d, hn::OddEven(even, odd)), d, second + i);
  }
#endif
  return i;
}

}  // namespace sparseflow::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseflow {
namespace {

HWY_EXPORT(mix);
HWY_EXPORT(pack_mirrored);
HWY_EXPORT(unpack_mirrored);

/// FFTW's planner is not thread-safe.
std::mutex& planner_mutex() {
  static std::mutex mutex;
  return mutex;
}

fftwf_complex* as_complex(float* values) { return reinterpret_cast<fftwf_complex*>(values); }

size_t position_of(size_t sample, size_t size, bool mirror) {
  return !mirror ? sample : sample % 2 == 0 ? sample / 2 : size - 1 - sample / 2;
}

}  // namespace

LineTransform::LineTransform(size_t size, bool mirror) : size_(size), mirror_(mirror) {
  for (size_t k = 0; k < size; ++k) {
    const double angle = std::numbers::pi * (mirror || k == 0 ? 0.5 * k / size : 0.25);
    const auto sine = static_cast<float>(std::sin(angle));
    cosines_.insert(cosines_.end(), 2, static_cast<float>(std::cos(angle)));
    sines_.insert(sines_.end(), {sine, -sine});
  }
  const Aligned<> in(1, pitch());
  const Aligned<> out(1, pitch());
  // Only estimated plans are the same in every run.
  const std::scoped_lock lock(planner_mutex());
  forward_ = fftwf_plan_dft_1d(size, as_complex(in.data), as_complex(out.data), FFTW_FORWARD,
                               FFTW_ESTIMATE);
  backward_ = fftwf_plan_dft_1d(size, as_complex(in.data), as_complex(out.data), FFTW_BACKWARD,
                                FFTW_ESTIMATE);
}

LineTransform::~LineTransform() {
  const std::scoped_lock lock(planner_mutex());
  fftwf_destroy_plan(forward_);
  fftwf_destroy_plan(backward_);
}

double LineTransform::frequency(size_t coefficient) const {
  return (mirror_ ? 0.5 * coefficient : std::min(coefficient, size_ - coefficient)) / size_;
}

size_t LineTransform::sample_at(size_t position) const {
  return !mirror_ ? position : 2 * position < size_ ? 2 * position : 2 * (size_ - position) - 1;
}

void LineTransform::pack(const float* first, const float* second, float offset, float* pair) const {
  size_t i = mirror_ ? HWY_DYNAMIC_DISPATCH(pack_mirrored)(first, second, offset, size_, pair) : 0;
  for (; i < size_; ++i) {
    float* both = pair + 2 * position_of(i, size_, mirror_);
    both[0] = first[i] - offset;
    both[1] = second[i] - offset;
  }
}

void LineTransform::unpack(const float* pair, float* first, float* second) const {
  size_t i = mirror_ ? HWY_DYNAMIC_DISPATCH(unpack_mirrored)(pair, size_, first, second) : 0;
  for (; i < size_; ++i) {
    const float* both = pair + 2 * position_of(i, size_, mirror_);
    first[i] = both[0];
    second[i] = both[1];
  }
}

void LineTransform::forward(float* pair, float* scratch) const {
  fftwf_execute_dft(forward_, as_complex(pair), as_complex(scratch));
  std::copy_n(scratch, 2, scratch + 2 * size_);
  HWY_DYNAMIC_DISPATCH(mix)(true, scratch, cosines_.data(), sines_.data(), 2 * size_, pair);
}

void LineTransform::backward(float* pair, float* scratch) const {
  std::fill_n(pair + 2 * size_, 2, 0);
  HWY_DYNAMIC_DISPATCH(mix)(false, pair, cosines_.data(), sines_.data(), 2 * size_, scratch);
  fftwf_execute_dft(backward_, as_complex(scratch), as_complex(pair));
}

}  // namespace sparseflow
#endif
