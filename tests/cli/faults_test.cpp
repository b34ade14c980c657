// Runs that are killed, signalled, starved of disk or fed a bad file, and then resumed.

#include <chrono>
#include <csignal>

#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

const std::string kTwoStages = R"({"nodes": {
    "photos": {"type": "load_frames", "path": ")" SPARSEFLOW_SOURCE_DIR R"(/examples/data/photos",
               "repeat": 12, "order": "random"},
    "patches": {"type": "sample_patches", "input": "photos", "size": 8},
    "mixed": {"type": "shuffle", "input": "patches", "buffer": 1000},
    "white": {"type": "whiten_pca", "input": "mixed", "fit": 3000},
    "codes": {"type": "subspace_infer", "input": "white", "dictionary": "model"},
    "model": {"type": "subspace_update", "input": "codes", "atoms": 128, "replay": 0},
    "final": {"type": "subspace_infer", "input": "white", "dictionary": "model"},
    "dense": {"type": "save", "input": "final", "index": true},
    "sparse": {"type": "save", "input": "final", "format": "npz"}}})";

TEST_CASE_METHOD(Shell, "faults: runs that are killed at random moments end with the same bytes") {
  put("stages.json", kTwoStages);
  const std::string config =
      GENERATE(as<std::string>(), kSmallMovie + " --set movie.repeat=4", "stages.json",
               "'" SPARSEFLOW_SOURCE_DIR
               "/configs/classify.json' --set codebook.atoms=64 --set sift.stride=4");
  const std::string command = "run " + config + " --set checkpoint_seconds=0.03 --resume --out ";
  const auto seconds_of = [&](const std::string& arguments) {
    const auto begin = std::chrono::steady_clock::now();
    REQUIRE(call(arguments) == 0);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count();
  };
  const double whole = seconds_of(command + "whole");
  const double start = seconds_of("--version");
  const auto expected = Output{*this / "whole"}.results();

  const char* wanted = std::getenv("SPARSEFLOW_KILLS");
  int left = wanted != nullptr ? std::stoi(wanted) : 6;
  Random random(stable_hash(config.substr(config.size() - 10)));
  for (int round = 0; left > 0; ++round) {
    REQUIRE(round < 1000);
    const std::string folder = fmt::format("pieces{}", round);
    for (int status = -1; status != 0;) {
      const std::string killer = left > 0
                                     ? fmt::format("timeout -s KILL {:.3f}",
                                                   start + random.uniform() * (whole - start) / 2)
                                     : "";
      status = call(fmt::format("{}{} --threads {}", command, folder, 1 + random.below(4)), killer);
      INFO(err);
      REQUIRE((status == 0 || status == 128 + SIGKILL));
      left -= status == 0 ? 0 : 1;
    }
    CHECK(Output{*this / folder}.results() == expected);
  }
}

TEST_CASE_METHOD(Shell,
                 "faults: a signal leaves usable dictionaries, and a second ends it at once") {
  // Both signals go out once a checkpoint shows that learning is under way. They count as one.
  put("stop.sh",
      std::string(R"("$@" & until [ -s long/checkpoint/codebook.jsonl.partial ]; do sleep 0.05; done
      kill $! $!; wait $!)"));
  const std::string command = "run " + kEndlessMovie + " --set checkpoint_seconds=0.05";
  CHECK(call(command + " --out long", "timeout 60 sh stop.sh") == 128 + SIGTERM);
  check_mentions(err, {"--out long --resume"});
  check_mentions(read_file(*this / "long/report.html"), {"Stopped after"});
  CHECK(call("run long/codebook/encode.json --set movie.count=2") == 0);
  CHECK(call(command + " --out long") == 2);

  // This run waits for its input, so the first signal cannot end it.
  put("twice.sh",
      std::string(R"(mkfifo pipe; "$@" <>pipe & until [ -e idle/config.json ]; do sleep 0.05; done
      sleep 0.5; kill $!; sleep 0.5; kill -0 $! || exit 9; kill $!; wait $!)"));
  CHECK(call("run " + kMovie + " --set movie.path=- --set movie.repeat=1 --out idle",
             "timeout -s KILL 60 sh twice.sh") == 128 + SIGTERM);
}

TEST_CASE_METHOD(Shell, "faults: after a failed write the run resumes from its last checkpoint") {
  put("stages.json", kTwoStages);
  const std::string command =
      "run stages.json --threads 1 --set photos.repeat=20 --set checkpoint_seconds=0.03 --resume "
      "--out ";
  REQUIRE(call(command + "whole") == 0);
  // No file may pass this many blocks of 512 bytes: first the checkpoint fails, then the codes.
  CHECK(call(command + "full", "ulimit -f 200;") == 1);
  check_mentions(err, {"cannot write", "state.partial", "too large"});
  CHECK(call(command + "full", "ulimit -f 26000;") == 1);
  check_mentions(err, {"node \"", "cannot write", "too large"});
  check_mentions(read_file(*this / "full/report.html"), {"Failed after", "too large"});
  CHECK(fs::exists(*this / "full/checkpoint/state"));
  CHECK(!fs::exists(*this / "full/dense/data.npy"));
  CHECK(call(command + "full") == 0);
  CHECK(Output{*this / "full"}.results() == Output{*this / "whole"}.results());
}

TEST_CASE_METHOD(Shell, "faults: a bad file late in a run can be replaced, removed or skipped") {
  const std::string photo = read_file(SPARSEFLOW_SOURCE_DIR "/examples/data/labelled/grass/0.jpg");
  for (int i = 0; i < 40; ++i) put(fmt::format("in/{}.jpg", i), photo);
  put("in/30.jpg", photo.substr(0, photo.size() / 2));
  put("c.json", std::string(R"({"checkpoint_seconds": 1e-6, "nodes": {
      "in": {"type": "load_frames", "path": "in"},
      "x": {"type": "sample_patches", "input": "in", "size": 4, "per_frame": 3},
      "kept": {"type": "save", "input": "x"}}})"));
  CHECK(call("run c.json --out run") == 1);
  check_mentions(err, {"30.jpg", "cut short"});
  REQUIRE(fs::exists(*this / "run/checkpoint/state"));
  std::string mend;
  size_t frames = 39;
  SECTION("replaced") {
    put("in/30.jpg", photo);
    frames = 40;
  }
  SECTION("removed") { fs::remove(*this / "in/30.jpg"); }
  SECTION("skipped") { mend = " --set in.skip_bad=true"; }
  REQUIRE(call("run c.json --out run --resume" + mend) == 0);
  REQUIRE(call("run c.json --out whole" + mend) == 0);
  CHECK(Output{*this / "run"}.saved("kept").shape(0) == 3 * frames);
  CHECK(Output{*this / "run"}.results() == Output{*this / "whole"}.results());
}

TEST_CASE_METHOD(Shell, "faults: a folder that cannot be written is named") {
  put("file", std::string("mine"));
  put("runs", std::string("mine"));
  for (const std::string out : {"file/run", "/proc/sparseflow"}) {
    CHECK(call(fmt::format("run {} --out {}", kSmallMovie, out)) == 1);
    check_mentions(err, {"cannot create the folder " + out});
  }
  CHECK(call("run " + kSmallMovie) == 1);
  check_mentions(err, {"cannot create the folder runs/", "--out"});
}

}  // namespace
}  // namespace sparseflow::test
