// The learners' result must not depend on the order or the length of their stream.

#include "nodes/learning/sample_statistics.hpp"
#include "nodes/learning/schedule.hpp"
#include "nodes/llc/learner.hpp"
#include "nodes/numeric/kernels.hpp"
#include "tests/support/planted.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

const std::string kSource = R"("x": {"type": "load_vectors", "path": "x.npy"}, )";
const std::string kSubspaces = R"(
    "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model", "lambda": 0.5},
    "model": {"type": "subspace_update", "input": "codes", "atoms": 56})";
const std::string kCodebook = R"(
    "codes": {"type": "llc_infer", "input": "x", "dictionary": "model"},
    "model": {"type": "llc_update", "input": "codes", "atoms": 48})";

/// Six classes in turn, each of which has four planted pairs of its own.
Matrix sorted_classes(size_t each, std::uint64_t seed = 0) {
  std::vector<Matrix> classes;
  for (std::uint64_t k = 0; k < 6; ++k)
    classes.push_back(planted_samples(orthonormal_groups(8, 36, 2, seed + k), 2, each));
  return stacked(classes);
}

/// Gives a matrix's rows, and allows no survey, as standard input does not.
class ReadOnce final : public Stateful {
 public:
  ReadOnce(Setup& setup, Matrix rows) : rows_(std::move(rows)) {
    setup.output.dimension = rows_.shape(1);
    setup.reads_once = "the rows";
  }

  std::optional<Chunk> pull() override {
    Vectors out(std::min<size_t>(500, rows_.shape(0) - next_), rows_.shape(1));
    if (out.size() == 0) return std::nullopt;
    out.values = rows_of(rows_, next_, next_ + out.size());
    next_ += out.size();
    return share(std::move(out));
  }
  void persist(Archive& archive) override { archive("next", next_); }

 private:
  Matrix rows_;
  size_t next_ = 0;
};

/// Repeats a test with a file, and with a source of unknown length that can be read only once.
struct EachSource : Workspace {
  EachSource() {
    registry.add(
        {.name = "once", .help = "", .output = Kind::vectors, .create = [this](Setup& setup) {
           return std::make_unique<ReadOnce>(setup, read_matrix(*this / "x.npy"));
         }});
  }

  Output learn(const std::string& loop, const Matrix& rows,
               const std::vector<std::string>& overrides = {}) {
    put("x.npy", rows);
    return run(source + loop, overrides);
  }

  const std::string source = GENERATE(true, false) ? kSource : R"("x": {"type": "once"}, )";
};

TEST_CASE("schedule: the step falls to zero over a known stream, or else over a replay") {
  Schedule known({.expected = 1000, .least = 500, .closing = 400});
  CHECK(known.level(200) == Approx(0.9));
  known.advance(1000, 1000);
  CHECK(known.plan_replay(false) == 0);
  CHECK(known.plan_replay(true) == 400);
  CHECK(known.level(200) == Approx(0.75));

  Schedule brief({.expected = 100, .least = 500, .closing = 400});
  brief.advance(100, 100);
  CHECK(brief.plan_replay(false) == 400);
  CHECK(brief.level(0) == Approx(0.8));

  // The first has an unknown length, and the second runs far past its estimate.
  for (const double expected : {double{NAN}, 600.0}) {
    Schedule open({.expected = expected, .least = 500, .closing = 400});
    open.advance(1000, 1000);
    CHECK(open.level(100) == 1);
    CHECK(open.plan_replay(false) == 400);
  }

  Schedule blank_end({.expected = 1000, .least = 0, .closing = 400});
  blank_end.advance(500, 500);
  blank_end.advance(500, 0);
  CHECK(blank_end.plan_replay(false) == 200);
}

TEST_CASE("order: a change of mean, covariance or loudness shows, and a mixed stream has none") {
  const std::uint64_t seed = GENERATE(1, 2, 3, 4);
  const Matrix noise = random_matrix(4000, 20, seed);
  CHECK(!is_ordered(noise));
  for (const Matrix& stream : {stacked({noise, scaled(noise, 1, 0.3F)}), sorted_classes(1000, seed),
                               stacked({noise, scaled(rows_of(noise, 0, 500), 2)})}) {
    CHECK(is_ordered(stream));
    CHECK(!is_ordered(shuffled(stream)));
  }
}

TEST_CASE_METHOD(EachSource, "order: sorted classes give the subspaces that mixed ones do") {
  const Matrix sorted = sorted_classes(20000);
  const Matrix held_out = sorted_classes(100);
  const auto energy = [&](const Matrix& rows, const std::vector<std::string>& overrides = {}) {
    return held_out_energy(learn(kSubspaces, rows, overrides).dictionary("model"), held_out, 0.5);
  };
  const double mixed = energy(shuffled(sorted));
  CHECK(energy(sorted) < 1.03 * mixed);
  CHECK(energy(sorted, {"model.replay=0"}) > 1.1 * mixed);
}

TEST_CASE_METHOD(EachSource, "order: a codebook withstands sorting, and a quiet or blank start") {
  const Matrix sorted = sorted_classes(3000);
  const auto error = [&](const Matrix& rows) {
    // On these data the error differs by a tenth from one k-means start to another.
    double sum = 0;
    for (const char* seed : {"seed=1", "seed=2", "seed=3", "seed=4"})
      sum += llc::neighbor_error(learn(kCodebook, rows, {seed}).dictionary("model"),
                                 sorted_classes(300));
    return sum;
  };
  const double mixed = error(shuffled(sorted));
  CHECK(error(sorted) < 1.1 * mixed);
  for (const float loudness : {0.001F, 0.0F})
    CHECK(error(stacked({scaled(random_matrix(2500, 36, 1), loudness), shuffled(sorted)})) <
          1.1 * mixed);
}

TEST_CASE_METHOD(EachSource, "order: a blank or quiet opening sets neither the start nor lambda") {
  const Matrix rows = scaled(shuffled(sorted_classes(1500)), 100);
  std::string loop = kSubspaces;
  loop.erase(loop.find(R"(, "lambda": 0.5)"), 15);
  const auto lambda = [](const Output& out) -> double {
    return out.json("model/model.json")["coder"]["parameters"]["lambda"];
  };
  const Output plain = learn(loop, rows);
  const Output late = learn(loop, stacked({scaled(random_matrix(6000, 36, 1), GENERATE(0.0F, 1.0F)),
                                           rows, rows, rows, rows}));
  CHECK(lambda(late) == Approx(lambda(plain)).epsilon(0.1));
  const Matrix some = rows_of(rows, 0, 500);
  CHECK(held_out_energy(late.dictionary("model"), some, 50) <
        1.03 * held_out_energy(plain.dictionary("model"), some, 50));
}

TEST_CASE_METHOD(EachSource,
                 "replay: readers get one code for each input, and stops change nothing") {
  const Matrix rows = sorted_classes(200);
  const std::string nodes = (GENERATE(true, false) ? kSubspaces : kCodebook) + R"(,
      "kept": {"type": "save", "input": "codes"},
      "rebuilt": {"type": "reconstruct", "input": "codes"}, "again": {"type": "save", "input": "rebuilt"})";
  const Output out = learn(nodes, rows, {"model.replay=3000"});
  CHECK(out.summary("model")["items"] == 1200);
  CHECK(out.summary("model")["replayed"] == 3000);
  CHECK(out.json("model/model.json")["samples_seen"] == 4200);
  const Matrix again = out.saved("again");
  REQUIRE(again.shape(0) == 1200);
  double alignment = 0;
  for (size_t i = 0; i < 1200; ++i) alignment += dot(row(again, i), row(rows, i));
  CHECK(alignment > 0.3 * squared_length({rows.data(), rows.size()}));
  int stops = 0;
  CHECK(run_in_pieces(source + nodes, {"model.replay=3000"}, stops).results() == out.results());
  CHECK(!learn(nodes, rows, {"model.replay=0"}).summary("model").contains("replayed"));
}

TEST_CASE_METHOD(Workspace, "replay: a few samples are topped up, and a long mixed stream is not") {
  const Matrix few = shuffled(sorted_classes(50));
  put("x.npy", few);
  const Output once = run(kSource + kSubspaces);
  const Output often = run(kSource + kSubspaces, {"x.repeat=400"});
  CHECK(once.summary("model")["replayed"] == 102400 - 300);
  CHECK(!often.summary("model").contains("replayed"));
  CHECK(held_out_energy(once.dictionary("model"), few, 0.5) <
        1.03 * held_out_energy(often.dictionary("model"), few, 0.5));
}

TEST_CASE_METHOD(EachSource,
                 "init: a long-trained model adapts to other data, but not to a few samples") {
  const bool subspaces = GENERATE(true, false);
  const std::string loop = subspaces ? kSubspaces : kCodebook;
  const auto score = [&](const Output& out, std::uint64_t seed) {
    const Matrix atoms = out.dictionary("model");
    const Matrix held_out = sorted_classes(200, seed);
    return subspaces ? held_out_energy(atoms, held_out, 0.5) : llc::neighbor_error(atoms, held_out);
  };
  const Output first = learn(loop, shuffled(sorted_classes(3000)));
  Json model = first.json("model/model.json");
  model["samples_seen"] = 256'000'000;
  model["batches_seen"] = 1'000'000;
  write_file(first.folder / "model/model.json", json_text(model));
  const std::vector<std::string> continued{"model.init=" + (first.folder / "model").string()};

  const Matrix other = shuffled(sorted_classes(subspaces ? 15000 : 3000, 10));
  CHECK(score(learn(loop, other, continued), 10) < 1.15 * score(learn(loop, other), 10));
  CHECK(score(learn(loop, rows_of(other, 0, 100), continued), 0) < 1.02 * score(first, 0));
}

TEST_CASE_METHOD(Workspace,
                 "survey: whiten_pca is fitted to the whole stream, unless fit is given") {
  Matrix rows = random_matrix(90000, 4, 1);
  for (size_t i = 0; i < 30000; ++i) rows(i, 3) *= 0.01F;
  put("x.npy", rows);
  const std::string nodes = kSource + R"("first": {"type": "limit", "input": "x", "count": 1e9},
      "white": {"type": "whiten_pca", "input": "first"}, "kept": {"type": "save", "input": "white"})";
  const auto variance = [&](const std::vector<std::string>& overrides) {
    const Matrix white = run(nodes, overrides).saved("kept");
    double sum = 0;
    for (size_t i = 0; i < white.shape(0); ++i) sum += white(i, 3) * white(i, 3);
    return sum / white.shape(0);
  };
  CHECK(variance({}) == Approx(1).epsilon(0.05));
  CHECK(variance({"first.count=40000", "x.repeat=1e9"}) == Approx(1).epsilon(0.05));
  CHECK(variance({"white.fit=20000"}) > 1000);
}

TEST_CASE_METHOD(Workspace,
                 "survey: it is short on an endless stream, and leaves no trace in the counts") {
  put("x.npy", sorted_classes(100));
  std::atomic<bool> stop = false;
  const Output stopped = run(
      kSource + kSubspaces, {"x.repeat=1e12"},
      {.out = {}, .stop = &stop, .on_dictionary = [&](const std::string&, const DictionaryPtr&) {
         stop = true;
       }});
  CHECK(stopped.dictionary("model").shape(0) == 56);
  CHECK(run(kSource + kSubspaces, {"model.replay=0"}).summary("x")["items"] == 600);
}

}  // namespace
}  // namespace sparseflow::test
