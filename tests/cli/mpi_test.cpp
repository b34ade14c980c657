// The program under mpirun. tests/pipeline/team_test.cpp has the engine's side.

#include <csignal>

#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

TEST_CASE_METHOD(Shell, "mpi: ranks that cannot reach each other do not run apart") {
  CHECK(call("check '" SPARSEFLOW_SOURCE_DIR "/configs/classify.json' --ranks 2") == 2);
  check_mentions(err, {R"(node "classifier": svm cannot be divided)"});
  fs::copy(SPARSEFLOW_PROGRAM, *this / "bare");
  put("bare.sh", std::string(R"(shift; OMPI_COMM_WORLD_SIZE=2 ./bare "$@")"));
  CHECK(call("run " + kSmallMovie, "sh bare.sh") == 2);
  check_mentions(err, {"one of 2 ranks", "--alone"});
  CHECK(call("run " + kSmallMovie + " --set movie.repeat=1 --alone", "sh bare.sh") == 0);
}

#ifdef SPARSEFLOW_MPIRUN

/// MPI keeps memory to the end, which LeakSanitizer would report.
std::string mpirun(int ranks) {
  return fmt::format(
      "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 "
      "OMPI_MCA_rmaps_base_oversubscribe=1 "
      "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_pml=ob1 "
      "OMPI_MCA_btl=self,vader "
      "ASAN_OPTIONS=detect_leaks=0 timeout 900 '" SPARSEFLOW_MPIRUN "' --bind-to none -n {}",
      ranks);
}

const std::string kBoth = R"({"nodes": {
    "photos": {"type": "load_frames", "path": ")" SPARSEFLOW_SOURCE_DIR
                          R"(/examples/data/photos", "order": "random", "repeat": 8},
    "small": {"type": "resize", "input": "photos", "max_side": 200},
    "white": {"type": "whiten", "input": "small"},
    "patches": {"type": "sample_patches", "input": "white", "size": 6, "per_frame": 1024},
    "mixed": {"type": "shuffle", "input": "patches"},
    "x": {"type": "normalize", "input": "mixed"},
    "others": {"type": "sample_patches", "input": "white", "size": 6, "per_frame": 350},
    "unseen": {"type": "normalize", "input": "others"},
    "codes": {"type": "subspace_infer", "input": "x", "dictionary": "subspaces", "validate": "unseen"},
    "subspaces": {"type": "subspace_update", "input": "codes", "atoms": 72, "replay": 10000},
    // Unshuffled, so that k-means starts alike: from other samples it ends up to 1% apart.
    "in_order": {"type": "normalize", "input": "patches"},
    "local": {"type": "llc_infer", "input": "in_order", "dictionary": "codebook", "validate": "unseen"},
    "codebook": {"type": "llc_update", "input": "local", "atoms": 128, "init_samples": 16384, "replay": 0},
    "final": {"type": "subspace_infer", "input": "unseen", "dictionary": "subspaces"},
    "kept": {"type": "save", "input": "final", "index": true}}})";

TEST_CASE_METHOD(Shell, "mpi: ranks learn what one process does, and the same again") {
  put("c.json", kBoth);
  const int ranks = GENERATE(2, 4);
  REQUIRE(call("run c.json --out one") == 0);
  const std::string command =
      fmt::format("run c.json --set codes.batch={0} --set local.batch={0} --out ", 256 / ranks);
  REQUIRE(call(command + "many", mpirun(ranks)) == 0);
  CHECK(out.find("many/report.html") == out.rfind("many/report.html"));
  const Output one{*this / "one"};
  const Output many{*this / "many"};
  for (const char* node : {"x", "subspaces", "codebook", "kept"})
    CHECK(many.summary(node)["items"] == one.summary(node)["items"]);
  CHECK(many.summary("codes")["held_out_energy"] ==
        Approx(one.summary("codes")["held_out_energy"].get<double>()).epsilon(0.005));
  CHECK(many.summary("local")["held_out_error"] ==
        Approx(one.summary("local")["held_out_error"].get<double>()).epsilon(0.005));
  CHECK(read_file(many.folder / "kept/index.csv") == read_file(one.folder / "kept/index.csv"));
  REQUIRE(call(command + "again --threads 2", mpirun(ranks)) == 0);
  CHECK(Output{*this / "again"}.results() == many.results());
}

TEST_CASE_METHOD(Shell, "mpi: after a rank is killed, the run resumes to the same bytes") {
  put("c.json", kBoth);
  const std::string command = "run c.json --set checkpoint_seconds=0.05 --resume --out ";
  REQUIRE(call(command + "whole", mpirun(2)) == 0);
  // The second rank is killed once the file that is named first exists.
  put("kill.sh", std::string(R"(file=$1; shift
      [ "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" = 0 ] ||
        (until [ -e $file ] || [ -e run/summary.json ]; do sleep 0.01; done; kill -KILL $$) &
      exec "$@")"));
  for (const std::string file : {"codes.jsonl.partial", "local.jsonl.partial"})
    CHECK(call(command + "run", mpirun(2) + " sh kill.sh run/checkpoint/" + file) == 128 + SIGKILL);
  CHECK(call(command + "run") == 2);
  check_mentions(err, {"has 2 rank(s), but now there are 1"});
  CHECK(call(command + "run --max-time 0", mpirun(2)) == 124);
  REQUIRE(call(command + "run", mpirun(2)) == 0);
  CHECK(Output{*this / "run"}.results() == Output{*this / "whole"}.results());
}

TEST_CASE_METHOD(Shell, "mpi: an error on one rank ends all with its message") {
  // The survey, which every rank runs, passes over that vector.
  Matrix x = random_matrix(40000, 8, 1);
  x(920, 2) = NAN;
  put("x.npy", x);
  put("c.json", std::string(R"({"nodes": {"x": {"type": "load_vectors", "path": "x.npy"},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model"},
      "model": {"type": "subspace_update", "input": "codes", "atoms": 8}}})"));
  CHECK(call("run c.json --out failed", mpirun(4)) == 1);
  check_mentions(err, {R"(rank 3: node "x")", "vector 920", "NaN"});
  check_mentions(read_file(*this / "failed/report.html"), {"Failed after", "4 ranks", "NaN"});
  CHECK(call("run c.json --set codes.lamda=1", mpirun(2)) == 2);
  check_mentions(err, {"rank 0: ", "lamda"});
}

#endif

}  // namespace
}  // namespace sparseflow::test
