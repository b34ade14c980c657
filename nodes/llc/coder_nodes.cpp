#include "nodes/builtin.hpp"
#include "nodes/learning/model.hpp"
#include "nodes/learning/preprocessing.hpp"
#include "nodes/learning/residuals.hpp"
#include "nodes/llc/local_coder.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow {
namespace {

/// Adds each sample's error, and the figures of `llc_figures`.
Coder::Result measured(SparseRows codes, const Vectors& batch, const Dictionary& dictionary) {
  Coder::Result result;
  result.codes.residuals = residuals_of(batch.values, dictionary.atoms, codes);
  double total = 0;
  for (size_t i = 0; i < batch.size(); ++i) {
    const double square = squared_length(row(result.codes.residuals, i));
    total += square;
    result.codes.errors.push_back(static_cast<float>(std::sqrt(square)));
  }
  const auto count = static_cast<double>(batch.size());
  result.figures = {total / count, static_cast<double>(codes.values.size()) / count};
  result.codes.coefficients = std::move(codes);
  return result;
}

std::vector<Figure> llc_figures() {
  return {{"error", Figure::Total::mean, "The mean squared length of the residual."},
          {"support", Figure::Total::mean, "The mean number of words in a code."}};
}

/// For a coder that holds this many matrices of the dictionary's size, and of a block's distances.
void describe(Setup& setup, double per_dictionary, double per_block) {
  const double word_values = sizeof(float) * setup.dictionary.atoms;
  setup.memory.bound = per_dictionary * word_values * setup.dictionary.dimension;
  setup.memory.job = per_block * word_values * 256;
  setup.output.group_size = 1;
  compare_preprocessing(setup);
}

class LlcInfer final : public Coder {
 public:
  explicit LlcInfer(Setup& setup)
      : sigma_(setup.params().number("sigma")),
        lambda_(setup.params().number("lambda")),
        rough_(setup.learner_reads && !setup.dictionary.needs_exact_codes) {
    describe(setup, 6, 8);
  }

  Encode bind(const DictionaryPtr& dictionary) const override {
    return bind_with(dictionary, rough_ ? llc::kRoughCodes : llc::kExactCodes);
  }

  Encode bind_exactly(const DictionaryPtr& dictionary) const override {
    return bind_with(dictionary, llc::kExactCodes);
  }

 private:
  Encode bind_with(const DictionaryPtr& dictionary, float tolerance) const {
    const auto coder = std::make_shared<llc::LocalCoder>(dictionary, sigma_, lambda_, tolerance);
    return [coder, dictionary](const Vectors& batch) {
      return measured(coder->code(batch.values), batch, *dictionary);
    };
  }

  double sigma_;
  double lambda_;
  bool rough_;
};

class LlcEncode final : public Coder {
 public:
  explicit LlcEncode(Setup& setup)
      : neighbors_(setup.params().integer("neighbors")), beta_(setup.params().number("beta")) {
    if (neighbors_ > setup.dictionary.atoms) {
      throw ConfigError(R"("neighbors" is {}, but the dictionary "{}" has only {} atoms)",
                        neighbors_, setup.params().text("dictionary"), setup.dictionary.atoms);
    }
    describe(setup, 2, 1);
  }

  Encode bind(const DictionaryPtr& dictionary) const override {
    const auto search = std::make_shared<llc::NeighborSearch>(dictionary->atoms);
    return [this, search, dictionary](const Vectors& batch) {
      return measured(
          llc::neighbor_codes(dictionary->atoms, *search, batch.values, neighbors_, beta_), batch,
          *dictionary);
    };
  }

 private:
  size_t neighbors_;
  double beta_;
};

}  // namespace

NodeType llc_infer_type() {
  std::vector<Figure> figures = llc_figures();
  figures.push_back(
      {"held_out_error", Figure::Total::last, "With validate: the error on its vectors."});
  return {
      .name = "llc_infer",
      .help = "Finds the locality-constrained codes from which llc_update learns a codebook.",
      .inputs = {Kind::vectors},
      .output = Kind::codes,
      .needs_dictionary = true,
      .params =
          {Param::positive("sigma",
                           "The distance over which a word's penalty grows by a factor of e.")
               .with_default(1.0)
               .inherited(),
           Param::positive("lambda", "The weight of the penalty.").with_default(0.01).inherited(),
           batch_param(), lag_param(), validate_param(), validate_every_param()},
      .figures = figures,
      .create = construct<LlcInfer>};
}

NodeType llc_encode_type() {
  return {.name = "llc_encode",
          .help = "Codes each vector as an affine combination of its nearest words.",
          .inputs = {Kind::vectors},
          .output = Kind::codes,
          .needs_dictionary = true,
          .params = {Param::integer("neighbors", 1, kMaxAtoms, "Words in a code.")
                         .with_default(static_cast<std::int64_t>(llc::kUsualNeighbors)),
                     Param::positive("beta", "The ridge, as a share of the covariance's trace.")
                         .with_default(llc::kUsualBeta),
                     batch_param()},
          .figures = llc_figures(),
          .create = construct<LlcEncode>};
}

}  // namespace sparseflow
