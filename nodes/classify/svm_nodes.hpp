#pragma once

// The two forms of the `svm` node.

#include "nodes/classify/scorecard.hpp"

namespace sparseflow::classify {

/// What both share: the files of predictions and scores, and the findings for the summary.
class SvmNode : public Stateful {
 public:
  void begin(const std::filesystem::path& folder) override {
    folder_ = folder;
    card_.emplace(folder, input_);
  }
  std::vector<Finding> take_findings() override { return std::exchange(findings_, {}); }

 protected:
  explicit SvmNode(const Setup& setup) : input_(setup.input) {}

  /// Adds the non-zero values as a row of `rows`.
  static void compress(std::span<const float> values, SparseRows& rows) {
    for (size_t j = 0; j < values.size(); ++j) {
      if (values[j] != 0) rows.add(j, values[j]);
    }
    rows.end_row();
  }

  /// `text` goes on from "found".
  void warn(std::string text) { findings_.push_back({"found", std::move(text), true}); }
  void finish_card(const std::vector<std::string>& classes) {
    std::ranges::move(card_->finish(classes), std::back_inserter(findings_));
  }

  Stream input_;
  std::filesystem::path folder_;
  std::optional<Scorecard> card_;

 private:
  std::vector<Finding> findings_;
};

std::unique_ptr<Node> make_training_svm(Setup& setup);
/// For a node with `from`.
std::unique_ptr<Node> make_labelling_svm(Setup& setup);

}  // namespace sparseflow::classify
