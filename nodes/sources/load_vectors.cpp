#include "nodes/builtin.hpp"
#include "nodes/files/listing.hpp"
#include "nodes/files/vector_file.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/sources/selection.hpp"
#include "pipeline/team/team.hpp"

namespace sparseflow {
namespace {

/// Turns run on from one pass into the next.
constexpr size_t kTurn = Team::kVectorsPerTurn;

/// Opened once for all stages.
struct Source {
  VectorFile file;
  InputStamps stamps{};
};

Source open_source(const Params& params) {
  VectorFile::Options options{.in_columns = params.text("vectors_in") == "columns",
                              .variable = params.text_or("variable", "")};
  if (params.has("header_lines")) options.csv.header_lines = params.integer("header_lines");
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
    setup.output.per_turn = kTurn;
    setup.spread = Spread::deals;
    setup.output.catalog = share(Catalog{{path}, {}});
  }

  void join(Team& team) override { team_ = &team; }

  std::optional<Chunk> pull() override {
    while (team_ != nullptr && passes_left_ > 0 && begin_ < end_ &&
           !team_->has_turn(given_ / kTurn))
      advance(std::min(kTurn - given_ % kTurn, end_ - next_));
    if (passes_left_ == 0 || begin_ == end_) return std::nullopt;
    const size_t dimension = file_.dimension();
    Vectors vectors(std::min({vectors_per_chunk(dimension), end_ - next_,
                              team_ != nullptr ? kTurn - given_ % kTurn : SIZE_MAX}),
                    dimension);
    file_.read(next_, vectors.values);
    for (size_t i = 0; i < vectors.size(); ++i)
      vectors.origins[i] = {.frame = next_ + i, .turn = (given_ + i) / kTurn};

    // The vectors before a bad one still go out, in case a limit wants no more than those.
    const size_t bad = first_not_finite({vectors.values.data(), vectors.values.size()});
    if (bad < dimension)
      throw file_.not_finite(next_ * dimension + bad, vectors.values.data()[bad]);
    const size_t good = bad / dimension;
    advance(good);
    return first_items(share(std::move(vectors)), good);
  }

  void persist(Archive& archive) override {
    if (!archive.since_format(2)) persist_kept(archive);
    archive("passes_left", passes_left_);
    archive("next", next_);
    if (archive.since_format(3)) archive("given", given_);
  }

  void persist_kept(Archive& archive) override { archive("inputs", source_->stamps); }

 private:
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
  Team* team_ = nullptr;
};

}  // namespace

NodeType load_vectors_type() {
  return {.name = "load_vectors",
          .help = "Streams the vectors of a matrix, with their values as they are.",
          .output = Kind::vectors,
          .params = {Param::path("path", fmt::format("The matrix: {}.", VectorFile::kKinds)),
                     variable_param(),
                     Param::choice("vectors_in", {"rows", "columns"},
                                   "Where the matrix has its vectors.")
                         .with_default("rows"),
                     start_param(), count_param(), repeat_param(),
                     Param::integer(
                         "header_lines", 0, Param::kUnbounded,
                         "For CSV: lines to skip. Default: those above the first row of numbers.")
                         .optional(),
                     Param::choice("decimal", {"point", "comma"},
                                   "For CSV: the decimal mark. Default: the one that the file has.")
                         .optional()},
          .create = construct<LoadVectors>};
}

}  // namespace sparseflow
