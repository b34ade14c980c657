#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace sparseflow {

/// FNV-1a, which unlike `std::hash` is the same in every build. `hash` is that of the bytes before.
inline std::uint64_t stable_hash(std::string_view bytes, std::uint64_t hash = 0xcbf29ce484222325) {
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

/// SplitMix64. A node derives one generator for each item from its own, so its draws depend on
/// neither the schedule nor the other nodes, and leave no state to save.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  /// An independent generator for this key.
  Random fork(std::uint64_t key) const { return Random(mix(mix(state_ + kIncrement) ^ key)); }
  Random fork(std::string_view key) const { return fork(stable_hash(key)); }

  std::uint64_t bits() { return mix(state_ += kIncrement); }

  /// Uniform on [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

  /// Uniform on 0 .. count - 1.
  std::size_t below(std::size_t count) { return bits() % count; }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  static constexpr std::uint64_t kIncrement = 0x9e3779b97f4a7c15;

  static std::uint64_t mix(std::uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  std::uint64_t state_;
};

/// Entry `index` of a random permutation of 0 .. count - 1, which takes no memory: a Feistel
/// network permutes the numbers up to a power of 4, and is applied until the result is in range.
inline std::uint64_t permuted(std::uint64_t index, std::uint64_t count, const Random& random) {
  const int half = std::max(3, static_cast<int>(std::bit_width(count - 1) + 1) / 2);
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  do {
    for (std::uint64_t round = 0; round < 6; ++round) {
      const std::uint64_t low = index & mask;
      index = low << half | ((index >> half) ^ (random.fork(low << 3 | round).bits() & mask));
    }
  } while (index >= count);
  return index;
}

}  // namespace sparseflow
