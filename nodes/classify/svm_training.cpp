#include <fmt/format.h>

#include <numeric>
#include <set>

#include "nodes/classify/classifier.hpp"
#include "nodes/classify/row_spool.hpp"
#include "nodes/classify/splits.hpp"
#include "nodes/classify/svm_nodes.hpp"
#include "pipeline/parallel.hpp"
#include "pipeline/run_folder.hpp"

namespace sparseflow::classify {
namespace {

constexpr const char* kLayout = "give the source a folder with one sub-folder for each class";

class TrainingSvm final : public SvmNode {
 public:
  explicit TrainingSvm(Setup& setup)
      : SvmNode(setup),
        cost_(setup.params().number("C")),
        per_class_(setup.params().integer_or("train_per_class", 0)),
        split_count_(setup.params().integer("splits")),
        preprocessing_(preprocessing_of(setup)),
        random_(setup.random) {
    const size_t labels = input_.catalog ? input_.catalog->labels.size() : 0;
    if (labels < 2) {
      throw DataError(R"(it needs at least 2 classes, but "{}" has {}; {})",
                      setup.upstream.front().name, labels, kLayout);
    }
    // About a quarter of a pooled vector's values are not zero, and each has an index.
    setup.memory.job = std::fmax(0, input_.items * input_.item_bytes() / 2);
  }

  void begin(const std::filesystem::path& folder) override {
    SvmNode::begin(folder);
    spool_.emplace(folder.parent_path() / kScratchFolder / folder.filename());
  }

  void push(const Chunk& input) override {
    const Vectors& in = *std::get<VectorsPtr>(input);
    SparseRows rows;
    for (size_t i = 0; i < in.size(); ++i) {
      if (in.origins[i].label >= 0) {
        compress(row(in.values, i), rows);
        origins_.push_back(in.origins[i]);
      } else if (unlabelled_++ == 0) {
        first_unlabelled_ = input_.file_of(in.origins[i]);
      }
    }
    spool_->append(rows);
  }

  void finish() override {
    spool_->close();
    steps_left_ = split_count_ + 1;
    prepare();
    if (unlabelled_ > 0) {
      warn(fmt::format("{} vectors without a label, and left them out; the first is from {}",
                       unlabelled_, first_unlabelled_));
    }
    warn_of_layout();
    warn_of_classes([&](size_t c) { return splits_->frames(c) == 1; },
                    "with one image only, which are not scored");
    warn_of_classes(
        [&](size_t c) { return splits_->frames(c) > 1 && splits_->frames(c) <= per_class_; },
        fmt::format(R"(with no more images than the {} of "train_per_class"; these train on 80%)",
                    per_class_));
  }

  /// One split a call, so that the run can pause between them.
  std::optional<Chunk> pull() override {
    if (steps_left_ == 0) return std::nullopt;
    if (!trainer_) prepare();
    if (--steps_left_ > 0) {
      score_split(split_count_ + 1 - steps_left_);
      return Chunk();
    }
    std::vector<size_t> all(origins_.size());
    std::iota(all.begin(), all.end(), 0);
    write_classifier(folder_, {names_, train(all), codebook_of(input_), preprocessing_});
    finish_card(names_);
    trainer_.reset();
    vectors_ = {};
    return std::nullopt;
  }

  void persist(Archive& archive) override {
    archive("vectors", *spool_);
    archive("origins", origins_);
    archive("unlabelled", unlabelled_);
    archive("first_unlabelled", first_unlabelled_);
    archive("steps_left", steps_left_);
    archive("card", *card_);
  }

 private:
  void prepare() {
    splits_.emplace(origins_, per_class_);
    for (const auto label : splits_->labels()) names_.push_back(input_.catalog->labels.at(label));
    if (names_.size() < 2) {
      throw DataError("it needs at least 2 classes, but the {} labelled vectors that came have {}",
                      origins_.size(), names_.size());
    }
    vectors_ = spool_->read();
    trainer_.emplace(vectors_, input_.dimension, splits_->classes(), names_.size(), cost_);
  }

  /// Folders that train without an error, but not as their owner meant.
  void warn_of_layout() {
    std::map<std::uint32_t, std::uint64_t> last_frames;
    std::map<std::string, std::set<std::int32_t>> labels_above;
    for (const Origin& origin : origins_) {
      if (!last_frames.contains(origin.file)) {
        labels_above[std::filesystem::path(input_.file_of(origin)).parent_path().filename()].insert(
            origin.label);
      }
      last_frames[origin.file] = std::max(last_frames[origin.file], origin.frame);
    }
    const auto is_movie = [](const auto& file) { return file.second > 0; };
    const auto movie = std::ranges::find_if(last_frames, is_movie);
    if (movie != last_frames.end() && !std::ranges::all_of(last_frames, is_movie)) {
      warn(fmt::format(
          "files of several frames among the pictures, such as {}; each frame counts as an image",
          input_.catalog->files[movie->first]));
    }
    const auto shared = std::ranges::find_if(
        labels_above, [](const auto& folder) { return folder.second.size() > 1; });
    if (movie != last_frames.end() || shared == labels_above.end()) return;
    warn(fmt::format(
        R"(a folder "{}" in several classes; the classes are the top sub-folders, such as "{}")",
        shared->first, names_.front()));
  }

  void warn_of_classes(const std::function<bool(size_t)>& affected, const std::string& text) {
    std::vector<size_t> found;
    for (size_t c = 0; c < names_.size(); ++c) {
      if (affected(c)) found.push_back(c);
    }
    if (found.empty()) return;
    warn(fmt::format(R"({} of the {} classes, such as "{}", {})", found.size(), names_.size(),
                     names_[found.front()], text));
  }

  Weights train(std::span<const size_t> rows) {
    SvmTrainer::Result result = trainer_->train(rows);
    if (!result.converged) {
      warn(fmt::format(
          R"(that training did not converge with a "C" of {}; lower it, or normalize the vectors)",
          cost_));
    }
    return std::move(result.weights);
  }

  void score_split(size_t number) {
    const Splits::Split split = splits_->draw(random_.fork(number));
    const Weights weights = train(split.training);
    std::vector<Prediction> predictions(split.test.size());
    for_blocks(predictions.size(), 16, [&](size_t begin, size_t end) {
      for (size_t k = begin; k < end; ++k)
        predictions[k] = predict(weights, vectors_, split.test[k]);
    });
    for (size_t k = 0; k < predictions.size(); ++k) {
      const size_t i = split.test[k];
      card_->list(origins_[i], number, names_[predictions[k].best], predictions[k].margin);
      card_->count(splits_->classes()[i], predictions[k].best, names_.size());
    }
    card_->end_split();
  }

  double cost_;
  size_t per_class_;
  size_t split_count_;
  Preprocessing preprocessing_;
  Random random_;
  std::optional<RowSpool> spool_;
  std::vector<Origin> origins_;
  std::uint64_t unlabelled_ = 0;
  std::string first_unlabelled_;
  std::uint64_t steps_left_ = 0;  ///< Once the input has ended: the splits, then all the vectors.

  // Made again after a checkpoint:
  SparseRows vectors_;
  std::optional<Splits> splits_;
  std::vector<std::string> names_;
  std::optional<SvmTrainer> trainer_;
};

}  // namespace

std::unique_ptr<Node> make_training_svm(Setup& setup) {
  return std::make_unique<TrainingSvm>(setup);
}

}  // namespace sparseflow::classify
