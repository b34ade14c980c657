#include <numeric>
#include <sstream>

#include "nodes/classify/linear_svm.hpp"
#include "nodes/classify/splits.hpp"
#include "nodes/numeric/kernels.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

using Table = std::vector<std::vector<std::string>>;

/// The lines below the header, split at commas.
Table read_table(const fs::path& file) {
  std::istringstream lines(read_file(file));
  Table table;
  std::string line;
  for (std::getline(lines, line); std::getline(lines, line);) {
    std::istringstream fields(line + ",");
    auto& cells = table.emplace_back();
    for (std::string field; std::getline(fields, field, ',');) cells.push_back(field);
  }
  return table;
}

TEST_CASE_METHOD(Workspace, "reservoir: every vector is as likely to be kept, in any place") {
  Matrix numbers = uninitialized(5000, 1);
  std::iota(numbers.begin(), numbers.end(), 0);
  put("x.npy", numbers);
  const std::string nodes = R"("x": {"type": "load_vectors", "path": "x.npy"},
      "some": {"type": "reservoir", "input": "x", "count": 2000},
      "kept": {"type": "save", "input": "some"})";
  Matrix kept = run(nodes).saved("kept");
  REQUIRE(kept.size() == 2000);
  for (size_t quarter = 0; quarter < 4; ++quarter) {
    const Moments part = moments({kept.data() + 500 * quarter, 500});
    CHECK(part.mean == Approx(2500).margin(220));
    CHECK(std::sqrt(part.squares / 500) == Approx(5000 / std::sqrt(12)).margin(100));
  }
  std::ranges::sort(kept);
  CHECK(std::adjacent_find(kept.begin(), kept.end()) == kept.end());

  Matrix all = run(nodes, {"some.count=9000"}).saved("kept");
  CHECK(!same(all, numbers));
  std::ranges::sort(all);
  CHECK(same(all, numbers));
}

const std::string kPool = R"(
    "in": {"type": "load_frames", "path": "picture.npy", "repeat": 2},
    "tiles": {"type": "tile_patches", "input": "in", "size": 3, "stride": 2},
    "words": {"type": "load_dictionary", "path": "words.npy"},
    "kept_codes": {"type": "save", "input": "codes"},
    "pooled": {"type": "pyramid_pool", "input": "codes", "levels": [1, 3]},
    "kept": {"type": "save", "input": "pooled"},)";

TEST_CASE_METHOD(Workspace, "pool: each cell has its largest absolute code or group amplitude") {
  const size_t group = GENERATE(1, 2);
  const Matrix words = random_matrix(12, 9, 2);
  put("words.npy", words);
  put("picture.npy", random_matrix(11, 17, 1));
  const Output out = run(
      kPool + fmt::format(R"("codes": {{"type": "{}", "input": "tiles", "dictionary": "words"}})",
                          group == 1 ? "llc_encode" : "subspace_infer"),
      {"codes.batch=7", fmt::format("words.group_size={}", group)});
  const Matrix codes = out.saved("kept_codes");
  REQUIRE(codes.shape(0) == 2 * 5 * 8);
  // The tiles' centres are at 1.5, 3.5 and so on, and the cells are 11 / 3 high and 17 / 3 wide.
  const std::array cell_rows{0, 0, 1, 2, 2};
  const std::array cell_columns{0, 0, 0, 1, 1, 2, 2, 2};
  const size_t groups = 12 / group;
  Matrix expected = zeros(2, 10 * groups);
  for (size_t i = 0; i < codes.shape(0); ++i) {
    for (size_t g = 0; g < groups; ++g) {
      std::vector<float> part(9);
      for (size_t j = g * group; j < (g + 1) * group; ++j)
        add_scaled(codes(i, j), row(words, j), part);
      const float size = group == 1 ? std::abs(codes(i, g)) : std::sqrt(squared_length(part));
      for (const size_t cell : {0, 1 + 3 * cell_rows.at(i / 8 % 5) + cell_columns.at(i % 8)}) {
        float& largest = expected(i / 40, cell * groups + g);
        largest = std::max(largest, size);
      }
    }
  }
  CHECK(largest_difference(out.saved("kept"), unit_rows(expected)) < 1e-6);
}

TEST_CASE_METHOD(Workspace, "pool: it needs whole frames and a finished dictionary") {
  put("words.npy", random_matrix(12, 9, 2));
  put("picture.npy", random_matrix(11, 17, 1));
  check_mentions(failure<ConfigError>(kPool + R"(
      "mixed": {"type": "reservoir", "input": "tiles", "count": 9},
      "codes": {"type": "llc_encode", "input": "mixed", "dictionary": "words"})"),
                 {"pyramid_pool", "\"mixed\""});
  const Output out = run(kPool + R"(
      "codes": {"type": "llc_infer", "input": "tiles", "dictionary": "model", "batch": 9},
      "model": {"type": "llc_update", "input": "codes", "atoms": 8})");
  check_mentions(json_text(out.summary("pooled")), {"still learning"});
}

TEST_CASE("svm: two points have the weights that are worked out by hand") {
  // At x = ±1, ½ w² + 2 C (1 - w)² is least for w = 4 C / (1 + 4 C).
  const SparseRows points{{0, 1, 2}, {0, 0}, {-1, 1}};
  const Matrix weights =
      classify::SvmTrainer(points, 1, {0, 1}, 2, 1).train(std::vector<size_t>{0, 1}).weights;
  CHECK(largest_difference(weights, Matrix{{-0.8F, 0}, {0.8F, 0}}) < 1e-6);
}

TEST_CASE("svm: both forms reach the optimum that plain gradient descent finds") {
  const size_t dimension = GENERATE(8, 1100);
  constexpr double kCost = 2;
  Matrix x = unit_rows(scaled(random_matrix(45, dimension, 1), 1, 0.5F));
  std::ranges::copy(row(x, 1), row(x, 2).begin());
  SparseRows vectors;
  std::vector<size_t> classes;
  std::vector<size_t> rows;
  for (size_t i = 0; i < 45; ++i) {
    for (size_t j = 0; j < dimension; ++j) {
      if (x(i, j) < 0) x(i, j) = 0;
      if (x(i, j) > 0) vectors.add(j, x(i, j));
    }
    vectors.end_row();
    classes.push_back(i % 3);
    if (i % 5 > 0) rows.push_back(i);
  }
  const classify::SvmTrainer trainer(vectors, dimension, classes, 3, kCost);
  CHECK(trainer.uses_span() == (dimension > 45));
  const Matrix weights = trainer.train(rows).weights;
  for (size_t c = 0; c < 3; ++c) {
    // Returns the objective at w, and moves w down its gradient.
    const auto descend = [&](std::vector<float>& w) {
      constexpr float kRate = 0.004F;
      std::vector<float> next = w;
      scale(1 - kRate, next);
      double objective = squared_length(w) / 2;
      for (const size_t i : rows) {
        const double sign = classes[i] == c ? 1 : -1;
        const double miss = std::max(0.0, 1 - sign * (dot(row(x, i), w) + w.back()));
        objective += kCost * miss * miss;
        add_scaled(kRate * 2 * kCost * sign * miss, row(x, i), next);
        next.back() += kRate * 2 * kCost * sign * miss;
      }
      w = next;
      return objective;
    };
    std::vector<float> plain(dimension + 1);
    for (int step = 0; step < 1500; ++step) descend(plain);
    std::vector<float> ours(row(weights, c).begin(), row(weights, c).end());
    CHECK(descend(ours) == Approx(descend(plain)).epsilon(0.005));
  }
}

TEST_CASE("svm: a split has the numbers asked for, and keeps a frame's repeats together") {
  std::vector<Origin> origins;
  for (std::uint32_t i = 0; i < 2 * 36; ++i) {
    const std::uint32_t file = i % 36;
    origins.push_back({.file = file, .label = file < 25 ? 7 : file < 35 ? 2 : 4});
  }
  const classify::Splits splits(origins, 10);
  CHECK(splits.labels() == std::vector<std::int32_t>{2, 4, 7});
  std::vector<int> uses(36);
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const auto split = splits.draw(Random(seed));
    std::vector<int> by_class(3);
    for (const size_t i : split.training) {
      ++by_class[splits.classes()[i]];
      ++uses[i % 36];
      REQUIRE(std::ranges::count(split.test, (i + 36) % 72) == 0);
    }
    REQUIRE(by_class == std::vector{2 * 8, 2 * 1, 2 * 10});
    REQUIRE(split.training.size() + split.test.size() == 72);
  }
  for (size_t file = 0; file < 25; ++file) CHECK(uses[file] / 400.0 == Approx(0.4).margin(0.13));
}

/// Pictures of two pixels, of which the first or the second is bright.
struct Dots : Workspace {
  void add(const std::string& folder, int count, bool first) {
    for (int i = 0; i < count; ++i) {
      put(fmt::format("{}/{}.pgm", folder, ++files), first ? "P2 2 1 9 9 1 " : "P2 2 1 9 1 9 ");
    }
  }

  const std::string nodes = R"("in": {"type": "load_frames", "path": "old"},
      "x": {"type": "flatten", "input": "in"}, "svm": {"type": "svm", "input": "x"})";
  int files = 0;
};

TEST_CASE_METHOD(Dots, "svm: accuracy is the mean over classes, and names stay text") {
  add("old/=a", 10, true);
  add("old/b", 5, false);
  const Output trained = run(nodes, {"svm.splits=3"});
  CHECK(trained.summary("svm")["accuracy"] == 1);
  CHECK(read_file(trained.folder / "svm/confusion.csv") ==
        "label,\"'=a\",\"b\"\n\"'=a\",6,0\n\"b\",0,3\n");

  add("new/=a", 3, true);
  add("new/=a", 1, false);
  add("new/b", 1, false);
  add("new/other", 1, true);
  add("new", 1, false);
  const std::vector<std::string> settings{"in.path=" + (*this / "new").string(),
                                          "svm.from=" + (trained.folder / "svm").string()};
  const Output out = run(nodes, settings);
  CHECK(out.summary("svm")["accuracy"] == (0.75 + 1) / 2);
  check_mentions(out.summary("svm")["found"][0], {"not named after a class", "\"other\""});
  CHECK(read_file(out.folder / "svm/accuracy.csv") ==
        "label,tested,correct,accuracy\n\"'=a\",4,3,0.7500\n\"b\",1,1,1.0000\n");
  CHECK(read_table(out.folder / "svm/predictions.csv").size() == 7);
  int stops = 0;
  CHECK(run_in_pieces(nodes, settings, stops).results() == out.results());
}

TEST_CASE_METHOD(Dots, "svm: it says what it cannot train on or score") {
  add("old/a", 3, true);
  add("old", 2, true);
  check_mentions(failure<DataError>(nodes), {"at least 2 classes", "has 1", "sub-folder"});
  add("old/b", 1, false);
  check_mentions(failure<DataError>(nodes, {"in.count=4"}), {"at least 2 classes", "have 1"});
  const Output out = run(nodes, {"svm.train_per_class=3"});
  check_mentions(json_text(out.summary("svm")["found"]),
                 {"2 vectors without a label", "4.pgm", "one image only", "train on 80%"});
  CHECK(read_table(out.folder / "svm/accuracy.csv") ==
        Table{{"\"a\"", "1", "1", "1.0000"}, {"\"b\"", "0", "0", ""}});
  CHECK(!run(nodes, {"svm.splits=0"}).summary("svm").contains("accuracy"));
}

TEST_CASE_METHOD(Dots, "svm: it warns of nested classes, and of a movie among the pictures") {
  for (const std::string part : {"old/train", "old/test"}) add(part + "/cats", 3, true);
  check_mentions(run(nodes).summary("svm")["found"][0], {"\"cats\" in several classes"});
  put("old/test/live.y4m", std::string("YUV4MPEG2 W2 H1 F25:1 Cmono\nFRAME\nabFRAME\ncd"));
  check_mentions(run(nodes).summary("svm")["found"][0], {"several frames", "live.y4m"});
}

TEST_CASE_METHOD(Dots, "svm: it warns when training does not converge") {
  add("old/a", 30, true);
  add("old/b", 30, true);
  CHECK(!run(nodes, {"svm.C=1"}).summary("svm").contains("found"));
  check_mentions(json_text(run(nodes, {"svm.C=1e6"}).summary("svm")), {"did not converge"});
}

const fs::path kSource = SPARSEFLOW_SOURCE_DIR;

struct Shipped : Workspace {
  Output run_config(const std::string& name, const std::vector<std::string>& settings = {}) {
    Pipeline pipeline(read_config(kSource / "configs" / name, registry, settings));
    warnings = pipeline.warnings();
    Output out{*this / fmt::format("run{}", ++runs)};
    sparseflow::run(pipeline, {.out = out.folder});
    return out;
  }

  std::string refusal(const std::vector<std::string>& settings) {
    return message_of<DataError>([&] { run_config("predict.json", settings); });
  }

  /// The tiles that were kept out of training are named after their class.
  static int right_labels(const Output& out) {
    const Table table = read_table(out.folder / "classifier/predictions.csv");
    REQUIRE(table.size() == 3);
    return std::ranges::count_if(table, [](const auto& cells) {
      return fmt::format("\"{}\"", fs::path(cells[0]).stem().string()) == cells[2];
    });
  }

  std::vector<std::string> warnings;
  int runs = 0;
};

TEST_CASE_METHOD(Shipped,
                 "classify: the shipped configs learn the sample tiles and label new ones") {
  const bool best = GENERATE(false, true);
  const Output trained =
      run_config(best ? "classify_best.json" : "classify.json", {"codebook.atoms=128"});
  CHECK(trained.summary("classifier")["accuracy"] > 0.8);
  std::vector<std::string> settings{"codebook.path=" + (trained.folder / "codebook").string(),
                                    "classifier.from=" + (trained.folder / "classifier").string()};
  if (best)
    settings.insert(settings.end(), {"sift.size=[12,16,24,32]", "sift.root=true", "sift.clip=0.2",
                                     "codes.beta=0.03"});
  CHECK(right_labels(run_config("predict.json", settings)) == 3);
  CHECK(warnings.empty());
}

TEST_CASE_METHOD(Shipped, "classify: a saved classifier takes only vectors made as its own were") {
  CHECK(right_labels(run_config("predict.json", {"codes.batch=50"})) == 3);
  CHECK(warnings.empty());
  run_config("predict.json", {"small.max_side=64"});
  check_mentions(warnings.at(0), {"resize", "\"max_side\" is 300", "here it is 64"});
  check_mentions(refusal({"sift.root=true"}), {"dense_sift", "\"root\" is false"});
  check_mentions(refusal({"pooled.levels=[4,2,1]"}), {"\"levels\" is [1,2,4]"});

  const fs::path shipped = kSource / "examples/data/trained";
  Matrix words = read_matrix(shipped / "codebook.npy");
  const std::string other = "codebook.path=" + (*this / "words.npy").string();
  put("words.npy", rows_of(words, 0, 10));
  check_mentions(refusal({other}), {"210 values", "another codebook"});
  words(3, 3) += 0.001F;
  put("words.npy", words);
  check_mentions(refusal({other}), {"another codebook"});
}

TEST_CASE_METHOD(Shipped, "classify: a damaged or newer classifier is refused") {
  const std::string from = "classifier.from=" + (*this / "copy").string();
  check_mentions(refusal({from}), {"copy", "no classifier.json"});
  fs::copy(kSource / "examples/data/trained/classifier", *this / "copy");
  const Json good = parse_json(read_file(*this / "copy/classifier.json"));
  for (const auto& item : good.items()) {
    Json bad = good;
    bad[item.key()] = Json{1};
    put("copy/classifier.json", json_text(bad));
    check_mentions(refusal({from}), {"copy/classifier.json"});
  }
  put("copy/classifier.json", std::string(R"({"format_version": 2})"));
  check_mentions(refusal({from}), {"format 2"});
  put("copy/classifier.json", json_text(good));
  put("copy/weights.npy", zeros(5, 3));
  check_mentions(refusal({from}), {"3 classes", "5 x 3"});
}

}  // namespace
}  // namespace sparseflow::test
