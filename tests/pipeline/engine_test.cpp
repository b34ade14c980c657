// The engine, tested with small nodes of its own whose right outputs are plain to see.

#include <thread>

#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

/// Counts the chunks that exist.
struct Census {
  std::atomic<int> alive = 0;
  std::atomic<int> peak = 0;

  VectorsPtr number(float value) {
    auto* vectors = new Vectors(1, 1);
    vectors->values(0, 0) = value;
    const int now = ++alive;
    for (int seen = peak; seen < now && !peak.compare_exchange_weak(seen, now);) {
    }
    return {vectors, [this](const Vectors* done) {
              --alive;
              delete done;
            }};
  }
} census;

float value_of(const Chunk& chunk) { return std::get<VectorsPtr>(chunk)->values(0, 0); }

/// 0, 1, 2, ... in chunks of one.
class Numbers final : public Stateful {
 public:
  explicit Numbers(Setup& setup) : count_(setup.params().integer("n")) {
    setup.output.dimension = 1;
  }
  std::optional<Chunk> pull() override {
    if (next_ == count_) return std::nullopt;
    return census.number(static_cast<float>(next_++));
  }
  void persist(Archive& archive) override { archive("next", next_); }

 private:
  size_t count_;
  size_t next_ = 0;
};

/// Turns v into n v, n v + 1, ... n v + n - 1, taking uneven times.
class Expand final : public Transform {
 public:
  explicit Expand(Setup& setup) : parts_(setup.params().integer("n")) {}
  size_t parts(const Chunk& /*input*/) const override { return parts_; }
  Chunk apply(const Chunk& input, Position at) const override {
    std::this_thread::sleep_for(std::chrono::microseconds(Random(at.item + at.part).below(100)));
    return census.number(value_of(input) * static_cast<float>(parts_) +
                         static_cast<float>(at.part));
  }

 private:
  size_t parts_;
};

class FailAt final : public Transform {
 public:
  explicit FailAt(Setup& setup) : item_(setup.params().integer("n")) {}
  Chunk apply(const Chunk& input, Position at) const override {
    if (at.item >= item_) throw std::runtime_error(fmt::format("item {} is bad", at.item));
    return input;
  }

 private:
  size_t item_;
};

/// The same among the nodes with state. It also fails at its end, if the stream was too short.
class FailInTurn final : public Stateful {
 public:
  explicit FailInTurn(Setup& setup) : left_(setup.params().integer("n")) {}
  void push(const Chunk& input) override {
    if (left_-- == 0) throw std::runtime_error("its turn is bad");
    ready_ = input;
  }
  void finish() override {
    if (left_ == 0) throw std::runtime_error("its end is bad");
  }
  std::optional<Chunk> pull() override { return std::exchange(ready_, std::nullopt); }
  void persist(Archive& archive) override { archive("left", left_); }

 private:
  size_t left_;
  std::optional<Chunk> ready_;
};

/// Each code is the number of batches that the dictionary has learned from.
class Witness final : public Coder {
 public:
  explicit Witness(Setup& setup) : bad_(setup.params().integer_or("bad", SIZE_MAX)) {
    setup.waits = setup.params().integer("lag") % 2 == 1;
  }
  Encode bind(const DictionaryPtr& dictionary) const override {
    return [this, dictionary](const Vectors& batch) {
      if (dictionary->atoms(0, 0) == static_cast<float>(bad_))
        throw std::runtime_error("its dictionary is bad");
      Result result{.codes = {}, .figures = {batch.values(0, 0)}};
      for (size_t i = 0; i < batch.size(); ++i) {
        result.codes.coefficients.add(0, dictionary->atoms(0, 0));
        result.codes.coefficients.end_row();
        result.codes.errors.push_back(0);
      }
      return result;
    };
  }

 private:
  size_t bad_;
};

class Tally final : public Learner {
 public:
  explicit Tally(Setup& setup)
      : wanted_(setup.params().integer("n")), bad_(setup.params().integer_or("bad", SIZE_MAX)) {
    setup.output.atoms = 1;
    setup.waits = wanted_ % 2 == 1;
  }
  size_t start_samples() const override { return wanted_; }
  void start(const Vectors& samples) override { started_from_ = samples.size(); }
  Figures learn(const Codes& /*batch*/) override {
    if (batches_++ == static_cast<float>(bad_)) throw std::runtime_error("its batch is bad");
    return {};
  }
  DictionaryPtr dictionary() const override {
    return share(Dictionary{.atoms = Matrix{{batches_}}});
  }
  void write(const fs::path& folder) const override {
    write_file(folder / "start", std::to_string(started_from_));
  }
  void persist(Archive& archive) override {
    archive("batches", batches_);
    archive("started_from", started_from_);
  }

 private:
  size_t wanted_;
  size_t bad_;
  size_t started_from_ = 0;
  float batches_ = 0;
};

struct Engine : Workspace {
  Engine() {
    const auto add = [&](const char* name, const std::vector<Kind>& inputs, auto create) {
      return NodeType{.name = name,
                      .help = "",
                      .inputs = inputs,
                      .output = Kind::vectors,
                      .params = {Param::integer("n", 0, Param::kUnbounded, "").with_default(1)},
                      .create = create};
    };
    registry.add(add("numbers", {}, construct<Numbers>));
    registry.add(add("expand", {Kind::vectors}, construct<Expand>));
    registry.add(add("fail_at", {Kind::vectors}, construct<FailAt>));
    registry.add(add("fail_in_turn", {Kind::vectors}, construct<FailInTurn>));
    const Param bad = Param::integer("bad", 0, 100, "").optional();
    NodeType witness = add("witness", {Kind::vectors}, construct<Witness>);
    witness.output = Kind::codes;
    witness.needs_dictionary = true;
    witness.params = {batch_param(), lag_param(), bad};
    witness.figures = {{"first", Figure::Total::max, ""}};
    registry.add(witness);
    NodeType tally = add("tally", {Kind::codes}, construct<Tally>);
    tally.output = Kind::dictionary;
    tally.learns_from = "witness";
    tally.params.push_back(bad);
    registry.add(tally);
    census.peak = 0;
  }
};

Matrix column(size_t count, const std::function<size_t(size_t)>& value) {
  Matrix matrix = uninitialized(count, 1);
  for (size_t i = 0; i < count; ++i) matrix(i, 0) = static_cast<float>(value(i));
  return matrix;
}

RunOptions some_schedule() {
  return {.out = {}, .threads = GENERATE(size_t{1}, 2, 8), .window = GENERATE(size_t{1}, 5)};
}

const std::string kExpanding = R"(
    "source": {"type": "numbers", "n": 40},
    "wide": {"type": "expand", "input": "source", "n": 7},
    "a": {"type": "save", "input": "wide"},
    "b": {"type": "save", "input": "source"})";

const std::string kLoop = R"(
    "source": {"type": "numbers", "n": 47},
    "codes": {"type": "witness", "input": "source", "dictionary": "model", "batch": 5},
    "model": {"type": "tally", "input": "codes", "n": 12},
    "during": {"type": "save", "input": "codes"},
    "final": {"type": "witness", "input": "source", "dictionary": "model", "batch": 4},
    "after": {"type": "save", "input": "final"})";

TEST_CASE_METHOD(Engine, "engine: parallel work comes out in order on every branch") {
  const Output out = run(kExpanding, {}, some_schedule());
  CHECK(same(out.saved("a"), column(280, std::identity())));
  CHECK(same(out.saved("b"), column(40, std::identity())));
  CHECK(out.summary("wide")["items"] == 280);
}

TEST_CASE_METHOD(Engine, "engine: a slow branch and a wide expansion keep few chunks alive") {
  run(kExpanding, {"source.n=300", "wide.n=1"}, {.out = {}, .threads = 4, .window = 3});
  run(kExpanding, {"source.n=2", "wide.n=300"}, {.out = {}, .threads = 4, .window = 3});
  CHECK(census.peak >= 3);
  CHECK(census.peak <= 16);
  CHECK(census.alive == 0);
}

TEST_CASE_METHOD(Engine, "engine: batch t sees the dictionary of batch t - lag") {
  const size_t lag = GENERATE(0, 1, 3);
  const Output out = run(kLoop, {fmt::format("codes.lag={}", lag)}, some_schedule());
  CHECK(
      same(out.saved("during"), column(47, [&](size_t i) { return std::max(i / 5, lag) - lag; })));
  CHECK(same(out.saved("after"), column(47, [](size_t) { return 10; })));
  CHECK(read_file(out.folder / "model/start") == "12");
  CHECK(out.summary("source")["items"] == 47);
  CHECK(out.summary("codes")["first"] == 45);
}

TEST_CASE_METHOD(Engine,
                 "engine: a stream shorter than the batch and the start buffer is learned from") {
  const Output out = run(kLoop, {"source.n=3"});
  CHECK(read_file(out.folder / "model/start") == "3");
  CHECK(same(out.saved("after"), column(3, [](size_t) { return 1; })));
  check_mentions(failure<DataError>(kLoop, {"source.n=0"}),
                 {"\"model\"", "without a single vector"});
}

TEST_CASE_METHOD(Engine, "engine: limits end an endless source, and hide what lies past them") {
  const Output out = run(R"(
      "source": {"type": "numbers", "n": 1e15},
      "risky": {"type": "fail_at", "input": "source", "n": 30},
      "short": {"type": "limit", "input": "risky", "count": 4},
      "long": {"type": "limit", "input": "risky", "count": 30},
      "none": {"type": "limit", "input": "risky", "count": 0},
      "a": {"type": "save", "input": "short"},
      "b": {"type": "save", "input": "long"},
      "c": {"type": "save", "input": "none"})",
                         {}, some_schedule());
  CHECK(same(out.saved("a"), column(4, std::identity())));
  CHECK(same(out.saved("b"), column(30, std::identity())));
  CHECK(out.saved("c").size() == 0);
  CHECK(out.summary("source")["items"] == 30);
}

TEST_CASE_METHOD(Engine, "engine: the first error in the stream stops the run and names its node") {
  const size_t item = GENERATE(0, 7, 46);
  const RunOptions options = some_schedule();
  const std::string nodes = kLoop + R"(, "risky": {"type": "fail_at", "input": "source"},
      "endless": {"type": "expand", "input": "source"})";
  RunOptions placed = options;
  placed.out = *this / "failed";
  CHECK(
      message_of<DataError>([&] {
        run(nodes, {"source.n=1e15", "codes.input=risky", fmt::format("risky.n={}", item)}, placed);
      }) == fmt::format("node \"risky\": item {} is bad", item));
  CHECK(!fs::exists(placed.out / "during/data.npy"));
  CHECK(!fs::exists(placed.out / kSummaryFile));
}

TEST_CASE_METHOD(Engine, "engine: an endless branch does not keep another from its turn") {
  const std::string busy = R"("busy": {"type": "numbers", "n": 1e15})";
  const std::string failing =
      R"("other": {"type": "numbers", "n": 50}, "risky": {"type": "fail_at", "input": "other", "n": 40})";
  for (const std::string& nodes :
       {fmt::format("{}, {}", busy, failing), fmt::format("{}, {}", failing, busy)}) {
    const RunOptions options{.out = {}, .threads = 1, .max_seconds = 30};
    check_mentions(message_of<DataError>([&] { run(nodes, {}, options); }), {"item 40 is bad"});
  }
}

/// Sources, expansions, limits, shuffles, loops and later stages, wired at random. A `risky` one
/// also has empty sources, and nodes of every kind that fail.
std::string random_graph(Random random, bool risky = false) {
  std::string nodes;
  std::vector<std::string> streams;
  std::vector<std::string> learners;
  int count = 0;
  const auto add = [&](const std::string& fields) {
    nodes += fmt::format(R"({}"n{}": {{{}}})", count > 0 ? "," : "", count, fields);
    return fmt::format("n{}", count++);
  };
  const auto below = [&](const std::string& input, const std::string& type,
                         const std::string& more) {
    return add(fmt::format(R"("type": "{}", "input": "{}"{})", type, input, more));
  };
  const auto number = [&](const char* name, size_t most) {
    return fmt::format(R"(, "{}": {})", name, 1 + random.below(most));
  };
  const auto perhaps_bad = [&] {
    return risky && random.below(8) == 0 ? fmt::format(R"(, "bad": {})", random.below(6)) : "";
  };
  for (size_t sources = 1 + random.below(2); sources > 0; --sources) {
    const size_t size = random.below(3) == 0 ? (risky ? random.below(2) : 1) : 1 + random.below(20);
    streams.push_back(add(fmt::format(R"("type": "numbers", "n": {})", size)));
  }
  for (int step = 0; step < 9; ++step) {
    const std::string input = streams[random.below(streams.size())];
    const size_t kind = random.below(5);
    if (kind == 0) streams.push_back(below(input, "expand", number("n", 2)));
    if (kind == 1) streams.push_back(below(input, "limit", number("count", 25)));
    if (kind == 2) streams.push_back(below(input, "shuffle", number("buffer", 25)));
    if (kind < 3 && risky && random.below(4) == 0)
      streams.push_back(below(input, kind == 0 ? "fail_at" : "fail_in_turn", number("n", 20)));
    if (kind < 3) continue;
    const bool learns = kind == 3 || learners.empty();
    const std::string model =
        learns ? fmt::format("n{}", count + 1) : learners[random.below(learners.size())];
    const std::string coder = below(input, "witness",
                                    fmt::format(R"(, "dictionary": "{}", "lag": {}{})", model,
                                                random.below(4), number("batch", 6)) +
                                        perhaps_bad());
    if (learns) learners.push_back(below(coder, "tally", number("n", 25) + perhaps_bad()));
    below(below(coder, "limit", number("count", 12)), "save", "");
  }
  below(streams.back(), "save", "");
  return nodes;
}

TEST_CASE_METHOD(Engine,
                 "engine: random graphs give the same bytes for any schedule and any stops") {
  const std::string nodes = random_graph(Random(GENERATE(range(0, 20))));
  INFO(nodes);
  const auto expected = run(nodes, {}, {.out = {}, .threads = 1, .window = 1}).results();
  CHECK(run(nodes, {}, {.out = {}, .threads = 2}).results() == expected);
  CHECK(run(nodes, {}, {.out = {}, .threads = 8}).results() == expected);
  int stops = 0;
  CHECK(run_in_pieces(nodes, {}, stops).results() == expected);
  CHECK(stops > 2);
}

TEST_CASE_METHOD(Engine,
                 "engine: random graphs with faults fail or finish alike for any schedule") {
  int failed = 0;
  for (int seed = 0; seed < 60; ++seed) {
    const std::string nodes = random_graph(Random(seed), true);
    INFO(nodes);
    const auto outcome = [&](size_t threads, size_t window) -> std::map<std::string, std::string> {
      try {
        return run(nodes, {}, {.out = {}, .threads = threads, .window = window}).results();
      } catch (const DataError& error) {
        const std::string message = error.what();
        CHECK(message.starts_with("node \"n"));
        CHECK((message.ends_with(" is bad") || message.ends_with("to learn from")));
        return {};
      }
    };
    const auto expected = outcome(1, 1);
    CHECK(outcome(2, 0) == expected);
    CHECK(outcome(8, 0) == expected);
    failed += expected.empty() ? 1 : 0;
  }
  CHECK(failed >= 10);
  CHECK(failed <= 50);
}

}  // namespace
}  // namespace sparseflow::test
