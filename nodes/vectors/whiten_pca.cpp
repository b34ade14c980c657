#include "nodes/builtin.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/vectors/pca.hpp"
#include "pipeline/team/team.hpp"

namespace sparseflow {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxLength = 16384;
constexpr size_t kLeastFit = 20000;
constexpr size_t kFitPerValue = 10;
/// Vectors in one matrix product.
constexpr size_t kRun = 512;

struct Kept {
  Whitening whitening;
  bool written = false;
};

Kept read_from(const Params& params) {
  if (!params.has("from")) return {};
  for (const char* name : {"keep", "fit"}) {
    if (params.has(name))
      throw ConfigError(R"("{}" does not go with "from", whose transform is already fitted)", name);
  }
  const fs::path path = params.text("from");
  return {Whitening::read(fs::is_directory(path) ? path / Whitening::kFile : path)};
}

class WhitenPca final : public Stateful {
 public:
  explicit WhitenPca(Setup& setup)
      : kept_(setup.keep([&] { return read_from(setup.params()); })), whitening_(kept_->whitening) {
    Params& params = setup.params();
    setup.spread = params.has("from") ? Spread::local : Spread::meets;
    const size_t dimension = setup.input.dimension;
    if (whitening_.mean.size() == 0) whitening_.mean = zeros(1, dimension);
    setup.output.maps = setup.input.maps;
    setup.output.maps.emplace_back(kept_, &whitening_);
    if (params.has("from")) {
      if (whitening_.matrix.shape(0) != dimension) {
        throw DataError(R"("{}" gives vectors of {} values, but the transform in {} takes {})",
                        params.text("input"), dimension, params.text("from"),
                        whitening_.matrix.shape(0));
      }
      setup.output.dimension = whitening_.matrix.shape(1);
      return;
    }
    if (dimension > kMaxLength)
      throw DataError("its vectors have {} values, but it fits up to {}", dimension, kMaxLength);
    options_ = {params.text("mode") == "zca", params.resolve("keep", dimension),
                params.number("epsilon")};
    if (options_.keep > dimension)
      throw DataError("\"keep\" is {}, but the vectors have only {} values", options_.keep,
                      dimension);
    fit_ = params.integer_or("fit", std::max(kLeastFit, kFitPerValue * dimension));
    setup.positional = params.has("fit");
    setup.survey = params.has("fit") ? 0 : fit_;
    setup.output.dimension = options_.zca ? dimension : options_.keep;
    const double matrix = sizeof(float) * static_cast<double>(dimension) * dimension;
    // The covariance and LAPACK's work space are in double.
    setup.memory = {.state = 2 * matrix, .job = 6 * matrix, .buffered = static_cast<double>(fit_)};
  }

  bool survey(const Vectors& sample) override {
    whitening_ = Whitening::fit({sample.values}, options_);
    return true;
  }

  void join(Team& team) override { team_ = &team; }
  void begin(const fs::path& folder) override { file_ = folder / Whitening::kFile; }
  void push(const Chunk& input) override { waiting_.push(std::get<VectorsPtr>(input)); }
  void finish() override { ended_ = true; }

  std::optional<Chunk> pull() override {
    const bool fitted = whitening_.matrix.size() > 0;
    if (!ended_ && waiting_.size() < (fitted ? kRun : std::max(fit_, kRun))) return std::nullopt;
    if (!fitted && !fit()) return Chunk();
    if (whitening_.matrix.size() > 0 && !std::exchange(kept_->written, true))
      whitening_.write(file_);
    if (waiting_.size() == 0) return std::nullopt;
    const VectorsPtr in = waiting_.take(kRun).joined();
    Vectors out(in->size(), whitening_.matrix.shape(1));
    whitening_.apply(in->values, out.values);
    if (first_not_finite({out.values.data(), out.values.size()}) < out.values.size()) {
      throw DataError("a vector has values beyond the range of float32 once whitened");
    }
    out.origins = in->origins;
    for (Origin& origin : out.origins) {
      origin.mapped_offset = 0;
      origin.mapped_scale = 1;
      origin.threshold = 0;
    }
    return share(std::move(out));
  }

  void persist(Archive& archive) override {
    archive("waiting", waiting_);
    archive("ended", ended_);
  }

  void persist_kept(Archive& archive) override {
    archive("mean", whitening_.mean);
    archive("matrix", whitening_.matrix);
    archive("inverse", whitening_.directions);
    archive("variances", whitening_.variances);
  }

 private:
  /// False if the other ranks are not ready. An empty stream fits nothing.
  bool fit() {
    VectorQueue::Run run = waiting_.peek(fit_);
    if (team_ != nullptr) {
      const auto pooled = team_->pool(waiting_, fit_);
      if (!pooled) return false;
      run = {{*pooled}, 0, *pooled ? (*pooled)->size() : 0};
    }
    if (run.count == 0) return true;
    std::vector<ConstView> samples;
    size_t left = run.count;
    for (const VectorsPtr& chunk : run.chunks) {
      samples.push_back(ConstView(chunk->values).row_range(0, std::min(left, chunk->size())));
      left -= samples.back().rows;
    }
    whitening_ = Whitening::fit(samples, options_);
    return true;
  }

  std::shared_ptr<Kept> kept_;
  Whitening& whitening_;
  Whitening::Options options_;
  size_t fit_ = 0;
  Team* team_ = nullptr;
  fs::path file_;
  VectorQueue waiting_;
  bool ended_ = false;
};

}  // namespace

NodeType whiten_pca_type() {
  return {.name = "whiten_pca",
          .help = "Gives the vectors mean 0 and unit covariance, and saves the transform.",
          .inputs = {Kind::vectors},
          .output = Kind::vectors,
          .params =
              {Param::choice("mode", {"zca", "pca"},
                             "zca stays in the input's axes; pca gives the principal components.")
                   .with_default("zca"),
               Param::integer("keep", 1, kMaxLength,
                              "The components of most variance to keep. Default: all.")
                   .optional(),
               Param::integer(
                   "fit", 2, Param::kUnbounded,
                   fmt::format("Fits it to this many of the first vectors. Default: an even sample "
                               "of the whole input, of {} for each value and at least {}.",
                               kFitPerValue, kLeastFit))
                   .optional()
                   .formerly({}),
               Param::non_negative(
                   "epsilon",
                   "Added to each variance as a share of their mean, so that noise is raised less.")
                   .with_default(0.0),
               Param::path("from",
                           "A whiten_pca node's output folder, whose transform is used as it is.")
                   .optional()},
          .create = construct<WhitenPca>};
}

}  // namespace sparseflow
