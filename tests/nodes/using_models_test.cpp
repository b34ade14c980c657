#include <opencv2/imgcodecs.hpp>

#include "nodes/codes/refit.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

using Overrides = std::vector<std::string>;

TEST_CASE_METHOD(Workspace, "codes: hand-worked amplitudes, reconstructions and signal to noise") {
  // The first group spans the plane in which (3, 4, 12) has length 5, and λ takes 1 of that.
  put("x.npy", Matrix{{3, 4, 12, 0}, {0, 0, 0, 0}});
  put("d.npy", Matrix{{2, 0, 0, 0}, {1, 1, 0, 0}, {0, 0, 0, 1}, {0, 0, 0, -2}});
  const Output out = run(R"("x": {"type": "load_vectors", "path": "x.npy"},
      "d": {"type": "load_dictionary", "path": "d.npy", "group_size": 2},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "d", "lambda": 1},
      "a": {"type": "group_amplitudes", "input": "codes"}, "amplitudes": {"type": "save", "input": "a"},
      "b": {"type": "reconstruct", "input": "codes"}, "shrunk": {"type": "save", "input": "b"},
      "c": {"type": "reconstruct", "input": "codes", "refit": true}, "refit": {"type": "save", "input": "c"})");
  CHECK(largest_difference(out.saved("amplitudes"), Matrix{{4, 0}, {0, 0}}) < 1e-3);
  CHECK(largest_difference(out.saved("shrunk"), Matrix{{2.4F, 3.2F, 0, 0}, {0, 0, 0, 0}}) < 1e-3);
  CHECK(largest_difference(out.saved("refit"), Matrix{{3, 4, 0, 0}, {0, 0, 0, 0}}) < 1e-5);
  CHECK(out.summary("codes")["snr"] == Approx(10 * std::log10(169.0 / 145)).epsilon(1e-3));
}

TEST_CASE("refit: with one atom, each Wiener round scales by power over power plus noise") {
  const Matrix atom{{0, 2, 0}};
  Matrix out = zeros(1, 3);
  Refit(atom, 1, true)
      .apply(std::vector<std::uint32_t>{0}, std::vector<float>{1, 3, -1}, row(out, 0));
  const float first = 3 * 9.0F / (9 + 1);
  CHECK(largest_difference(out, Matrix{{0, 3 * first * first / (first * first + 1), 0}}) < 1e-6);
}

const std::string kRoundTrip = R"("in": {"type": "load_frames", "path": "x.npy", "color": true},
    "tiles": {"type": "tile_patches", "input": "in", "size": 3, "stride": 2},
    "before": {"type": "normalize", "input": "tiles", "mode": "unit"},
    "white": {"type": "whiten_pca", "input": "before", "mode": "pca"},
    "after": {"type": "normalize", "input": "white"},
    "d": {"type": "load_dictionary", "path": "d.npy", "group_size": 3},
    "codes": {"type": "subspace_infer", "input": "after", "dictionary": "d", "lambda": 0.01, "batch": 7},
    "back": {"type": "reconstruct", "input": "codes", "refit": true},
    "frames": {"type": "assemble_patches", "input": "back"},
    "kept": {"type": "save", "input": "frames"})";

TEST_CASE_METHOD(Workspace,
                 "codes: a complete dictionary gives the frames back through every step") {
  const Matrix frames = scaled(random_matrix(3, 7 * 12 * 3, 1), 0.2F, 0.5F);
  put("x.npy", frames, {3, 7, 12, 3});
  put("d.npy", random_matrix(60, 27, 2));
  CHECK(largest_difference(run(kRoundTrip).saved("kept"), frames) < 1e-4);
  CHECK(largest_difference(run(kRoundTrip, {"frames.input=tiles", "tiles.stride=3"}).saved("kept"),
                           frames) < 1e-6);

  for (const std::string node :
       {R"("shuffle")", R"("subsample", "fraction": 1)", R"("limit", "count": 9)"}) {
    const std::string nodes =
        fmt::format(R"({}, "mix": {{"input": "after", "type": {}}})", kRoundTrip, node);
    check_mentions(failure<ConfigError>(nodes, {"codes.input=mix"}),
                   {"\"frames\"", "\"mix\"", "whole and together"});
  }
  check_mentions(failure<ConfigError>(kRoundTrip, {"tiles.stride=4"}), {"cover every pixel"});
  check_mentions(
      failure<ConfigError>(kRoundTrip + R"(, "twice": {"type": "whiten_pca", "input": "after"})",
                           {"codes.input=twice"}),
      {"cannot undo \"after\""});
}

struct Trained : Shell {
  const std::string nodes =
      R"("in": {"type": "load_frames", "path": "x.npy", "repeat": 2, "order": "random"},
      "white": {"type": "whiten", "input": "in", "cutoff": 0.3},
      "tiles": {"type": "tile_patches", "input": "white", "size": 3},
      "mixed": {"type": "shuffle", "input": "tiles"},
      "axes": {"type": "whiten_pca", "input": "mixed", "mode": "pca", "keep": 6},
      "codes": {"type": "subspace_infer", "input": "axes", "dictionary": "model", "lambda": 0.5},
      "model": {"type": "subspace_update", "input": "codes", "atoms": 8},
      "final": {"type": "subspace_infer", "input": "axes", "dictionary": "model"},
      "pooled": {"type": "group_amplitudes", "input": "final"},
      "local": {"type": "llc_infer", "input": "pooled", "dictionary": "words"},
      "words": {"type": "llc_update", "input": "local", "atoms": 6})";

  Trained() {
    put("x.npy", random_matrix(20, 20, 1));
    put("new.npy", random_matrix(9, 8, 2));
    run(nodes, {}, {.out = *this / "run"});
  }

  void put_by_hand(const std::string& white) const {
    put("hand.json",
        fmt::format(
            R"({{"nodes": {{"in": {{"type": "load_frames", "path": "new.npy"}}, "w": {{"input": "in", "type": {}}},
        "t": {{"type": "tile_patches", "input": "w", "size": 3}}, "p": {{"type": "whiten_pca", "input": "t", "from": "run/axes"}},
        "d": {{"type": "load_dictionary", "path": "run/model"}}, "c": {{"type": "subspace_infer", "input": "p", "dictionary": "d"}},
        "kept": {{"type": "save", "input": "c"}}}}}})",
            white));
  }
};

TEST_CASE_METHOD(Trained,
                 "models: encode.json codes new data as the right chain does, wherever it is") {
  REQUIRE(call("run run/words/encode.json --set in.path=new.npy --out second") == 0);
  CHECK(Output{*this / "second"}.saved("encoded").shape() == Matrix::shape_type{7 * 6, 6});
  CHECK(err.find("warning") == std::string::npos);
  put_by_hand(R"("whiten", "cutoff": 0.3)");
  REQUIRE(call("run hand.json --out hand") == 0);
  CHECK(err.find("warning") == std::string::npos);
  fs::rename(*this / "run/model", *this / "moved");
  fs::remove_all(*this / "run");
  REQUIRE(call("run moved/encode.json --set in.path=new.npy --out first") == 0);
  CHECK(same(Output{*this / "first"}.saved("encoded"), Output{*this / "hand"}.saved("kept")));
}

TEST_CASE_METHOD(Trained, "models: check points out a chain that differs") {
  put_by_hand(R"("whiten")");
  CHECK(call("check hand.json") == 0);
  check_mentions(err, {"warning", "\"c\"", "cutoff 0.4", "cutoff 0.3", "encode.json"});
  CHECK(Pipeline(config(nodes)).warnings().empty());
  const auto warnings =
      Pipeline(config(nodes, {"model.init=" + (*this / "run/model").string()})).warnings();
  check_mentions(warnings.at(0), {"\"model\"", "to be fitted by axes"});

  run(nodes, {"white.cutoff=0.2"}, {.out = *this / "other"});
  put_by_hand(R"("whiten", "cutoff": 0.3)");
  CHECK(call("check hand.json --set p.from=other/axes") == 0);
  check_mentions(err, {"warning", "whiten_pca ("});
  const std::string second =
      nodes + R"(, "again": {"type": "whiten_pca", "input": "tiles", "mode": "pca", "keep": 6})";
  check_mentions(Pipeline(config(second, {"final.input=again"})).warnings().at(0),
                 {"\"final\"", "fitted by again"});
  check_mentions(Pipeline(config(second, {"codes.validate=again"})).warnings().at(0),
                 {"held-out", "fitted by again"});
}

TEST_CASE_METHOD(Shell, "configs: denoise.json cleans the sample picture") {
  REQUIRE(call("run '" SPARSEFLOW_SOURCE_DIR "/configs/denoise.json' --out run") == 0);
  const cv::Mat clean = cv::imread(SPARSEFLOW_SOURCE_DIR "/examples/data/photos/camera.jpg",
                                   cv::IMREAD_GRAYSCALE)({120, 40, 256, 256});
  CHECK(cv::PSNR(cv::imread(SPARSEFLOW_SOURCE_DIR "/examples/data/noisy.png", cv::IMREAD_GRAYSCALE),
                 clean) < 21.5);
  CHECK(cv::PSNR(cv::imread(*this / "run/picture/000000.png", cv::IMREAD_GRAYSCALE), clean) > 29);
  CHECK(Output{*this / "run"}.saved("denoised").size() == 256 * 256);
}

}  // namespace
}  // namespace sparseflow::test
