// A saved model must code new data as it coded its own.

#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

struct Trained : Workspace {
  Trained() { put("x.npy", random_matrix(300, 6, 1)); }

  /// The folder of a model of this `kind`, subspace or llc.
  fs::path train(const std::string& kind, const std::vector<std::string>& overrides) {
    return run(fmt::format(R"("x": {{"type": "load_vectors", "path": "x.npy"}},
        "codes": {{"type": "{0}_infer", "input": "x", "dictionary": "model"}},
        "model": {{"type": "{0}_update", "input": "codes", "atoms": 8, "replay": 0}})",
                           kind),
               overrides)
               .folder /
           "model";
  }

  Matrix coded(const std::string& kind, const fs::path& model,
               const std::vector<std::string>& overrides = {}) {
    return run(fmt::format(R"("x": {{"type": "load_vectors", "path": "x.npy"}},
        "model": {{"type": "load_dictionary", "path": "{}"}},
        "codes": {{"type": "{}_infer", "input": "x", "dictionary": "model"}},
        "kept": {{"type": "save", "input": "codes"}})",
                           model.string(), kind),
               overrides)
        .saved("kept");
  }
};

TEST_CASE_METHOD(Trained, "models: each file of a model's folder brings the model's settings") {
  const std::string kind = GENERATE("subspace", "llc");
  const std::vector<std::string> settings{"codes.lambda=0.3",
                                          kind == "llc" ? "codes.sigma=0.5" : "codes.energy=E1"};
  const fs::path model = train(kind, settings);
  const Matrix right = coded(kind, model, settings);
  for (const char* file : {"", "dictionary.npy", "dictionary.mat", "model.json"})
    CHECK(same(coded(kind, model / file), right));
  put("other/model.json", std::string(R"({"layers": []})"));
  fs::copy(model / "dictionary.npy", *this / "other");
  CHECK(largest_difference(coded(kind, *this / "other/dictionary.npy"), right) > 0.01);
}

TEST_CASE_METHOD(Trained, "models: encode.json skips the training file's header only where it is") {
  std::string rows;
  for (int i = 0; i < 20; ++i) rows += fmt::format("{},{},{}\n", i % 3, i % 7, i);
  put("train.csv", "Spectra\n400,450.5,500\n" + rows);
  const fs::path model =
      train("subspace", {"x.path=" + (*this / "train.csv").string(), "x.header_lines=2"});
  int runs = 0;
  const auto count = [&](const std::string& text) {
    put("new.csv", text);
    Pipeline pipeline(
        read_config(model / "encode.json", registry, {"x.path=" + (*this / "new.csv").string()}));
    const Output out{*this / fmt::format("new{}", ++runs)};
    sparseflow::run(pipeline, {.out = out.folder});
    return out.saved("encoded").shape(0);
  };
  CHECK(count(rows) == 20);
  CHECK(count("Spectra\n400,450.5,500\n" + rows) == 20);
  CHECK(count("400.0,450.50,5e2\r\n" + rows) == 20);
  CHECK(count("a,b,c\n" + rows) == 20);
  CHECK(count("Other\n\ntitle\n400;450,5;500\n1;2;3\n") == 1);
}

TEST_CASE_METHOD(Workspace, "folders: a run's outputs are data only where the path names them") {
  put("photos/a.pgm", std::string("P2 1 1 255 7\n"));
  put("photos/more/b.pgm", std::string("P2 1 1 255 9\n"));
  put("photos/more/config.json", std::string(R"({"nodes": 3})"));
  const std::string nodes = R"("in": {"type": "load_frames", "path": "photos"},
      "picture": {"type": "save", "input": "in", "format": "png"})";
  run(nodes, {}, {.out = *this / "photos/done"});
  run(nodes, {"in.repeat=50"}, {.out = *this / "photos/stopped", .max_seconds = 0});
  const auto count = [&](const std::string& path) -> int {
    return run(nodes, {"in.path=" + (*this / path).string()}).summary("in")["items"];
  };
  CHECK(count("photos") == 2);
  CHECK(count("photos/*") == 2);
  CHECK(count("photos/done") == 2);
  CHECK(count("photos/d*/picture/*.png") == 2);
}

}  // namespace
}  // namespace sparseflow::test
