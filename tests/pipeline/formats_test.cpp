// Files that released versions wrote must open in every later one.

#include "nodes/llc/learner.hpp"
#include "pipeline/team/parcel.hpp"
#include "tests/support/planted.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

const fs::path kFixtures = SPARSEFLOW_SOURCE_DIR "/tests/fixtures";

/// A stopped run of format 3 and its inputs, moved from the folder /fixture that it names.
struct Format : Workspace {
  explicit Format(const std::string& name = "format3") {
    fs::copy(kFixtures / name, *this / "", fs::copy_options::recursive);
    put("run/config.json", moved(read_file(*this / "run/config.json")));
    const std::string state = read_file(*this / "run/checkpoint/state");
    auto values = nlohmann::json::from_cbor(state.substr(state.find('\n') + 1));
    const auto store = [&](const std::string& key, std::string_view bytes) {
      values.at(key) = nlohmann::json::binary({bytes.begin(), bytes.end()});
    };
    for (const auto& item : values.items()) {
      if (!item.key().ends_with("/file")) continue;
      const auto& old = item.value().get_binary();
      const std::string file = moved({old.begin(), old.end()});
      const std::int64_t time = std::chrono::duration_cast<std::chrono::microseconds>(
                                    fs::last_write_time(file).time_since_epoch())
                                    .count();
      store(item.key(), file);
      store(item.key().substr(0, item.key().size() - 4) + "modified", bytes_of(&time, 1));
    }
    std::string body;
    nlohmann::json::to_cbor(values, body);
    put("run/checkpoint/state",
        fmt::format("sparseflow checkpoint 3 {:016x}\n{}", stable_hash(body), body));
  }

  std::string moved(std::string text) const {
    const std::string old = "/fixture/";
    for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; ++at)
      text.replace(at, old.size(), *this / "");
    return text;
  }

  Output finish(const RunOptions& options, const std::string& config = "run/config.json",
                const std::vector<std::string>& overrides = {}) {
    Pipeline pipeline(read_config(*this / config, registry, overrides));
    sparseflow::run(pipeline, options);
    return {options.out};
  }
};

TEST_CASE_METHOD(Format, "formats: a checkpoint of format 3 ends as its codebook says it must") {
  const Matrix codebook = Output{*this / "run"}.dictionary("codebook");
  fs::copy(*this / "run/codebook", *this / "codebook");
  // The same run, but with the codebook that the stopped one had finished.
  Json config = Output{*this / "run"}.json("config.json");
  for (const char* name : {"axes", "sample", "local"}) config["nodes"].erase(name);
  config["nodes"]["codebook"] = {{"type", "load_dictionary"}, {"path", "codebook"}};
  put("again.json", json_text(config));
  const Output unbroken = finish({.out = *this / "unbroken"}, "again.json");

  finish({.out = *this / "run", .resume = true, .max_seconds = 0});
  const Output resumed = finish({.out = *this / "run", .resume = true});
  CHECK(same(resumed.dictionary("codebook"), codebook));
  for (const char* name : {"kept", "frames"})
    CHECK(largest_difference(resumed.saved(name), unbroken.saved(name)) < 1e-3);
  CHECK(largest_difference(resumed.dictionary("subspaces"), unbroken.dictionary("subspaces")) <
        1e-2);
  CHECK(largest_difference(read_matrix(resumed.folder / "classifier/weights.npy"),
                           read_matrix(unbroken.folder / "classifier/weights.npy")) < 1e-2);
  for (const char* file : {"kept/index.csv", "classifier/confusion.csv"})
    CHECK(moved(read_file(resumed.folder / file)) == read_file(unbroken.folder / file));
  CHECK(fs::file_size(resumed.folder / "sparse/data.npz") ==
        fs::file_size(unbroken.folder / "sparse/data.npz"));
  CHECK(resumed.summary("subspaces")["items"] == 80);
}

TEST_CASE(
    "formats: learners of format 3 go on by the same command, to the quality of an unbroken run") {
  Format old("format3_learning");
  const RunOptions resume{.out = old / "run", .resume = true};
  check_mentions(
      message_of<ConfigError>([&] { old.finish(resume, "learn.json", {"codes.lambda=2"}); }),
      {"codes/lambda is 1.0", "now 2"});
  old.finish({.out = old / "run", .resume = true, .max_seconds = 0}, "learn.json");
  const Output resumed = old.finish(resume, "learn.json");
  CHECK(resumed.json("subspaces/model.json")["coder"]["parameters"]["lambda"] == 1);
  CHECK(resumed.json("subspaces/model.json")["samples_seen"] == 12000);
  const Matrix samples = read_matrix(old / "x.npy");
  // These are the figures of release 0.3.0's own unbroken run.
  CHECK(held_out_energy(resumed.dictionary("subspaces"), samples, 1) < 1.01 * 17.06);
  CHECK(llc::neighbor_error(resumed.dictionary("codebook"), samples) < 1.05 * 49.28);
}

TEST_CASE("formats: a frame that a rank spooled beside a checkpoint of format 3 is read") {
  Frame frame = Frame::blank(1, 2, 1, {.frame = 5, .turn = 7});
  frame.pixels.fill(3);
  std::string bytes = pack(share(frame));
  bytes.erase(1 + 72, sizeof(Origin) - 72).front() = 0;
  const FramePtr read = std::get<FramePtr>(unpack(bytes));
  CHECK(read->origin.turn == 7);
  CHECK(read->origin.white == 1);
  CHECK(read->pixels(0, 1, 0) == 3);
}

TEST_CASE("formats: models of format 1 code and learn on") {
  Format old("format3_learning");
  const Output out = old.run(R"("x": {"type": "load_vectors", "path": "x.npy"},
      "known": {"type": "load_dictionary", "path": "run/subspaces"},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "known"},
      "local": {"type": "llc_infer", "input": "x", "dictionary": "more"},
      "more": {"type": "llc_update", "input": "local", "init": "run/codebook", "replay": 0})");
  CHECK(out.json("config.json")["nodes"]["codes"]["lambda"] == 1);
  CHECK(out.json("config.json")["nodes"]["known"]["group_size"] == 2);
  const int before = Output{old / "run"}.json("codebook/model.json")["samples_seen"];
  CHECK(out.json("more/model.json")["samples_seen"] == before + 300);
}

TEST_CASE_METHOD(Format, "formats: a classifier of format 1 labels as it did") {
  fs::copy(kFixtures / "classifier1", *this / "", fs::copy_options::recursive);
  const Output out = run(R"("photos": {"type": "load_frames", "path": "photos"},
      "tiles": {"type": "tile_patches", "input": "photos", "size": 3, "stride": 3},
      "codebook": {"type": "load_dictionary", "path": "codebook"},
      "near": {"type": "llc_encode", "input": "tiles", "dictionary": "codebook", "neighbors": 2},
      "pooled": {"type": "pyramid_pool", "input": "near", "levels": [1]},
      "labels": {"type": "svm", "input": "pooled", "from": "classifier"})");
  check_mentions(read_file(out.folder / "labels/predictions.csv"),
                 {R"(lines/1.pgm",0,"lines",0.002)", R"(spots/2.pgm",0,"spots",0.001)"});
}

TEST_CASE_METHOD(Format, "formats: a newer model is refused by its number") {
  Json model = Output{*this / "run"}.json("codebook/model.json");
  model["format_version"] = 99;
  put("run/codebook/model.json", json_text(model));
  check_mentions(failure<DataError>(R"("d": {"type": "load_dictionary", "path": "run/codebook"})"),
                 {"model.json", "format 99"});
}

}  // namespace
}  // namespace sparseflow::test
