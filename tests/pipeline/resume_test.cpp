#include "pipeline/run_folder.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

const std::string kEverything = R"(
    "movie": {"type": "load_frames", "path": ")" SPARSEFLOW_SOURCE_DIR R"(/examples/data/pan.mp4",
              "step": 2, "count": 3, "repeat": 2},
    "picture": {"type": "remove_bars", "input": "movie"},
    "small": {"type": "resize", "input": "picture", "max_side": 100},
    "white": {"type": "whiten", "input": "small"},
    "inner": {"type": "crop", "input": "small", "left": 88, "top": 65},
    "logs": {"type": "log", "input": "inner"},
    "noisy": {"type": "add_noise", "input": "logs"},
    "level": {"type": "estimate_noise", "input": "noisy"},
    "even": {"type": "local_contrast", "input": "level"},
    "pictures": {"type": "save", "input": "even", "format": "png"},
    "whole": {"type": "flatten", "input": "even"},
    "rows": {"type": "save", "input": "whole"},
    "moving": {"type": "sample_patches", "input": "even", "size": 2, "frames": 2, "per_frame": 5},
    "changes": {"type": "whiten_time", "input": "moving"},
    "clips": {"type": "save", "input": "changes"},
    "tiles": {"type": "tile_patches", "input": "even", "size": 4},
    "axes": {"type": "whiten_pca", "input": "tiles", "fit": 100},
    "tile_codes": {"type": "subspace_infer", "input": "axes", "dictionary": "subspaces", "batch": 40},
    "sparse": {"type": "save", "input": "tile_codes", "format": "npz"},
    "amplitudes": {"type": "group_amplitudes", "input": "tile_codes"},
    "responses": {"type": "subspace_infer", "input": "amplitudes", "dictionary": "upper", "lambda": 0.3, "batch": 50, "solver": "lbfgs"},
    "upper": {"type": "subspace_update", "input": "responses", "atoms": 4, "rule": "gradient"},
    "rebuilt": {"type": "reconstruct", "input": "tile_codes", "refit": true},
    "joined": {"type": "assemble_patches", "input": "rebuilt"},
    "frames": {"type": "save", "input": "joined"},
    "white_tiles": {"type": "save", "input": "axes"},
    "patches": {"type": "sample_patches", "input": "white", "size": 4, "per_frame": 800},
    "mixed": {"type": "shuffle", "input": "patches", "buffer": 100},
    "standard": {"type": "normalize", "input": "mixed"},
    "codes": {"type": "subspace_infer", "input": "standard", "dictionary": "subspaces", "batch": 300, "lag": 2},
    "subspaces": {"type": "subspace_update", "input": "codes", "atoms": 24, "replay": 1500},
    "kept": {"type": "save", "input": "codes", "index": true},
    "x": {"type": "load_vectors", "path": "x.npy", "repeat": 3},
    "few": {"type": "limit", "input": "most", "count": 250},
    "most": {"type": "subsample", "input": "x", "fraction": 0.9},
    "local": {"type": "llc_infer", "input": "few", "dictionary": "codebook", "batch": 32},
    "codebook": {"type": "llc_update", "input": "local", "atoms": 12, "init_samples": 150, "replay": 200},
    "classes": {"type": "load_frames", "path": ")" SPARSEFLOW_SOURCE_DIR
                                R"(/examples/data/labelled", "step": 7},
    "sift": {"type": "dense_sift", "input": "classes", "size": [16, 32], "stride": 16},
    "sample": {"type": "reservoir", "input": "sift", "count": 100},
    "sift_codes": {"type": "llc_infer", "input": "sample", "dictionary": "words", "batch": 32},
    "words": {"type": "llc_update", "input": "sift_codes", "atoms": 8, "samples": 40},
    "word_codes": {"type": "llc_encode", "input": "sift", "dictionary": "words", "batch": 60},
    "pooled": {"type": "pyramid_pool", "input": "word_codes"},
    "classifier": {"type": "svm", "input": "pooled", "splits": 3},
    "known": {"type": "load_dictionary", "path": "x.npy"},
    "near": {"type": "llc_encode", "input": "standard", "dictionary": "known"},
    "encoded": {"type": "llc_encode", "input": "mixed", "dictionary": "codebook"},
    "result": {"type": "save", "input": "encoded"})";

const std::string kCopy = R"("x": {"type": "load_vectors", "path": "x.npy", "repeat": 50},
                             "copy": {"type": "save", "input": "x"})";

struct Resumable : Workspace {
  Resumable() { put("x.npy", random_matrix(100, 16, 1)); }

  const RunOptions stop_early{.out = *this / "run", .max_seconds = 0};
  const RunOptions resume{.out = *this / "run", .resume = true};
};

TEST_CASE_METHOD(Resumable,
                 "resume: every node type gives the same bytes with any threads and stops") {
  const Config parsed = config(kEverything);
  for (const NodeType& type : registry.types()) {
    INFO(type.name << " must be part of this test");
    CHECK(std::ranges::count(parsed.nodes, &type, &NodeConfig::type) > 0);
  }
  const Output unbroken = run(kEverything, {}, {.out = {}, .threads = 1});
  CHECK(run(kEverything, {}, {.out = {}, .threads = 4}).results() == unbroken.results());
  int stops = 0;
  CHECK(run_in_pieces(kEverything, {}, stops).results() == unbroken.results());
  CHECK(stops > 10);

  Pipeline again(read_config(unbroken.folder / "config.json", registry));
  sparseflow::run(again, {.out = *this / "again"});
  CHECK(Output{*this / "again"}.results() == unbroken.results());
}

TEST_CASE_METHOD(Resumable, "resume: work done after the checkpoint is done again, once") {
  run(kCopy, {}, stop_early);
  fs::copy(*this / "run/checkpoint", *this / "old");
  const auto expected = run(kCopy, {}, resume).results();
  fs::remove(*this / "run" / kSummaryFile);
  fs::rename(*this / "old", *this / "run/checkpoint");
  CHECK(run(kCopy, {}, resume).results() == expected);
  CHECK(run(kCopy, {}, resume).saved("copy").shape(0) == 5000);
}

TEST_CASE_METHOD(Resumable, "resume: a changed config, input or checkpoint is refused") {
  run(kCopy, {}, stop_early);
  const auto refusal = [&](const std::vector<std::string>& overrides = {}) {
    return message_of<std::runtime_error>([&] { run(kCopy, overrides, resume); });
  };
  const std::string checkpoint = read_file(*this / "run/checkpoint/state");
  SECTION("config") {
    check_mentions(refusal({"x.repeat=2"}), {"x/repeat is 50", "now 2"});
    CHECK_NOTHROW(run(kCopy, {"checkpoint_seconds=5"}, resume));
  }
  SECTION("input") {
    put("x.npy", random_matrix(101, 16, 1));
    check_mentions(refusal(), {"x.npy has changed"});
  }
  SECTION("damage") {
    put("run/checkpoint/state", checkpoint.substr(0, checkpoint.size() - 1));
    check_mentions(refusal(), {"checksum"});
  }
  SECTION("newer format") {
    put("run/checkpoint/state", "sparseflow checkpoint 99 0\n");
    check_mentions(refusal(), {"format 99"});
  }
}

TEST_CASE_METHOD(Resumable, "resume: a long search for held-out vectors stops and goes on") {
  const std::string nodes = R"("x": {"type": "load_vectors", "path": "x.npy"},
      "others": {"type": "load_vectors", "path": "x.npy", "repeat": 20},
      "unseen": {"type": "reservoir", "input": "others", "count": 50},
      "codes": {"type": "llc_infer", "input": "x", "dictionary": "model", "validate": "unseen", "batch": 30},
      "model": {"type": "llc_update", "input": "codes", "atoms": 8})";
  int stops = 0;
  CHECK(run_in_pieces(nodes, {}, stops).results() == run(nodes).results());
  run(nodes, {"others.repeat=1e12"}, stop_early);
  CHECK(fs::exists(*this / "run/checkpoint/state"));
}

TEST_CASE_METHOD(Resumable, "resume: a changed dictionary is refused") {
  const std::string nodes = kCopy + R"(, "d": {"type": "load_dictionary", "path": "d.npy"},
      "codes": {"type": "llc_encode", "input": "x", "dictionary": "d"})";
  put("d.npy", random_matrix(8, 16, 2));
  run(nodes, {}, stop_early);
  put("d.npy", random_matrix(8, 16, 3));
  check_mentions(message_of<DataError>([&] { run(nodes, {}, resume); }),
                 {"\"d\"", "d.npy has changed"});
}

TEST_CASE_METHOD(Resumable, "replay: a later stage reads the files that the first one read") {
  const fs::path photo = SPARSEFLOW_SOURCE_DIR "/examples/data/photos/chelsea.jpg";
  fs::copy(photo, *this / "a.jpg");
  const std::string nodes = R"(
      "in": {"type": "load_frames", "path": "."},
      "x": {"type": "sample_patches", "input": "in", "size": 4},
      "codes": {"type": "llc_infer", "input": "x", "dictionary": "model"},
      "model": {"type": "llc_update", "input": "codes", "atoms": 8},
      "again": {"type": "llc_encode", "input": "x", "dictionary": "model"})";
  Pipeline pipeline(config(nodes));
  SECTION("not a new one, and never a mosaic") {
    fs::copy(photo, *this / "b.jpg");
    sparseflow::run(pipeline, resume);
    CHECK(Output{resume.out}.summary("again")["items"] == 256);
    CHECK(run(nodes).summary("in")["items"] == 2);
  }
  SECTION("and not a changed one") {
    put("a.jpg", read_file(photo) + " ");
    check_mentions(message_of<DataError>([&] { sparseflow::run(pipeline, resume); }),
                   {"a.jpg has changed"});
  }
}

TEST_CASE_METHOD(Resumable, "folder: one in use or with other files in it is left alone") {
  put("run/notes.txt", std::string("mine"));
  check_mentions(message_of<ConfigError>([&] { run(kCopy, {}, stop_early); }), {"not empty"});
  check_mentions(message_of<ConfigError>([&] { run(kCopy, {}, resume); }), {"not empty"});
  CHECK(read_file(*this / "run/notes.txt") == "mine");
  fs::remove(*this / "run/notes.txt");
  Network alone;
  const RunFolder other(*this / "run", config(kCopy), false, alone);
  check_mentions(message_of<ConfigError>([&] { run(kCopy, {}, resume); }), {"another run"});
}

}  // namespace
}  // namespace sparseflow::test
