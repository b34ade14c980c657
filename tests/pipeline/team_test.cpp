// Runs on several ranks, which here are threads of one process.

#include "pipeline/team/team.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

struct Table {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::string> offered;
  std::vector<std::string> served;
  size_t waiting = 0;
  size_t exchanges = 0;
  bool aborted = false;
};

class ThreadNetwork final : public Network {
 public:
  ThreadNetwork(Table& table, size_t rank) : table_(table), rank_(rank) {}

  size_t rank() const override { return rank_; }
  size_t size() const override { return table_.offered.size(); }

  std::vector<std::string> gather(std::string_view own) override {
    std::unique_lock lock(table_.mutex);
    table_.offered[rank_] = own;
    const size_t before = table_.exchanges;
    if (++table_.waiting == size()) {
      table_.served = table_.offered;
      table_.waiting = 0;
      ++table_.exchanges;
      table_.changed.notify_all();
    }
    table_.changed.wait(lock, [&] { return table_.exchanges > before || table_.aborted; });
    if (table_.exchanges == before) throw std::runtime_error("aborted");
    return table_.served;
  }

  void sum(std::span<float> values) override {
    const std::vector<std::string> all = gather(bytes_of(values.data(), values.size()));
    std::ranges::fill(values, 0);
    for (const std::string& part : all) {
      for (size_t i = 0; i < values.size(); ++i)
        values[i] += reinterpret_cast<const float*>(part.data())[i];
    }
  }

  void abort(int /*status*/) override {
    const std::scoped_lock lock(table_.mutex);
    table_.aborted = true;
    table_.changed.notify_all();
  }

 private:
  Table& table_;
  size_t rank_;
};

struct Ranks : Workspace {
  Ranks() {
    put("x.npy", random_matrix(300, 6, 1));
    // Frames of unlike sizes, so that the ranks' shares are uneven.
    for (size_t i = 0; i < 3; ++i) put(fmt::format("in/{}.npy", i), random_matrix(6 + 9 * i, 9, i));
    put("movie.npy", random_matrix(9, 64, 2), {9, 8, 8});
  }

  /// Throws the first error.
  Output run_on(size_t ranks, const std::string& nodes,
                const std::vector<std::string>& overrides = {}, RunOptions options = {}) {
    if (options.out.empty()) options.out = *this / fmt::format("team{}", ++runs);
    Table table;
    table.offered.resize(ranks);
    std::exception_ptr error;
    std::once_flag first;
    const auto work = [&](size_t rank) {
      ThreadNetwork network(table, rank);
      try {
        Pipeline pipeline(config(nodes, overrides), ranks);
        RunOptions own = options;
        own.network = &network;
        sparseflow::run(pipeline, own);
      } catch (...) {
        std::call_once(first, [&] { error = std::current_exception(); });
        network.abort(1);
      }
    };
    std::vector<std::jthread> threads;
    for (size_t rank = 0; rank < ranks; ++rank) threads.emplace_back(work, rank);
    threads.clear();
    if (error) std::rethrow_exception(error);
    return {options.out};
  }

  int runs = 0;
};

const std::string kUnmixed = R"(
    "in": {"type": "load_frames", "path": "in"},
    "noisy": {"type": "add_noise", "input": "in"},
    "patches": {"type": "sample_patches", "input": "noisy", "size": 2, "border": 0, "per_frame": 50},
    "some": {"type": "limit", "input": "patches", "count": 70},
    "a": {"type": "save", "input": "some", "index": true},
    "tiles": {"type": "tile_patches", "input": "noisy", "size": 2},
    "b": {"type": "save", "input": "tiles", "index": true},
    "mixed": {"type": "shuffle", "input": "tiles", "buffer": 50},
    "drawn": {"type": "reservoir", "input": "mixed", "count": 300},
    "head": {"type": "limit", "input": "drawn", "count": 290},
    "g": {"type": "save", "input": "head", "index": true},
    "joined": {"type": "assemble_patches", "input": "tiles"},
    "c": {"type": "save", "input": "joined", "format": "png"},
    "x": {"type": "load_vectors", "path": "x.npy", "repeat": 3, "start": 7},
    "most": {"type": "limit", "input": "x", "count": 800},
    "known": {"type": "load_dictionary", "path": "x.npy"},
    "near": {"type": "llc_encode", "input": "most", "dictionary": "known", "batch": 100},
    "d": {"type": "save", "input": "near", "format": "npz"},
    "movie": {"type": "load_frames", "path": "movie.npy", "repeat": 2},
    "moving": {"type": "sample_patches", "input": "movie", "size": 2, "border": 0, "frames": 3, "per_frame": 4},
    "e": {"type": "save", "input": "moving", "index": true},
    "five": {"type": "limit", "input": "movie", "count": 5},
    "f": {"type": "save", "input": "five"})";

const std::string kLearning = R"(
    "in": {"type": "load_frames", "path": "in", "order": "random"},
    "tiles": {"type": "tile_patches", "input": "in", "size": 3},
    "axes": {"type": "whiten_pca", "input": "tiles", "fit": 200},
    "mixed": {"type": "shuffle", "input": "axes", "buffer": 20},
    "codes": {"type": "subspace_infer", "input": "mixed", "dictionary": "subspaces", "batch": 16, "lag": 2},
    "subspaces": {"type": "subspace_update", "input": "codes", "atoms": 18, "replay": 101},
    "during": {"type": "save", "input": "codes", "index": true},
    "few": {"type": "limit", "input": "axes", "count": 20},
    "slow": {"type": "subspace_infer", "input": "few", "dictionary": "stepped", "batch": 8, "lag": 0},
    "stepped": {"type": "subspace_update", "input": "slow", "atoms": 4, "rule": "gradient"},
    "sample": {"type": "reservoir", "input": "tiles", "count": 101},
    "local": {"type": "llc_infer", "input": "sample", "dictionary": "codebook", "batch": 10, "validate": "tiles"},
    "codebook": {"type": "llc_update", "input": "local", "atoms": 60, "replay": 33},
    "near": {"type": "llc_encode", "input": "tiles", "dictionary": "codebook"},
    "pooled": {"type": "pyramid_pool", "input": "near"},
    "features": {"type": "save", "input": "pooled"})";
constexpr size_t kTiles = (4 + 13 + 22) * 7;

TEST_CASE_METHOD(Ranks, "team: saved arrays are those of one process, also with an idle rank") {
  const Output one = run(kUnmixed);
  const Output many = run_on(GENERATE(2, 4), kUnmixed);
  auto expected = one.results();
  auto found = many.results();
  for (const char* file : {"metrics.jsonl", kSummaryFile})
    CHECK(found.erase(file) == expected.erase(file));
  CHECK(found == expected);
  for (const char* node : {"in", "tiles", "some", "near", "moving", "a", "d"})
    CHECK(many.summary(node)["items"] == one.summary(node)["items"]);
}

TEST_CASE_METHOD(Ranks, "team: learners use each item once, through any stops") {
  const size_t ranks = GENERATE(2, 4);
  const Output whole = run_on(ranks, kLearning);
  CHECK(whole.json("subspaces/model.json")["samples_seen"] == kTiles + 101);
  CHECK(whole.json("stepped/model.json")["samples_seen"] == 20);
  CHECK(whole.json("codebook/model.json")["samples_seen"] == 101 + 33);
  CHECK(whole.summary("tiles")["items"] == kTiles);
  CHECK(whole.saved("features").shape(0) == 3);
  const auto lines = [](const Output& out) {
    std::multiset<std::string> all;
    std::istringstream text(read_file(out.folder / "during/index.csv"));
    for (std::string line; std::getline(text, line);) all.insert(line);
    return all;
  };
  CHECK(lines(whole) == lines(run(kLearning)));

  RunOptions options{.out = *this / "pieces", .resume = true, .max_seconds = 0};
  size_t stops = 0;
  for (; !fs::exists(options.out / kSummaryFile); ++stops) {
    REQUIRE(stops < 2000);
    options.threads = 1 + stops % 3;
    run_on(ranks, kLearning, {}, options);
  }
  CHECK(stops > 10);
  CHECK(Output{options.out}.results() == whole.results());
}

TEST_CASE_METHOD(Ranks, "team: the ranks' sums teach what one large batch does") {
  // With turns of 128 and no lag, a round of two ranks is one process's batch of 256.
  const size_t dimension = GENERATE(6, 300);
  put("x.npy", random_matrix(1024, dimension, 3));
  put("start.npy", random_matrix(dimension + 4, dimension, 4));
  const std::string nodes = R"("x": {"type": "load_vectors", "path": "x.npy"},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model", "lag": 0, "lambda": 2.5, "tolerance": 1e-5},
      "model": {"type": "subspace_update", "input": "codes", "init": "start.npy"},
      "local": {"type": "llc_infer", "input": "x", "dictionary": "words", "lag": 0},
      "words": {"type": "llc_update", "input": "local", "init": "start.npy", "init_samples": 256, "replay": 0})";
  const Output one = run(nodes);
  const Output two = run_on(2, nodes, {"codes.batch=128", "local.batch=128"});
  CHECK(two.summary("model")["rounds"] == 4);
  CHECK(two.summary("model")["summed_rounds"] == 4);
  for (const char* name : {"model", "words"})
    CHECK(largest_difference(two.dictionary(name), one.dictionary(name)) < 1e-3);
  CHECK(largest_difference(one.dictionary("words"), read_matrix(*this / "start.npy")) > 0.1);
}

TEST_CASE_METHOD(Ranks,
                 "team: what cannot be divided is refused, and an error ends a pausing run") {
  const auto refusal = [&](const std::string& more) {
    return message_of<ConfigError>([&] { run_on(2, kLearning + more); });
  };
  check_mentions(refusal(R"(, "big": {"type": "group_amplitudes", "input": "codes"},
      "again": {"type": "whiten_pca", "input": "big"})"),
                 {"\"again\"", "below the learning loop of \"codes\""});
  check_mentions(refusal(R"(, "live": {"type": "load_frames", "path": "-"})"),
                 {"standard input cannot be divided"});
  CHECK(!fs::exists(*this / "team1"));
  put("in/3.npy", Matrix{{1, 2, NAN}, {1, 2, 3}, {1, 2, 3}});
  check_mentions(
      message_of<DataError>([&] {
        run_on(2, kLearning,
               {"checkpoint_seconds=1e-6", "in.order=sequential", "in.repeat=9", "axes.fit=20"});
      }),
      {"3.npy", "NaN"});
}

TEST_CASE_METHOD(Ranks, "team: ranks draw apart, and their mixed vectors alternate") {
  // Two frames whose pixels count from 0 and from 1000.
  Matrix frames = zeros(2, 400);
  for (size_t i = 0; i < frames.size(); ++i) frames.data()[i] = i % 400 + (i < 400 ? 0 : 1000);
  put("movie.npy", frames, {2, 20, 20});
  const Output out = run_on(2, R"("in": {"type": "load_frames", "path": "movie.npy"},
      "x": {"type": "tile_patches", "input": "in", "size": 1},
      "some": {"type": "subsample", "input": "x", "fraction": 0.05}, "a": {"type": "save", "input": "some"},
      "drawn": {"type": "reservoir", "input": "x", "count": 40}, "b": {"type": "save", "input": "drawn"},
      "mixed": {"type": "shuffle", "input": "x"}, "c": {"type": "save", "input": "mixed"})");
  for (const std::string name : {"a", "b", "c"}) {
    const Matrix values = out.saved(name);
    const size_t count = std::min<size_t>(values.size(), 60);
    std::set<int> places;
    for (size_t i = 0; i < count; ++i) {
      places.insert(static_cast<int>(values(i, 0)) % 1000);
      if (name != "a") CHECK((values(i, 0) >= 1000) == (i % 2 == 1));
    }
    CHECK(places.size() > count * 3 / 4);
  }
}

TEST_CASE("team: the ranks' shares of a count are those of its turns") {
  Table table;
  table.offered.resize(3);
  for (size_t rank = 0; rank < 3; ++rank) {
    ThreadNetwork network(table, rank);
    size_t own = 0;
    for (size_t count = 0; count < 50; own += count++ / 4 % 3 == rank ? 1 : 0)
      CHECK(Team(network).share_of(count, 4) == own);
  }
}

}  // namespace
}  // namespace sparseflow::test
