#include <fmt/format.h>

#include "nodes/classify/classifier.hpp"
#include "nodes/classify/svm_nodes.hpp"
#include "nodes/learning/fingerprint.hpp"

namespace sparseflow::classify {
namespace {

class LabellingSvm final : public SvmNode {
 public:
  explicit LabellingSvm(Setup& setup)
      : SvmNode(setup), path_(setup.params().text("from")), classifier_(read_classifier(path_)) {
    const Preprocessing now = preprocessing_of(setup);
    const Preprocessing& trained = classifier_.preprocessing;
    if (const auto text = difference(trained.features, now.features); !text.empty()) {
      throw DataError("the classifier in {} {}", path_, text);
    }
    if (classifier_.dimension() != input_.dimension) {
      throw DataError(R"("{}" gives vectors of {} values, but the classifier in {} takes {}{})",
                      setup.params().text("input"), input_.dimension, path_,
                      classifier_.dimension(),
                      input_.codebook_hash ? ", so it was trained on another codebook" : "");
    }
    // New photos may well need another crop or size to look like the old ones.
    if (const auto text = difference(trained.frames, now.frames); !text.empty()) {
      setup.warnings.push_back("the classifier " + text);
    }
  }

  void push(const Chunk& input) override {
    if (codebook_of(input_) != classifier_.codebook) {
      throw DataError(
          "the classifier in {} was trained with another codebook or fitted transform; load those "
          "of its own run",
          path_);
    }
    const Vectors& vectors = *std::get<VectorsPtr>(input);
    const std::vector<std::string>& classes = classifier_.classes;
    SparseRows rows;
    for (size_t i = 0; i < vectors.size(); ++i) {
      compress(row(vectors.values, i), rows);
      const Origin& origin = vectors.origins[i];
      const Prediction prediction = predict(classifier_.weights, rows, i);
      card_->list(origin, 0, classes[prediction.best], prediction.margin);
      if (origin.label < 0) continue;
      const auto truth = std::ranges::find(classes, input_.catalog->labels.at(origin.label));
      if (truth == classes.end()) {
        if (std::ranges::count(strangers_, origin.label) == 0) strangers_.push_back(origin.label);
        continue;
      }
      scored_ = true;
      card_->count(truth - classes.begin(), prediction.best, classes.size());
    }
  }

  void finish() override {
    finish_card(classifier_.classes);
    if (!scored_ || strangers_.empty()) return;
    warn(fmt::format(
        R"(sub-folders that are not named after a class, and left them out of the accuracy ({}, such as "{}"))",
        strangers_.size(), input_.catalog->labels.at(strangers_.front())));
  }

  void persist(Archive& archive) override {
    archive("card", *card_);
    archive("strangers", strangers_);
    archive("scored", scored_);
    const std::uint64_t hash = hash_of(classifier_.weights);
    std::uint64_t saved = hash;
    archive("weights", saved);
    if (saved != hash) {
      throw DataError("the classifier in {} has changed since the run first read it", path_);
    }
  }

 private:
  std::string path_;
  Classifier classifier_;
  std::vector<std::int32_t> strangers_;  ///< Labels that are none of its classes.
  bool scored_ = false;
};

}  // namespace

std::unique_ptr<Node> make_labelling_svm(Setup& setup) {
  return std::make_unique<LabellingSvm>(setup);
}

}  // namespace sparseflow::classify
