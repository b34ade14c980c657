#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

TEST_CASE_METHOD(Shell, "cli: the movie config learns both dictionaries into a new folder") {
  REQUIRE(call("run " + kSmallMovie +
               " --set movie.repeat=1 --set subspaces.replay=512 --set codebook.replay=0") == 0);
  const Output run{*fs::directory_iterator(*this / "runs")};
  CHECK(run.dictionary("subspaces").shape() == Matrix::shape_type{32, 36});
  CHECK(run.dictionary("codebook").shape() == Matrix::shape_type{16, 36});
  CHECK(run.json("codebook/model.json")["patch_shape"] == Json{6, 6, 1});
  CHECK(std::ranges::count(read_file(run.folder / "metrics.jsonl"), '\n') == 4 * 4 + 2 * 2);
  check_mentions(out, {"subspaces/dictionary.png", "codebook/dictionary.npy"});
  CHECK(err.find('\033') == std::string::npos);
}

TEST_CASE_METHOD(Shell, "cli: check and nodes describe, and write nothing") {
  CHECK(call("check " + kMovie) == 0);
  check_mentions(
      out, {"is valid", "320 x 240", "192 atoms of 256 values, in groups of 2", "white -> patches",
            "vectors of 256 values (16 x 16 x 1); about 1M", "Peak memory: about"});
  CHECK(!fs::exists(*this / "runs"));
  CHECK(call("nodes") == 0);
  check_mentions(out, names_of(registry.types()));
  CHECK(call("nodes subspace_infer") == 0);
  check_mentions(out, {"tolerance", "else 0.001", "worst_gap"});
  CHECK(call("nodes --markdown") == 0);
  CHECK(out == read_file(SPARSEFLOW_SOURCE_DIR "/docs/nodes.md"));
}

TEST_CASE_METHOD(Shell, "cli: bad input gives one line and the right status") {
  put("narrow.npy", random_matrix(4, 3, 1));
  put("nan.npy", Matrix{{1, NAN}});
  put("nan.json", std::string(R"({"nodes": {"x": {"type": "load_vectors", "path": "nan.npy"}}})"));
  const auto expect = [&](const std::string& arguments, int status, const std::string& part) {
    CHECK(call(arguments) == status);
    check_mentions(err, {part});
    CHECK(std::ranges::count(err, '\n') == 1);
    CHECK(out.empty());
  };
  for (const std::string command : {"check ", "run "}) {
    const std::string movie = command + kMovie + " --set ";
    expect(movie + "codes.lamda=1", 2, R"(movie.json: node "codes": "lamda")");
    expect(movie + "mixed.input=standard", 2, "cycle");
    expect(movie + "standard.input=white", 2, "takes vectors");
    expect(movie + "movie.path=absent.mp4", 1, "absent.mp4");
    expect(movie + "patches.size=300", 1, "320 wide and 240 high");
    expect(movie + "subspaces.init=narrow.npy", 1, "atoms of 3");
    expect(command + "absent.json", 2, "absent.json");
  }
  CHECK(!fs::exists(*this / "runs"));
  expect("run nan.json", 1, "NaN");
  expect("nodes whitten", 2, "did you mean \"whiten\"");
  CHECK(call("run " + kMovie + " --threads 0") == 2);
  CHECK(call("") == 2);
}

TEST_CASE_METHOD(Shell, "cli: check reports every fault once, and none that follows from another") {
  put("x.npy", random_matrix(4, 3, 1));
  put("bad.json", std::string(R"({"sead": 1, "nodes": {
      "a": {"type": "load_frames", "pth": "x.png"},
      "b": {"type": "whitten", "input": "a"},
      "c": {"type": "sample_patches", "input": "b", "size": 0, "border": -1},
      "d": {"type": "load_vectors", "path": "absent.npy"},
      "e": {"type": "normalize", "input": "d"},
      "x": {"type": "load_vectors", "path": "x.npy"},
      "f": {"type": "whiten", "input": "x"},
      "g": {"type": "subsample", "input": "x", "fraction": 2},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model"},
      "model": {"type": "subspace_update", "input": "code"},
      "h": {"type": "shuffle", "input": "h"}}})"));
  CHECK(call("check bad.json --set y.size=1") == 2);
  const std::vector<std::string> faults{
      R"(did you mean "seed")", R"(did you mean "path")", R"(did you mean "whiten")",
      R"("size" is 0)",         R"("border" is -1)",      "absent.npy",
      "whiten takes frames",    R"("fraction" is 2)",     R"(did you mean "codes")",
      "cycle (h -> h)",         R"(--set names "y")"};
  check_mentions(err, faults);
  INFO(err);
  CHECK(std::ranges::count(err, '\n') == std::ssize(faults));
}

TEST_CASE_METHOD(Shell, "cli: init writes each shipped pipeline, and replaces nothing") {
  REQUIRE(call("init") == 0);
  const std::string listed = out;
  for (const fs::path& file : fs::directory_iterator(SPARSEFLOW_SOURCE_DIR "/configs")) {
    const std::string name = file.stem();
    check_mentions(listed, {name + " "});
    REQUIRE(call("init " + name) == 0);
    const bool needs_download = read_file(file).find("\"../data/") != std::string::npos;
    CHECK(call(fmt::format("check {}.json", name)) == (needs_download ? 1 : 0));
    if (needs_download) check_mentions(err, {*this / "data/", "published"});
  }
  put("movie.json", std::string("mine"));
  CHECK(call("init movie") == 2);
  CHECK(read_file(*this / "movie.json") == "mine");
  CHECK(call("init movy") == 2);
  check_mentions(err, {R"(did you mean "movie")"});
}

TEST_CASE_METHOD(Shell, "cli: graph gives DOT in which a file's name stays text") {
  REQUIRE(call("graph " + kMovie + R"( --set 'movie.path=a"]; \N &lt;.mp4')") == 0);
  check_mentions(out, {R"(load_frames\na\"]; \\N &amp;lt;.mp4"];)",
                       R"("white" -> "patches" [label=" frames"])",
                       R"("subspaces" -> "codes" [label=" dictionary", style=dashed)"});
}

TEST_CASE_METHOD(Shell, "cli: a terminal gets a bar, a log plain lines, and --quiet nothing") {
  const std::string endless = "run " + kEndlessMovie;
  put("terminal.sh",
      std::string(
          R"sh(SHELL=$BASH script -qec "stty cols 160; $(printf '%q ' "$@")" /dev/null)sh"));
  CHECK(call(endless + " --max-time 3", "bash terminal.sh") == 124);
  check_mentions(out, {"\r\033[K[", " left | ", "/s | subspaces energy "});
  CHECK(call(endless + " --max-time 6") == 124);
  check_mentions(err, {" s: 0%, ", " left | ", "codebook error"});
  CHECK(err.find_first_of("\r\033") == std::string::npos);
  CHECK(call("run " + kSmallMovie + " --set movie.repeat=1 --quiet") == 0);
  CHECK((out + err).empty());
}

}  // namespace
}  // namespace sparseflow::test
