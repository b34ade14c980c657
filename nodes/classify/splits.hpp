#pragma once

#include "pipeline/items.hpp"
#include "pipeline/random.hpp"

namespace sparseflow::classify {

/// Random divisions of labelled vectors into a training and a test set. They depend on the
/// vectors' origins alone, not on their values or order. All the vectors of one frame, such as its
/// repeats, fall on the same side.
class Splits {
 public:
  /// Each class trains on `per_class` frames. If that is 0, or would leave none to test, it trains
  /// on 80% of them.
  Splits(std::span<const Origin> origins, size_t per_class);

  /// The label of each class, in rising order.
  const std::vector<std::int32_t>& labels() const { return labels_; }
  /// The class of each vector.
  const std::vector<size_t>& classes() const { return classes_; }
  size_t frames(size_t c) const { return frames_[c].size(); }
  size_t training_frames(size_t c) const;

  struct Split {
    std::vector<size_t> training;  ///< Vectors, in rising order.
    std::vector<size_t> test;
  };
  Split draw(const Random& random) const;

 private:
  size_t per_class_;
  std::vector<std::int32_t> labels_;
  std::vector<size_t> classes_;
  std::vector<std::vector<std::vector<size_t>>> frames_;  ///< Class, frame, vector.
};

}  // namespace sparseflow::classify
