#include "nodes/llc/kmeans.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>
#include <numeric>

#include "nodes/llc/neighbors.hpp"
#include "nodes/numeric/kernels.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::llc {
namespace {

constexpr int kMaxSearches = 6;
/// Between two full searches, a sample chooses among this many centres that the first found
/// nearest.
constexpr size_t kCandidates = 4;
/// Lloyd's iterations end once a full search moves under one sample in this many.
constexpr size_t kSettled = 200;

void random_point(double length, Random& random, std::span<float> point) {
  for (float& value : point) value = static_cast<float>(random.normal());
  shift_and_scale(point, 0, length / std::sqrt(squared_length(point)), point);
}

/// k-means++, exactly, with one matrix product for many centres: a sample is proposed by its
/// distance from the centres up to the last product, and accepted by how much of that distance the
/// newer centres leave.
class Seeding {
 public:
  Seeding(ConstView samples, Matrix& centres, Random& random)
      : samples_(samples),
        centres_(centres),
        random_(random),
        distances_(samples.rows, std::numeric_limits<double>::infinity()),
        cumulative_(samples.rows) {}

  /// Returns how many centres it could choose.
  size_t run() {
    choose(random_.below(samples_.rows));
    while (chosen_ < centres_.rows) {
      const size_t measured = chosen_;
      measure();
      if (cumulative_.back() == 0) break;
      constexpr size_t kPerProduct = 256;
      for (size_t tries = 0; tries < std::min(measured, kPerProduct) && chosen_ < centres_.rows;
           ++tries) {
        propose();
      }
    }
    return chosen_;
  }

 private:
  void choose(size_t sample) {
    std::ranges::copy(samples_.row(sample), centres_.row(chosen_++).begin());
  }

  void measure() {
    const ConstView fresh = centres_.row_range(measured_, chosen_);
    const auto nearest = NeighborSearch(fresh).nearest(samples_, 1);
    for_blocks(samples_.rows, 1024, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) {
        distances_[i] =
            std::min(distances_[i], squared_distance(samples_.row(i), fresh.row(nearest(i, 0))));
      }
    });
    std::partial_sum(distances_.begin(), distances_.end(), cumulative_.begin());
    measured_ = chosen_;
  }

  void propose() {
    const auto at = std::ranges::upper_bound(cumulative_, random_.uniform() * cumulative_.back());
    const size_t sample = std::min<size_t>(at - cumulative_.begin(), samples_.rows - 1);
    const double needed = random_.uniform() * distances_[sample];
    for (size_t j = measured_; j < chosen_; ++j) {
      if (squared_distance(samples_.row(sample), centres_.row(j)) <= needed) return;
    }
    choose(sample);
  }

  ConstView samples_;
  View centres_;
  Random& random_;
  std::vector<double> distances_;
  std::vector<double> cumulative_;
  size_t chosen_ = 0;
  size_t measured_ = 0;
};

/// Gives each sample to the nearest of its candidates, and returns how many have changed.
size_t assign(ConstView samples, ConstView centres, ViewOf<const std::uint32_t> candidates,
              std::vector<std::uint32_t>& owners) {
  std::atomic<size_t> changed = 0;
  for_blocks(samples.rows, 1024, [&](size_t begin, size_t end) {
    size_t moved = 0;
    for (size_t i = begin; i < end; ++i) {
      std::array<double, kCandidates> distances{};
      size_t best = 0;
      for (size_t k = 0; k < candidates.cols; ++k) {
        distances[k] = squared_distance(samples.row(i), centres.row(candidates(i, k)));
        best = distances[k] < distances[best] ? k : best;
      }
      moved += std::exchange(owners[i], candidates(i, best)) != candidates(i, best) ? 1 : 0;
    }
    changed += moved;
  });
  return changed;
}

/// A centre without samples stays where it is.
void move_to_means(ConstView samples, const std::vector<std::uint32_t>& owners, Matrix& centres) {
  MatrixOf<double> sums = zeros<double>(centres.shape(0), samples.cols);
  std::vector<size_t> counts(centres.shape(0));
  for (size_t i = 0; i < samples.rows; ++i) {
    ++counts[owners[i]];
    const auto sum = row(sums, owners[i]);
    for (size_t j = 0; j < sum.size(); ++j) sum[j] += samples(i, j);
  }
  for (size_t k = 0; k < counts.size(); ++k) {
    if (counts[k] == 0) continue;
    std::ranges::transform(row(sums, k), row(centres, k).begin(),
                           [&](double sum) { return static_cast<float>(sum / counts[k]); });
  }
}

/// Lloyd's iterations cannot take a centre from one cluster to another. So where a new centre would
/// save more than the loss of another would cost, this moves that one. Returns whether any moved.
bool relocate(ConstView samples, ViewOf<const std::uint32_t> candidates,
              const std::vector<std::uint32_t>& owners, Matrix& centres, Random& random) {
  const size_t count = centres.shape(0);
  if (candidates.cols < 2) return false;
  std::vector<double> errors(samples.rows);
  std::vector<std::pair<double, std::uint32_t>> seconds(samples.rows, {INFINITY, 0});
  for_blocks(samples.rows, 1024, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      for (const std::uint32_t centre : candidates.row(i)) {
        const double distance = squared_distance(samples.row(i), row(centres, centre));
        if (centre == owners[i]) errors[i] = distance;
        if (centre != owners[i]) seconds[i] = std::min(seconds[i], {distance, centre});
      }
    }
  });

  // Each cluster proposes one of its samples, drawn by its squared distance as in k-means++.
  std::vector<double> costs(count);
  std::vector<double> totals(count);
  std::vector<size_t> proposals(count);
  std::vector<std::vector<std::uint32_t>> heirs(count);
  for (size_t i = 0; i < samples.rows; ++i) {
    costs[owners[i]] += seconds[i].first - errors[i];
    heirs[owners[i]].push_back(seconds[i].second);
    totals[owners[i]] += errors[i];
    if (random.uniform() * totals[owners[i]] < errors[i]) proposals[owners[i]] = i;
  }
  std::vector<double> gains(count);
  for (size_t i = 0; i < samples.rows; ++i) {
    const double distance = squared_distance(samples.row(i), samples.row(proposals[owners[i]]));
    gains[owners[i]] += std::max(0.0, errors[i] - distance);
  }

  std::vector<std::uint32_t> by_cost(count);
  std::iota(by_cost.begin(), by_cost.end(), 0);
  std::vector<std::uint32_t> by_gain = by_cost;
  std::ranges::stable_sort(by_cost, {}, [&](size_t k) { return costs[k]; });
  std::ranges::stable_sort(by_gain, std::greater(), [&](size_t k) { return gains[k]; });
  // A centre that inherits another's samples, or whose cluster is split, stays where it is.
  std::vector<bool> stays(count);
  std::vector<bool> moved(count);
  auto best = by_gain.begin();
  for (const std::uint32_t spare : by_cost) {
    while (best != by_gain.end() && moved[*best]) ++best;
    if (best == by_gain.end() || gains[*best] <= std::max(0.0, costs[spare])) break;
    if (stays[spare] || spare == *best ||
        std::ranges::any_of(heirs[spare], [&](size_t heir) { return moved[heir]; }))
      continue;
    std::ranges::copy(samples.row(proposals[*best]), row(centres, spare).begin());
    moved[spare] = stays[*best++] = true;
    for (const std::uint32_t heir : heirs[spare]) stays[heir] = true;
  }
  return std::count(moved.begin(), moved.end(), true) > 0;
}

}  // namespace

Matrix kmeans(ConstView samples, size_t count, double spare_length, Random random) {
  Matrix centres = uninitialized(count, samples.cols);
  for (size_t k = Seeding(samples, centres, random).run(); k < count; ++k) {
    random_point(spare_length, random, row(centres, k));
  }
  std::vector<std::uint32_t> owners(samples.rows);
  // The centres move less and less, so each search lasts for one iteration more than the last.
  for (int lasts = 1; lasts <= kMaxSearches; ++lasts) {
    const auto candidates = NeighborSearch(centres).nearest(samples, std::min(kCandidates, count));
    bool settled = false;
    int iterations = 0;
    for (; iterations < lasts && !settled; ++iterations) {
      settled = assign(samples, centres, candidates, owners) * kSettled < samples.rows;
      move_to_means(samples, owners, centres);
    }
    const bool moved =
        lasts < kMaxSearches && relocate(samples, candidates, owners, centres, random);
    if (settled && iterations == 1 && !moved) break;
  }
  return centres;
}

}  // namespace sparseflow::llc
