#include "pipeline/progress.hpp"

#include <algorithm>

namespace sparseflow {

void Curve::add(Point point) {
  constexpr size_t kMostPoints = 256;
  const auto move_towards = [](Point& mean, Point other, double share) {
    mean = {std::lerp(mean.samples, other.samples, share),
            std::lerp(mean.value, other.value, share)};
  };
  if (in_last_ < per_point_) return move_towards(points_.back(), point, 1.0 / ++in_last_);
  if (points_.size() == kMostPoints) {
    for (size_t i = 0; i < kMostPoints / 2; ++i) {
      move_towards(points_[i] = points_[2 * i], points_[2 * i + 1], 0.5);
    }
    points_.resize(kMostPoints / 2);
    per_point_ *= 2;
  }
  points_.push_back(point);
  in_last_ = 1;
}

void Curve::persist(Archive& archive) {
  archive("points", points_);
  archive("per_point", per_point_);
  archive("in_last", in_last_);
}

Forecast forecast(const Pipeline& pipeline, const Progress& progress) {
  const Plan& plan = pipeline.plan();
  std::vector<size_t> upwards = plan.stages.at(progress.stage);
  std::ranges::reverse(upwards);
  std::vector<double> shares(plan.nodes.size(), 1);
  double busy = 0;
  double done = 0;
  double whole = 0;
  for (const size_t node : upwards) {
    const Progress::Node& now = progress.nodes[node];
    double below = plan.nodes[node].consumers.empty() ? NAN : 1;
    for (const size_t consumer : plan.nodes[node].consumers) {
      if (std::isnan(shares[consumer]) || shares[consumer] < below) below = shares[consumer];
    }
    const double expected =
        pipeline.output(node).items / (pipeline.adds_up(node) ? pipeline.ranks() : 1);
    const double own = now.items >= expected ? 1 : now.items / expected;
    shares[node] = std::fmax(own, below);
    if (now.recent.items == 0) continue;
    const double spent = now.recent.seconds / now.recent.items * now.items;
    busy += now.recent.seconds;
    done += spent;
    whole += spent / shares[node];
  }
  return {done / whole, (whole - done) * progress.stage_seconds / busy};
}

}  // namespace sparseflow
