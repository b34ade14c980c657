#include "nodes/builtin.hpp"
#include "nodes/files/listing.hpp"
#include "nodes/files/vector_file.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/sources/selection.hpp"
#include "nodes/sources/thinning.hpp"
#include "pipeline/team/team.hpp"

namespace sparseflow {
namespace {

/// Turns run on from one pass into the next.
constexpr size_t kTurn = Team::kVectorsPerTurn;
/// A survey reads this many consecutive vectors at each place.
constexpr size_t kSurveyRun = 16;

/// Opened once for all stages.
struct Source {
  VectorFile file;
  InputStamps stamps{};
};

Source open_source(const Params& params) {
  VectorFile::Options options{.in_columns = params.text("vectors_in") == "columns",
                              .variable = params.text_or("variable", "")};
  if (params.has("header_lines")) options.csv.header_lines = params.integer("header_lines");
  options.csv.header_hash = params.text_or("header_hash", "");
  options.csv.decimal = params.text_or("decimal", "");
  return {{params.text("path"), options}};
}

class LoadVectors final : public Stateful {
 public:
  explicit LoadVectors(Setup& setup)
      : source_(setup.keep([&] { return open_source(setup.params()); })),
        file_(source_->file),
        begin_(setup.params().integer("start")),
        end_(std::min(file_.count(), begin_ + setup.params().integer_or("count", file_.count()))),
        passes_left_(setup.params().integer("repeat")),
        next_(begin_) {
    const std::string& path = setup.params().text("path");
    if (begin_ > 0 && begin_ >= file_.count()) {
      throw DataError("\"start\" is {}, but {} has only {} vectors", begin_, path, file_.count());
    }
    source_->stamps.check(0, path);
    setup.output.dimension = file_.dimension();
    setup.output.items = static_cast<double>(end_ - begin_) * passes_left_;
    setup.output.per_pass = static_cast<double>(end_ - begin_);
    setup.output.per_turn = kTurn;
    setup.thins = true;
    if (setup.params().integer_or("header_lines", 0) > 0 && !file_.header_hash().empty())
      setup.params().set("header_hash", file_.header_hash());
    setup.spread = Spread::deals;
    setup.output.catalog = share(Catalog{{path}, {}});
  }

  void join(Team& team) override { team_ = &team; }

  void thin(std::uint64_t turns) override {
    const size_t count = end_ - begin_;
    if (count == 0) return;
    const size_t wanted = std::min<double>(turns, 0x1p40) * kTurn;
    passes_left_ = std::min(passes_left_, (wanted + count - 1) / count);
    survey_ = Thinning::of_pass(0, count, wanted, kSurveyRun);
  }

  std::optional<Chunk> pull() override {
    if (survey_.skips()) return pull_thinned();
    while (team_ != nullptr && passes_left_ > 0 && begin_ < end_ &&
           !team_->has_turn(given_ / kTurn))
      advance(std::min(kTurn - given_ % kTurn, end_ - next_));
    if (passes_left_ == 0 || begin_ == end_) return std::nullopt;
    const size_t most = team_ != nullptr ? kTurn - given_ % kTurn : SIZE_MAX;
    const Chunk vectors =
        read(next_, std::min({vectors_per_chunk(file_.dimension()), end_ - next_, most}));
    advance(item_count(vectors));
    return vectors;
  }

  void persist(Archive& archive) override {
    archive("passes_left", passes_left_);
    archive("next", next_);
    archive("given", given_);
  }

  void persist_kept(Archive& archive) override { archive("inputs", source_->stamps); }

 private:
  /// The vectors before a bad one still go out, in case a limit wants no more than those.
  Chunk read(size_t first, size_t count) {
    const size_t dimension = file_.dimension();
    Vectors vectors(count, dimension);
    file_.read(first, vectors.values);
    for (size_t i = 0; i < count; ++i)
      vectors.origins[i] = {.frame = first + i, .turn = (given_ + i) / kTurn};
    const size_t bad = first_not_finite({vectors.values.data(), vectors.values.size()});
    if (bad < dimension)
      throw file_.not_finite(first * dimension + bad, vectors.values.data()[bad]);
    return first_items(share(std::move(vectors)), bad / dimension);
  }

  std::optional<Chunk> pull_thinned() {
    if (given_ == survey_.picks) return std::nullopt;
    const Chunk vectors = read(begin_ + survey_.item(given_),
                               std::min(kSurveyRun - given_ % kSurveyRun, survey_.picks - given_));
    given_ += item_count(vectors);
    return vectors;
  }

  void advance(size_t count) {
    given_ += count;
    next_ += count;
    if (next_ < end_) return;
    next_ = begin_;
    --passes_left_;
  }

  std::shared_ptr<Source> source_;
  VectorFile& file_;
  size_t begin_;
  size_t end_;
  size_t passes_left_;
  size_t next_;
  size_t given_ = 0;  ///< By all ranks, in all passes.
  Thinning survey_;
  Team* team_ = nullptr;
};

}  // namespace

NodeType load_vectors_type() {
  return {
      .name = "load_vectors",
      .help = "Streams the vectors of a matrix, with their values as they are.",
      .output = Kind::vectors,
      .params =
          {Param::path("path", fmt::format("The matrix: {}.", VectorFile::kKinds)),
           variable_param(),
           Param::choice("vectors_in", {"rows", "columns"}, "Where the matrix has its vectors.")
               .with_default("rows"),
           start_param(), count_param(), repeat_param(),
           Param::integer("header_lines", 0, Param::kUnbounded,
                          "For CSV: lines to skip. Default: those above the first row of numbers.")
               .optional(),
           Param::text("header_hash",
                       "For CSV: filled in from header_lines, and given in its place in "
                       "encode.json. Lines are then skipped only in a file that has that header.")
               .optional()
               .changeable(),
           Param::choice("decimal", {"point", "comma"},
                         "For CSV: the decimal mark. Default: the one that the file has.")
               .optional()},
      .create = construct<LoadVectors>};
}

}  // namespace sparseflow
