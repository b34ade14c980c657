#include "nodes/frames/whitening.hpp"

#include <fftw3.h>

#include <algorithm>
#include <complex>
#include <mutex>
#include <numbers>

#include "nodes/numeric/kernels.hpp"

// Filtering a mirrored picture is a cosine transform, a gain and the inverse transform. FFTW's own
// cosine transforms use no SIMD, so this takes Makhoul's route through a real FFT of the same size.
// Along one axis of length n: put the even samples first and the odd ones after them in reverse.
// The FFT V of that holds the cosine coefficients k and n - k in bins k and -k, and the gains h
// become
//     V'(k) = ½ (h(k) + h(n - k)) V(k) + ½ (h(k) - h(n - k)) exp(iπk / n) V(-k).
// Both axes together mix the four bins (±k, ±l).

namespace sparseflow {
namespace {

using Complex = std::complex<float>;

/// FFTW's planner is not thread-safe.
std::mutex& planner_mutex() {
  static std::mutex mutex;
  return mutex;
}

template <class T>
auto aligned_buffer(size_t size) {
  std::unique_ptr<T[], decltype(&fftwf_free)> buffer(
      static_cast<T*>(fftwf_malloc(size * sizeof(T))), fftwf_free);
  if (!buffer) throw std::bad_alloc();
  return buffer;
}

fftwf_complex* as_fftw(Complex* values) { return reinterpret_cast<fftwf_complex*>(values); }

/// Without the checks for infinities that make `operator*` slow.
Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// Where each sample of an axis goes before the FFT.
std::vector<size_t> sample_order(size_t size, bool mirror) {
  std::vector<size_t> order(size);
  for (size_t i = 0; i < size; ++i) order[i] = !mirror ? i : i % 2 == 0 ? i / 2 : size - 1 - i / 2;
  return order;
}

std::vector<Complex> half_turns(size_t size) {
  std::vector<Complex> turns(size);
  for (size_t k = 0; k < size; ++k) turns[k] = std::polar(1.0, std::numbers::pi * k / size);
  return turns;
}

}  // namespace

struct WhiteningFilter::Transforms {
  size_t rows;
  size_t cols;
  size_t bins;  ///< In a row of a real picture's spectrum.
  std::vector<size_t> row_order;
  std::vector<size_t> col_order;
  std::vector<Complex> row_turns = half_turns(rows);
  std::vector<Complex> col_turns = half_turns(cols);
  /// Entry (k, l) is the gain at k / 2 rows and l / 2 cols cycles a pixel.
  Matrix gains = uninitialized(rows + 1, cols + 1);
  fftwf_plan forward = nullptr;
  fftwf_plan backward = nullptr;

  void filter_wrapped(Complex* spectrum) const {
    for (size_t k = 0; k < rows; ++k) {
      const float* gain = row(gains, 2 * std::min(k, rows - k)).data();
      for (size_t l = 0; l < bins; ++l) spectrum[k * bins + l] *= gain[2 * l];
    }
  }

  void filter_mirrored(Complex* spectrum) const {
    std::vector<Complex> upper(bins);
    std::vector<Complex> lower(bins);
    for (size_t k = 0; k <= rows / 2; ++k) {
      const size_t opposite = (rows - k) % rows;
      std::copy_n(spectrum + k * bins, bins, upper.data());
      std::copy_n(spectrum + opposite * bins, bins, lower.data());
      mix_row(k, upper.data(), lower.data(), spectrum + k * bins);
      mix_row(opposite, lower.data(), upper.data(), spectrum + opposite * bins);
    }
  }

  /// `same` is row k of the spectrum and `opposite` row -k. Bin (k, -l) is the conjugate of (-k,
  /// l).
  void mix_row(size_t k, const Complex* same, const Complex* opposite, Complex* out) const {
    const float* near = row(gains, k).data();
    const float* far = row(gains, rows - k).data();
    const Complex turn = row_turns[k];
    for (size_t l = 0; l < bins; ++l) {
      const float sum = near[l] + far[l];
      const float difference = near[l] - far[l];
      const float other_sum = near[cols - l] + far[cols - l];
      const float other_difference = near[cols - l] - far[cols - l];
      const Complex direct =
          (sum + other_sum) * same[l] + (difference + other_difference) * times(turn, opposite[l]);
      const Complex reflected = (sum - other_sum) * std::conj(opposite[l]) +
                                (difference - other_difference) * times(turn, std::conj(same[l]));
      out[l] = 0.25F * (direct + times(col_turns[l], reflected));
    }
  }
};

WhiteningFilter::WhiteningFilter(size_t rows, size_t cols, double cutoff, bool mirror)
    : rows_(rows),
      cols_(cols),
      mirror_(mirror),
      transforms_(new Transforms{rows, cols, cols / 2 + 1, sample_order(rows, mirror),
                                 sample_order(cols, mirror)}) {
  Transforms& t = *transforms_;
  for (size_t k = 0; k <= rows; ++k) {
    const double down = 0.5 * k / rows;
    for (size_t l = 0; l <= cols; ++l) {
      const double across = 0.5 * l / cols;
      const double square = down * down + across * across;
      const double ratio = square / (cutoff * cutoff);
      t.gains(k, l) =
          std::sqrt(square) * std::exp(static_cast<float>(-ratio * ratio)) / (rows * cols);
    }
  }
  const auto picture = aligned_buffer<float>(rows * cols);
  const auto spectrum = aligned_buffer<Complex>(rows * t.bins);
  // Only estimated plans are the same in every run.
  const std::scoped_lock lock(planner_mutex());
  t.forward =
      fftwf_plan_dft_r2c_2d(rows, cols, picture.get(), as_fftw(spectrum.get()), FFTW_ESTIMATE);
  t.backward =
      fftwf_plan_dft_c2r_2d(rows, cols, as_fftw(spectrum.get()), picture.get(), FFTW_ESTIMATE);
}

WhiteningFilter::~WhiteningFilter() {
  const std::scoped_lock lock(planner_mutex());
  fftwf_destroy_plan(transforms_->forward);
  fftwf_destroy_plan(transforms_->backward);
}

xt::xtensor<float, 3> WhiteningFilter::apply(const xt::xtensor<float, 3>& pixels) const {
  const Transforms& t = *transforms_;
  const size_t channels = pixels.shape(2);
  auto result = xt::xtensor<float, 3>::from_shape(pixels.shape());
  const auto buffer = aligned_buffer<float>(rows_ * cols_);
  const auto spectrum = aligned_buffer<Complex>(rows_ * t.bins);
  const std::span<float> picture(buffer.get(), rows_ * cols_);
  for (size_t channel = 0; channel < channels; ++channel) {
    const auto for_each_pixel = [&](auto visit) {
      for (size_t y = 0; y < rows_; ++y) {
        float* line = &picture[t.row_order[y] * cols_];
        for (size_t x = 0; x < cols_; ++x)
          visit(line[t.col_order[x]], (y * cols_ + x) * channels + channel);
      }
    };
    for_each_pixel([&](float& value, size_t index) { value = pixels.data()[index]; });
    // The filter removes the mean anyway; doing so first keeps it from swamping the detail.
    const Moments level = moments(picture);
    shift_and_scale(picture, level.mean, is_constant(level, picture.size()) ? 0 : 1, picture);
    fftwf_execute_dft_r2c(t.forward, picture.data(), as_fftw(spectrum.get()));
    mirror_ ? t.filter_mirrored(spectrum.get()) : t.filter_wrapped(spectrum.get());
    fftwf_execute_dft_c2r(t.backward, as_fftw(spectrum.get()), picture.data());
    for_each_pixel([&](float value, size_t index) { result.data()[index] = value; });
  }
  return result;
}

}  // namespace sparseflow
