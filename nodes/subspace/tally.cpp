#include "nodes/subspace/tally.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace sparseflow::subspace {

void Tally::reset(double lambda) {
  codes_ = 0;
  std::ranges::fill(uses_, 0);
  std::ranges::fill(bins_, 0);
  finest_ = width_ = kFinestPerLambda * lambda;
}

// The counts are those of the codes, of each group's uses, and for each width of the batches that
// were counted in it, with their bins.
void Tally::count(const SparseRows& codes, double lambda, std::span<float> counts) const {
  counts[0] = static_cast<float>(codes.rows());
  const auto size = static_cast<std::uint32_t>(group_size_);
  for (size_t k = 0; k < codes.columns.size(); k += size) ++counts[1 + codes.columns[k] / size];

  constexpr float kMiddle = kBins / 2.0F;
  float largest = 0;
  for (const float value : codes.values) largest = std::max(largest, std::abs(value));
  double width = kFinestPerLambda * lambda;
  size_t level = 0;
  for (; level < kWidths && largest >= (kMiddle - 1) * width; ++level) width *= 2;
  if (level == kWidths) return;
  const std::span<float> own = counts.last((kWidths - level) * (1 + kBins));
  ++own[0];
  const double per_bin = 1 / width;
  for (const float value : codes.values)
    own[1 + static_cast<int>(value * per_bin + kMiddle)] += value != 0 ? 1 : 0;
}

void Tally::add(std::span<const float> counts, double keep) {
  codes_ = codes_ * keep + counts[0];
  for (size_t g = 0; g < uses_.size(); ++g) uses_[g] = uses_[g] * keep + counts[1 + g];
  for (double& count : bins_) count *= keep;
  const auto widened = [](size_t bin) { return kBins / 4 + bin / 2; };
  for (size_t level = 0; level < kWidths; ++level) {
    const std::span<const float> own = counts.last((kWidths - level) * (1 + kBins));
    if (own[0] == 0) continue;
    const double width = std::ldexp(finest_, static_cast<int>(level));
    for (; width_ < width; width_ *= 2) {
      std::vector<double> merged(kBins);
      for (size_t i = 0; i < kBins; ++i) merged[widened(i)] += bins_[i];
      bins_ = merged;
    }
    const int doublings = std::ilogb(width_) - std::ilogb(width);
    for (size_t i = 0; i < kBins; ++i) {
      size_t bin = i;
      for (int k = 0; k < doublings; ++k) bin = widened(bin);
      bins_[bin] += own[1 + i];
    }
  }
}

std::vector<double> Tally::usage() const {
  std::vector<double> shares = uses_;
  for (double& share : shares) share = codes_ > 0 ? share / codes_ : NAN;
  return shares;
}

std::string Tally::histogram_csv() const {
  std::string text = "from,to,share\n";
  const double total = codes_ * static_cast<double>(uses_.size() * group_size_);
  if (total == 0) return text;
  size_t margin = 0;
  while (margin + 1 < kBins / 2 && bins_[margin] + bins_[kBins - 1 - margin] < 1e-9 * total)
    ++margin;
  for (size_t i = margin; i < kBins - margin; ++i) {
    if (i == kBins / 2)
      text += fmt::format("0,0,{:.6g}\n",
                          std::max(0.0, 1 - std::reduce(bins_.begin(), bins_.end()) / total));
    const double from = (static_cast<double>(i) - kBins / 2.0) * width_;
    text += fmt::format("{:.6g},{:.6g},{:.6g}\n", from, from + width_, bins_[i] / total);
  }
  return text;
}

void Tally::persist(Archive& archive) {
  archive("width", width_);
  archive("codes", codes_);
  archive("uses", uses_);
  archive("bins", bins_);
}

}  // namespace sparseflow::subspace
