// Inputs at the edges of what the arithmetic and the counters can hold.

#include "nodes/llc/local_coder.hpp"
#include "nodes/subspace/solver.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

const std::string kBothLearners = R"(
    "codes": {"type": "subspace_infer", "input": "x", "dictionary": "subspaces", "batch": 50},
    "subspaces": {"type": "subspace_update", "input": "codes", "atoms": 8},
    "local": {"type": "llc_infer", "input": "x", "dictionary": "codebook", "batch": 50},
    "codebook": {"type": "llc_update", "input": "local", "atoms": 8})";

const std::string kFromFrames = R"("in": {"type": "load_frames", "path": "in.npy"},
    "white": {"type": "whiten", "input": "in"},
    "patches": {"type": "sample_patches", "input": "white", "size": 4, "border": 0, "per_frame": 100},
    "x": {"type": "normalize", "input": "patches"}, "kept": {"type": "save", "input": "x"})";

TEST_CASE_METHOD(Workspace, "edges: constant frames give zeros, and nothing to learn") {
  put("in.npy", scaled(zeros(3, 17 * 19), 1, GENERATE(0.0F, 0.3F, 1e20F, 1e-20F)), {3, 17, 19});
  CHECK(same(run(kFromFrames).saved("kept"), zeros(300, 16)));
  check_mentions(failure<DataError>(kFromFrames + "," + kBothLearners), {"every vector is zero"});
}

TEST_CASE_METHOD(Workspace, "edges: frames near 1e-20 and 1e20 give the patches of ordinary ones") {
  const Matrix frames = random_matrix(3, 17 * 19, 1);
  const std::string nodes = kFromFrames + R"(, "even": {"type": "local_contrast", "input": "in"},
      "evened": {"type": "save", "input": "even"}, "sift": {"type": "dense_sift", "input": "in"},
      "described": {"type": "save", "input": "sift"}, "tiles": {"type": "tile_patches", "input": "in", "size": 2},
      "axes": {"type": "whiten_pca", "input": "tiles"}, "turned": {"type": "save", "input": "axes"},
      "unit": {"type": "normalize", "input": "tiles", "mode": "unit"}, "units": {"type": "save", "input": "unit"})";
  put("in.npy", frames, {3, 17, 19});
  const Output usual = run(nodes);
  put("in.npy", scaled(frames, GENERATE(1e-20F, 1e20F)), {3, 17, 19});
  const Output extreme = run(nodes);
  for (const char* name : {"kept", "evened", "described", "turned", "units"}) {
    INFO(name);
    CHECK(largest_difference(extreme.saved(name), usual.saved(name)) < 1e-4);
  }
}

TEST_CASE_METHOD(Workspace,
                 "edges: vectors near 1e-20 and 1e20 learn as ordinary ones, or say why not") {
  const std::string nodes = R"("x": {"type": "load_vectors", "path": "x.npy"},)" + kBothLearners;
  const Matrix vectors = random_matrix(200, 6, 1);
  put("x.npy", vectors);
  const Output usual = run(nodes, {"codes.lambda=1"});
  const float factor = GENERATE(0x1p-66F, 0x1p66F);
  put("x.npy", scaled(vectors, factor));
  const Output extreme = run(nodes, {fmt::format("codes.lambda={}", double{factor})});
  CHECK(largest_difference(extreme.dictionary("subspaces"), usual.dictionary("subspaces")) < 1e-2);
  CHECK(largest_difference(scaled(extreme.dictionary("codebook"), 1 / factor),
                           usual.dictionary("codebook")) < 1e-2);
  CHECK(extreme.summary("codes")["energy"].get<double>() / factor / factor ==
        Approx(usual.summary("codes")["energy"].get<double>()).epsilon(1e-3));
  check_mentions(failure<DataError>(nodes, {"codes.lambda=1"}), {"lambda 1", "too large"});
  check_mentions(failure<ConfigError>(nodes, {"codes.tolerance=1e-7"}),
                 {"1e-07", "float32 can certify"});
}

TEST_CASE_METHOD(Workspace, "edges: a patch may fill its frame, and tiles need not divide it") {
  const Matrix frame = random_matrix(1, 49, 1);
  put("in.npy", frame, {7, 7});
  const Output out = run(R"("in": {"type": "load_frames", "path": "in.npy"},
      "patch": {"type": "sample_patches", "input": "in", "size": 7, "border": 0, "per_frame": 1},
      "a": {"type": "save", "input": "patch"},
      "tile": {"type": "tile_patches", "input": "in", "size": 7}, "b": {"type": "save", "input": "tile"},
      "tiles": {"type": "tile_patches", "input": "in", "size": 3, "stride": 3},
      "joined": {"type": "assemble_patches", "input": "tiles"}, "c": {"type": "save", "input": "joined"})");
  for (const char* name : {"a", "b", "c"}) CHECK(largest_difference(out.saved(name), frame) < 1e-6);
  CHECK(out.summary("tiles")["items"] == 9);
}

/// Gives one chunk of a million vectors again and again.
class Flood final : public Stateful {
 public:
  explicit Flood(Setup& setup) { setup.output.dimension = 1; }
  std::optional<Chunk> pull() override { return chunk_; }
  void persist(Archive& /*archive*/) override {}

 private:
  VectorsPtr chunk_ = share(Vectors(1'000'000, 1));
};

TEST_CASE_METHOD(Workspace, "edges: counts go past 2 to the 32") {
  registry.add({.name = "flood", .help = "", .output = Kind::vectors, .create = construct<Flood>});
  const Output flood = run(
      R"("x": {"type": "flood"}, "most": {"type": "limit", "input": "x", "count": 5000000007})");
  CHECK(flood.summary("most")["items"] == 5'000'000'007);

  put("x.npy", random_matrix(200, 6, 1));
  const std::string nodes = R"("x": {"type": "load_vectors", "path": "x.npy"},)" + kBothLearners;
  const Output first = run(nodes);
  std::vector<std::string> inits{"codebook.replay=0"};
  for (const std::string learner : {"subspaces", "codebook"}) {
    Json model = first.json(learner + "/model.json");
    model["samples_seen"] = model["batches_seen"] = (std::int64_t{1} << 32) - 2;
    write_file(first.folder / learner / "model.json", json_text(model));
    inits.push_back(fmt::format("{}.init={}", learner, (first.folder / learner).string()));
  }
  int stops = 0;
  const Output second = run_in_pieces(nodes, inits, stops);
  for (const std::string learner : {"subspaces", "codebook"}) {
    CHECK(second.json(learner + "/model.json")["samples_seen"] == (std::int64_t{1} << 32) + 198);
    // After so many, a few more hardly move it.
    CHECK(largest_difference(second.dictionary(learner), first.dictionary(learner)) < 1e-2);
  }
}

TEST_CASE_METHOD(Workspace, "edges: a video that is cut in the middle is an error") {
  const std::string video = read_file(SPARSEFLOW_SOURCE_DIR "/examples/data/pan.mp4");
  put("cut.mp4", video.substr(0, video.size() / 2));
  check_mentions(failure<DataError>(R"("in": {"type": "load_frames", "path": "cut.mp4"})"),
                 {"cut.mp4", "cut short"});
}

TEST_CASE("edges: the coders refuse wrong sizes when called directly") {
  const Matrix atoms = random_matrix(6, 4, 1);
  const Matrix longer = random_matrix(1, 5, 2);
  CHECK_THROWS_AS(subspace::coordinate_solver({atoms, 4}, {}), ConfigError);
  CHECK_THROWS_AS(subspace::coordinate_solver({atoms, 2}, {.lambda = 0}), ConfigError);
  CHECK_THROWS_AS(subspace::coordinate_solver({atoms, 2}, {})->solve(longer), DataError);
  const llc::NeighborSearch search(atoms);
  CHECK_THROWS_AS(llc::neighbor_codes(atoms, search, longer, 2, 1e-4), DataError);
  CHECK_THROWS_AS(llc::neighbor_codes(atoms, search, atoms, 7, 1e-4), ConfigError);
}

}  // namespace
}  // namespace sparseflow::test
