#include <csignal>

#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

const std::string kMovie = "'" SPARSEFLOW_SOURCE_DIR "/configs/movie.json'";
const std::string kSmallMovie = kMovie + " --set patches.size=6 --set patches.per_frame=10" +
                                " --set subspaces.atoms=32 --set codebook.atoms=16";

TEST_CASE_METHOD(Shell, "cli: the movie config learns both dictionaries into a new folder") {
  REQUIRE(call("run " + kSmallMovie + " --set movie.repeat=1") == 0);
  const Output run{*fs::directory_iterator(*this / "runs")};
  CHECK(run.dictionary("subspaces").shape() == Matrix::shape_type{32, 36});
  CHECK(run.dictionary("codebook").shape() == Matrix::shape_type{16, 36});
  CHECK(run.json("codebook/model.json")["patch_shape"] == Json{6, 6, 1});
  CHECK(std::ranges::count(read_file(run.folder / "metrics.jsonl"), '\n') == 4 * 4);
  check_mentions(out, {"subspaces/dictionary.png", "codebook/dictionary.npy"});
  CHECK(err.find('\033') == std::string::npos);
}

TEST_CASE_METHOD(Shell, "cli: the manual's config runs") {
  const std::string page = read_file(SPARSEFLOW_SOURCE_DIR "/docs/pipelines.md");
  const size_t begin = page.find('{');
  put("manual.json", page.substr(begin, page.find("```", begin) - begin));
  fs::create_directory_symlink(SPARSEFLOW_SOURCE_DIR "/examples/data/photos", *this / "photos");
  REQUIRE(call("run manual.json --out run --set photos.repeat=2") == 0);
  CHECK(Output{*this / "run"}.saved("result").shape() == Matrix::shape_type{2 * 6 * 256, 128});
}

TEST_CASE_METHOD(Shell, "cli: check and nodes describe, and write nothing") {
  CHECK(call("check " + kMovie) == 0);
  check_mentions(out, {"is valid", "320 x 240", "512 atoms of 256 values, in groups of 2"});
  CHECK(!fs::exists(*this / "runs"));
  CHECK(call("nodes") == 0);
  check_mentions(out, names_of(registry.types()));
  CHECK(call("nodes subspace_infer") == 0);
  check_mentions(out, {"tolerance", "default 0.001", "worst_gap"});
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
    expect(movie + "patches.input=mixed", 2, "cycle");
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

TEST_CASE_METHOD(Shell, "cli: a run that is stopped or killed resumes to the same bytes") {
  const std::string command = "run " + kSmallMovie + " --set checkpoint_seconds=0.05 --out ";
  REQUIRE(call(command + "whole") == 0);
  CHECK(call(command + "pieces --max-time 0") == 124);
  CHECK(call(command + "pieces") == 2);
  call(command + "pieces --resume --threads 1", "timeout -s KILL 0.7");
  CHECK(call(command + "pieces --resume --threads 3") == 0);
  CHECK(Output{*this / "pieces"}.results() == Output{*this / "whole"}.results());

  // The signal goes out once a checkpoint shows that the run is under way.
  put("stop.sh",
      std::string(
          R"("$@" & until [ -e long/checkpoint/state ]; do sleep 0.05; done; kill $! $!; wait $!)"));
  CHECK(call(command + "long --set movie.repeat=1000000", "timeout 60 sh stop.sh") ==
        128 + SIGTERM);
  check_mentions(err, {"--out long --resume"});
}

}  // namespace
}  // namespace sparseflow::test
