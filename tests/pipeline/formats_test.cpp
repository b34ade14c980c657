// Files that released versions wrote must open in every later one.

#include <sstream>

#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

/// A stopped run of one format and its inputs, moved from the folder /fixture that it names.
template <int kVersion>
struct Format : Workspace {
  Format() {
    fs::copy(fmt::format("{}/tests/fixtures/format{}", SPARSEFLOW_SOURCE_DIR, kVersion), *this / "",
             fs::copy_options::recursive);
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
        fmt::format("sparseflow checkpoint {} {:016x}\n{}", kVersion, stable_hash(body), body));
  }

  std::string moved(std::string text) const {
    const std::string old = "/fixture/";
    for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; ++at)
      text.replace(at, old.size(), *this / "");
    return text;
  }

  Output finish(const RunOptions& options) {
    Pipeline pipeline(read_config(*this / "run/config.json", registry));
    sparseflow::run(pipeline, options);
    return {options.out};
  }
};

TEST_CASE_METHOD(Format<1>, "formats: a checkpoint of format 1 ends as an unbroken run does") {
  const Output unbroken = finish({.out = *this / "unbroken"});
  finish({.out = *this / "run", .resume = true, .max_seconds = 0});
  const Output resumed = finish({.out = *this / "run", .resume = true});
  // Its first batches were computed by another build, and perhaps on another CPU.
  CHECK(largest_difference(resumed.saved("kept"), unbroken.saved("kept")) < 1e-4);
  CHECK(largest_difference(resumed.dictionary("codebook"), unbroken.dictionary("codebook")) < 1e-2);
  CHECK(resumed.summary("codes")["energy"] ==
        Approx(unbroken.summary("codes")["energy"].get<double>()).epsilon(0.01));
  CHECK(resumed.summary("result")["items"] == 192);
  const auto places = [](const Output& out) {
    Matrix rows = zeros(192, 3);
    std::istringstream lines(read_file(out.folder / "kept/index.csv"));
    std::string line;
    std::getline(lines, line);
    for (size_t i = 0; std::getline(lines, line); ++i) {
      REQUIRE(std::sscanf(&line[line.rfind(".pgm")], R"(.pgm",0,%f,%f,,%f)", &rows.at(i, 0),
                          &rows(i, 1), &rows(i, 2)) == 3);
    }
    return rows;
  };
  CHECK(largest_difference(places(resumed), places(unbroken)) < 1e-4);
}

TEST_CASE_METHOD(Format<1>, "formats: models of format 1 code and learn on") {
  const Output out = run(R"("x": {"type": "load_vectors", "path": "x.npy"},
      "known": {"type": "load_dictionary", "path": "run/subspaces"},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "known"},
      "local": {"type": "llc_infer", "input": "x", "dictionary": "more"},
      "more": {"type": "llc_update", "input": "local", "init": "run/codebook"})");
  CHECK(out.json("config.json")["nodes"]["codes"]["lambda"] == 0.5);
  CHECK(out.json("config.json")["nodes"]["known"]["group_size"] == 2);
  CHECK(out.json("more/model.json")["samples_seen"] == 70 + 12);
}

template <int kVersion>
void check_resumes() {
  Format<kVersion> old;
  const Output unbroken = old.finish({.out = old / "unbroken"});
  old.finish({.out = old / "run", .resume = true, .max_seconds = 0});
  const Output resumed = old.finish({.out = old / "run", .resume = true});
  for (const char* name : {"kept", "frames"})
    CHECK(largest_difference(resumed.saved(name), unbroken.saved(name)) < 1e-3);
  CHECK(largest_difference(resumed.dictionary("subspaces"), unbroken.dictionary("subspaces")) <
        1e-2);
  CHECK(largest_difference(read_matrix(resumed.folder / "classifier/weights.npy"),
                           read_matrix(unbroken.folder / "classifier/weights.npy")) < 1e-2);
  for (const char* file : {"kept/index.csv", "classifier/confusion.csv"})
    CHECK(old.moved(read_file(resumed.folder / file)) == read_file(unbroken.folder / file));
  CHECK(fs::file_size(resumed.folder / "sparse/data.npz") ==
        fs::file_size(unbroken.folder / "sparse/data.npz"));
  CHECK(resumed.summary("subspaces")["items"] == 80);
}

TEST_CASE("formats: a checkpoint of format 2 ends as an unbroken run does") { check_resumes<2>(); }

TEST_CASE("formats: a checkpoint of format 3 ends as an unbroken run does") { check_resumes<3>(); }

TEST_CASE_METHOD(Format<2>, "formats: a classifier of format 1 labels as it did") {
  const Output out = run(R"("photos": {"type": "load_frames", "path": "photos"},
      "tiles": {"type": "tile_patches", "input": "photos", "size": 3, "stride": 3},
      "codebook": {"type": "load_dictionary", "path": "run/codebook"},
      "near": {"type": "llc_encode", "input": "tiles", "dictionary": "codebook", "neighbors": 2},
      "pooled": {"type": "pyramid_pool", "input": "near", "levels": [1]},
      "labels": {"type": "svm", "input": "pooled", "from": "classifier"})");
  check_mentions(read_file(out.folder / "labels/predictions.csv"),
                 {R"(lines/1.pgm",0,"lines",0.002)", R"(spots/2.pgm",0,"spots",0.001)"});
}

TEST_CASE_METHOD(Format<1>, "formats: a newer model is refused by its number") {
  Json model = Output{*this / "run"}.json("codebook/model.json");
  model["format_version"] = 99;
  put("run/codebook/model.json", json_text(model));
  check_mentions(failure<DataError>(R"("d": {"type": "load_dictionary", "path": "run/codebook"})"),
                 {"model.json", "format 99"});
}

}  // namespace
}  // namespace sparseflow::test
