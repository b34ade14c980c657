#include "nodes/subspace/tally.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace sparseflow::subspace {

void Tally::add(const SparseRows& codes, double keep) {
  codes_ = codes_ * keep + static_cast<double>(codes.rows());
  for (double& count : uses_) count *= keep;
  for (double& count : bins_) count *= keep;
  const auto size = static_cast<std::uint32_t>(group_size_);
  for (size_t k = 0; k < codes.columns.size(); k += size) ++uses_[codes.columns[k] / size];

  constexpr double kMiddle = kBins / 2.0;
  float largest = 0;
  for (const float value : codes.values) largest = std::max(largest, std::abs(value));
  if (!std::isfinite(largest)) return;
  for (; largest >= (kMiddle - 1) * width_; width_ *= 2) {
    std::vector<double> merged(kBins);
    for (size_t i = 0; i < kBins; ++i) merged[kBins / 4 + i / 2] += bins_[i];
    bins_ = merged;
  }
  const double per_bin = 1 / width_;
  for (const float value : codes.values)
    bins_[static_cast<int>(value * per_bin + kMiddle)] += value != 0 ? 1 : 0;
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
