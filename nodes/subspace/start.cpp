#include "nodes/subspace/start.hpp"

#include <algorithm>
#include <numeric>
#include <queue>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "nodes/subspace/basis.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::subspace {
namespace {

constexpr int kRefinements = 3;
/// Small dictionaries choose among several candidates for each group, up to this many in all.
constexpr size_t kCandidatesPerGroup = 8;
constexpr size_t kAffordableCandidates = 384;

/// The non-zero samples at length 1, in random order.
Matrix directions_of(ConstView samples, Random random) {
  std::vector<size_t> order;
  for (size_t i = 0; i < samples.rows; ++i) {
    if (squared_length(samples.row(i)) == 0) continue;
    order.push_back(i);
    std::swap(order.back(), order[random.below(order.size())]);
  }
  Matrix directions = uninitialized(order.size(), samples.cols);
  for (size_t i = 0; i < order.size(); ++i) {
    const auto sample = samples.row(order[i]);
    shift_and_scale(sample, 0, 1 / std::sqrt(squared_length(sample)), row(directions, i));
  }
  return directions;
}

/// Row g of `shares` becomes the share of each direction that lies in group g.
void measure(ConstView groups, const Matrix& directions, View shares) {
  const size_t size = groups.rows / shares.rows;
  Matrix projections = uninitialized(groups.rows, shares.cols);
  multiply(groups, transposed(directions), projections);
  for (size_t k = 0; k < groups.rows; ++k) {
    const float* projection = row(projections, k).data();
    float* share = shares.row(k / size).data();
    if (k % size == 0) std::fill_n(share, shares.cols, 0);
    for (size_t i = 0; i < shares.cols; ++i) share[i] += projection[i] * projection[i];
  }
}

/// Turns a group towards the principal subspace of its nearest directions, by power iteration.
void refine(View group, const Matrix& directions, std::span<float> shares, size_t neighbors) {
  std::vector<std::uint32_t> nearest;
  scale(-1, shares);
  select_smallest(shares, neighbors, 0, nearest);
  Matrix target = uninitialized(group.rows, group.cols);
  for (int step = 0; step < 2; ++step) {
    // A trace of the old rows keeps the directions that the neighbours lack.
    shift_and_scale({group.data, target.size()}, 0, 1e-3, {target.data(), target.size()});
    for (const auto i : nearest) {
      for (size_t m = 0; m < group.rows; ++m) {
        add_scaled(static_cast<float>(dot(group.row(m), row(directions, i))), row(directions, i),
                   row(target, m));
      }
    }
    orthonormalize(target, group);
  }
}

/// Takes in turn the candidate that most raises the directions' best shares.
std::vector<size_t> best_cover(const Matrix& shares, size_t count) {
  std::vector<float> covered(shares.shape(1));
  std::priority_queue<std::pair<float, size_t>> gains;
  for (size_t c = 0; c < shares.shape(0); ++c) gains.emplace(INFINITY, c);
  std::vector<size_t> chosen;
  while (chosen.size() < count) {
    // Gains only fall, so one that still leads when brought up to date is the largest.
    const size_t c = gains.top().second;
    gains.pop();
    const auto share = row(shares, c);
    const float gain =
        std::transform_reduce(share.begin(), share.end(), covered.begin(), 0.0F, std::plus(),
                              [](float a, float b) { return std::max(a, b) - b; });
    if (!gains.empty() && gain < gains.top().first) {
      gains.emplace(gain, c);
      continue;
    }
    chosen.push_back(c);
    for (size_t i = 0; i < covered.size(); ++i) covered[i] = std::max(covered[i], share[i]);
  }
  return chosen;
}

}  // namespace

void make_orthonormal(View rows, Random random) {
  Matrix trial = uninitialized(rows.rows, rows.cols);
  std::copy_n(rows.data, trial.size(), trial.data());
  const double length = std::sqrt(squared_length({trial.data(), trial.size()}) / trial.size());
  while (!orthonormalize(trial, rows)) {
    for (float& value : trial) value += (length > 0 ? 1e-3 * length : 1) * random.normal();
  }
}

Matrix random_start(ConstView samples, size_t groups, size_t group_size, Random random) {
  const Matrix directions = directions_of(samples, random.fork("order"));
  const size_t count = directions.shape(0);
  const size_t neighbors = std::max(4 * group_size, count / (2 * groups));
  const bool from_samples = count >= std::max(groups, 2 * neighbors);
  const size_t wanted = std::min({kCandidatesPerGroup * groups, kAffordableCandidates, count});
  const size_t candidates = from_samples ? std::max(groups, wanted) : groups;

  Matrix atoms = zeros(candidates * group_size, samples.cols);
  Matrix shares = uninitialized(candidates, count);
  const auto rows_of = [&](size_t begin, size_t end) {
    return View(atoms).row_range(begin * group_size, end * group_size);
  };
  for_blocks(candidates, 64, [&](size_t begin, size_t end) {
    for (size_t c = begin; c < end; ++c) {
      if (from_samples) std::ranges::copy(row(directions, c), rows_of(c, c + 1).data);
      make_orthonormal(rows_of(c, c + 1), random.fork(c));
    }
    for (int round = 0; from_samples && round < kRefinements; ++round) {
      measure(rows_of(begin, end), directions, View(shares).row_range(begin, end));
      for (size_t c = begin; c < end; ++c)
        refine(rows_of(c, c + 1), directions, row(shares, c), neighbors);
    }
    if (candidates > groups)
      measure(rows_of(begin, end), directions, View(shares).row_range(begin, end));
  });
  if (candidates == groups) return atoms;

  Matrix start = uninitialized(groups * group_size, samples.cols);
  float* next = start.data();
  for (const size_t c : best_cover(shares, groups)) {
    next = std::copy_n(rows_of(c, c + 1).data, group_size * samples.cols, next);
  }
  return start;
}

}  // namespace sparseflow::subspace
