#pragma once

#include <span>
#include <vector>

struct fftwf_plan_s;

namespace sparseflow {

/// The real transform that diagonalises an even filter along one axis: the cosine transform for a
/// line that continues as its mirror image, and Hartley's for one that repeats.
///
/// FFTW's own versions of these use no SIMD, so two lines at a time are interleaved as the real and
/// imaginary parts of one complex FFT Z. Coefficient k of both is then w Z(k) + conj(w) Z(-k), and
/// Z(k) is conj(w) (C(k) - i C(n - k)) / 2. For Hartley's, w = exp(-iπ/4). For the cosine
/// transform, w = exp(-iπk / 2n), and the even samples go first and the odd ones after them in
/// reverse (Makhoul, 1980).
class LineTransform {
 public:
  LineTransform(std::size_t size, bool mirror);
  LineTransform(const LineTransform&) = delete;
  LineTransform& operator=(const LineTransform&) = delete;
  ~LineTransform();

  std::size_t size() const { return size_; }
  /// The floats that each pair of lines below must have room for, in whole cache lines. A pair
  /// must start on one.
  std::size_t pitch() const { return (2 * size_ + 2 + 31) / 32 * 32 + 16; }
  /// In cycles a sample.
  double frequency(std::size_t coefficient) const;
  /// The sample that the transform takes at this position.
  std::size_t sample_at(std::size_t position) const;

  /// Interleaves two lines less an offset, in the order of `sample_at`.
  void pack(const float* first, const float* second, float offset, float* pair) const;
  void unpack(const float* pair, float* first, float* second) const;
  /// Both work in place. One after the other multiplies by 2 `size`.
  void forward(float* pair, float* scratch) const;
  void backward(float* pair, float* scratch) const;

 private:
  std::size_t size_;
  bool mirror_;
  std::vector<float> cosines_;  ///< Of -arg w, twice each.
  std::vector<float> sines_;    ///< The same, every second one negated.
  fftwf_plan_s* forward_;
  fftwf_plan_s* backward_;
};

}  // namespace sparseflow
