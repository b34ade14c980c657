#include "nodes/classify/splits.hpp"

#include <algorithm>
#include <map>

namespace sparseflow::classify {

Splits::Splits(std::span<const Origin> origins, size_t per_class)
    : per_class_(per_class), classes_(origins.size()) {
  using Place = std::pair<std::uint32_t, std::uint64_t>;
  std::map<std::int32_t, std::map<Place, std::vector<size_t>>> sorted;
  for (size_t i = 0; i < origins.size(); ++i) {
    sorted[origins[i].label][{origins[i].file, origins[i].frame}].push_back(i);
  }
  for (auto& label : sorted) {
    auto& frames = frames_.emplace_back();
    for (auto& frame : label.second) {
      for (const size_t i : frame.second) classes_[i] = labels_.size();
      frames.push_back(std::move(frame.second));
    }
    labels_.push_back(label.first);
  }
}

size_t Splits::training_frames(size_t c) const {
  if (per_class_ > 0 && per_class_ < frames(c)) return per_class_;
  return std::max<size_t>(1, frames(c) * 4 / 5);
}

Splits::Split Splits::draw(const Random& random) const {
  Split split;
  for (size_t c = 0; c < frames_.size(); ++c) {
    Random draws = random.fork(c);
    size_t wanted = training_frames(c);
    for (size_t k = 0; k < frames(c); ++k) {
      const bool trains = draws.below(frames(c) - k) < wanted;
      wanted -= trains ? 1 : 0;
      std::ranges::copy(frames_[c][k], std::back_inserter(trains ? split.training : split.test));
    }
  }
  std::ranges::sort(split.training);
  std::ranges::sort(split.test);
  return split;
}

}  // namespace sparseflow::classify
