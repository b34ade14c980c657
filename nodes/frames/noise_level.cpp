#include "nodes/frames/noise_level.hpp"

#include <algorithm>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "pipeline/random.hpp"

namespace sparseflow {
namespace {

constexpr size_t kSide = 5;
constexpr size_t kValues = kSide * kSide;
constexpr size_t kMostPatches = 32768;
/// Fewer than this leave the smallest eigenvalue to chance.
constexpr size_t kLeastPatches = 500;
/// A patch is smooth if its variance is under this many times the noise's. Nearly all patches of
/// pure noise are, so choosing them does not lower the estimate.
constexpr double kSmooth = 2.5;
constexpr int kRounds = 3;
/// A frame is taken to have at least this share of its variance as noise. A smaller λ would only
/// take longer to leave it as it is.
constexpr double kLeastShare = 1e-5;
/// At the first of these multiples of its deviation, noise alone seldom brings a pair into a code.
/// Texture has many faint coefficients that are worth keeping, so the multiple falls towards the
/// second as the median patch spreads more than noise would.
constexpr double kMostMultiple = 3.4;
constexpr double kLeastMultiple = 2;

struct Patch {
  double variance;
  std::array<float, kValues> values;
};

/// The sum of the channels, scaled so that independent noise keeps its size. Noise that they share
/// adds up here, as it does in the atoms that would code it.
Matrix grey_of(const Frame& frame) {
  const size_t channels = frame.pixels.shape(2);
  const auto factor = static_cast<float>(1 / std::sqrt(channels));
  Matrix grey = zeros(frame.pixels.shape(0), frame.pixels.shape(1));
  for (size_t i = 0; i < frame.pixels.size(); ++i)
    grey.data()[i / channels] += factor * frame.values()[i];
  return grey;
}

/// Patches from the smoothest on. Those that are mostly clipped to the frame's black or white, or
/// masked, have lost their noise and are left out.
std::vector<Patch> patches_of(const Matrix& grey) {
  const size_t across = grey.shape(1) - kSide + 1;
  const size_t places = (grey.shape(0) - kSide + 1) * across;
  const auto range = std::ranges::minmax(std::span(grey.data(), grey.size()));
  const auto clipped = [&](float value) { return value == range.min || value == range.max; };
  std::vector<Patch> patches;
  for (size_t i = 0; i < std::min(places, kMostPatches); ++i) {
    const size_t place = permuted(i, places, Random(0));
    Patch patch{};
    for (size_t k = 0; k < kValues; ++k)
      patch.values[k] = grey(place / across + k / kSide, place % across + k % kSide);
    patch.variance = moments(patch.values).squares / kValues;
    if (patch.variance > 0 && std::ranges::count_if(patch.values, clipped) <= kValues / 4.0)
      patches.push_back(patch);
  }
  std::ranges::stable_sort(patches, {}, &Patch::variance);
  return patches;
}

double smallest_variance(std::span<const Patch> patches) {
  MatrixOf<double> values = uninitialized<double>(patches.size(), kValues);
  for (size_t i = 0; i < patches.size(); ++i)
    std::ranges::copy(patches[i].values, row(values, i).begin());
  MatrixOf<double> products = zeros<double>(kValues, kValues);
  upper_gram(transposed(ViewOf<const double>(values)), products);
  // Marchenko and Pastur's law says by how much the smallest of a sample falls short.
  const auto count = static_cast<double>(patches.size());
  return std::max(0.0, eigen_symmetric(products).front()) / count /
         std::pow(1 - std::sqrt(kValues / count), 2);
}

}  // namespace

Noise noise_level(const Frame& frame) {
  if (std::min(frame.pixels.shape(0), frame.pixels.shape(1)) < kSide) return {};
  const std::vector<Patch> patches = patches_of(grey_of(frame));
  if (patches.size() < 2 * kValues) return {};
  double variance = INFINITY;
  for (int round = 0; round < kRounds; ++round) {
    const size_t smooth =
        std::ranges::lower_bound(patches, kSmooth * variance, {}, &Patch::variance) -
        patches.begin();
    variance = smallest_variance(
        std::span(patches).first(std::min(patches.size(), std::max(smooth, kLeastPatches))));
  }
  variance =
      std::max(variance, kLeastShare * moments(frame.values()).squares / frame.pixels.size());
  const double texture = std::sqrt(patches[patches.size() / 2].variance / variance) - 1;
  const double multiple = std::clamp(kMostMultiple - 1.2 * texture, kLeastMultiple, kMostMultiple);
  return {std::sqrt(variance), multiple * std::sqrt(variance)};
}

}  // namespace sparseflow
