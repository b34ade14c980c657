#include "nodes/classify/scorecard.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "nodes/files/csv_text.hpp"

namespace sparseflow::classify {
namespace {

std::uint64_t sum_of(std::span<const std::uint64_t> counts) {
  return std::reduce(counts.begin(), counts.end());
}

}  // namespace

Prediction predict(const Weights& weights, const SparseRows& vectors, size_t i) {
  std::vector<float> scores = scores_of(weights, vectors, i);
  const auto best = std::ranges::max_element(scores);
  const float top = std::exchange(*best, -INFINITY);
  return {static_cast<size_t>(best - scores.begin()), top - std::ranges::max(scores)};
}

Scorecard::Scorecard(const std::filesystem::path& folder, Stream input)
    : folder_(folder), input_(std::move(input)), predictions_(folder / "predictions.csv") {}

void Scorecard::start_list() {
  if (predictions_.size() == 0) predictions_.append("file,frame,predicted,margin,label,split\n");
}

void Scorecard::list(const Origin& origin, size_t split, const std::string& predicted,
                     float margin) {
  start_list();
  predictions_.append(
      fmt::format("{},{},{},{:.4f},{},{}\n", input_.catalog ? csv_text(input_.file_of(origin)) : "",
                  origin.frame, csv_text(predicted), margin,
                  origin.label < 0 ? "" : csv_text(input_.catalog->labels.at(origin.label)),
                  split == 0 ? "" : std::to_string(split)));
}

void Scorecard::count(size_t truth, size_t predicted, size_t classes) {
  classes_ = classes;
  split_.resize(classes * classes);
  ++split_[truth * classes + predicted];
}

void Scorecard::end_split() {
  if (split_.empty()) return;
  double sum = 0;
  size_t tested = 0;
  for (size_t c = 0; c < classes_; ++c) {
    const auto counts = std::span(split_).subspan(c * classes_, classes_);
    if (sum_of(counts) == 0) continue;
    sum += static_cast<double>(counts[c]) / sum_of(counts);
    ++tested;
  }
  accuracies_.push_back(sum / tested);
  total_.resize(split_.size());
  std::ranges::transform(total_, split_, total_.begin(), std::plus());
  split_.clear();
}

std::vector<Finding> Scorecard::finish(const std::vector<std::string>& classes) {
  end_split();
  start_list();
  predictions_.commit();
  if (accuracies_.empty()) return {};

  std::string confusion = "label";
  for (const std::string& name : classes) confusion += fmt::format(",{}", csv_text(name));
  std::string by_class = "label,tested,correct,accuracy";
  for (size_t c = 0; c < classes_; ++c) {
    const auto counts = std::span(total_).subspan(c * classes_, classes_);
    const std::uint64_t tested = sum_of(counts);
    confusion += fmt::format("\n{},{}", csv_text(classes[c]), fmt::join(counts, ","));
    by_class += fmt::format("\n{},{},{},", csv_text(classes[c]), tested, counts[c]);
    if (tested > 0) by_class += fmt::format("{:.4f}", static_cast<double>(counts[c]) / tested);
  }
  write_file(folder_ / "confusion.csv", confusion + "\n");
  write_file(folder_ / "accuracy.csv", by_class + "\n");

  const auto splits = static_cast<double>(accuracies_.size());
  const double mean = std::accumulate(accuracies_.begin(), accuracies_.end(), 0.0) / splits;
  if (accuracies_.size() == 1) return {{"accuracy", mean}};
  double squares = 0;
  for (const double accuracy : accuracies_) squares += (accuracy - mean) * (accuracy - mean);
  return {{"accuracy", mean}, {"accuracy_deviation", std::sqrt(squares / (splits - 1))}};
}

void Scorecard::persist(Archive& archive) {
  archive("predictions", predictions_);
  archive("split", split_);
  archive("total", total_);
  archive("classes", classes_);
  archive("accuracies", accuracies_);
}

}  // namespace sparseflow::classify
