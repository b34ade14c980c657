#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

const std::string kSource = SPARSEFLOW_SOURCE_DIR;

struct DataSets : Shell {
  Output learn(const std::string& config, const std::string& settings) {
    const int status = call(fmt::format(
        "run '{}/configs/{}.json' --out {} --set subspaces.atoms=8 --set subspaces.replay=0 {}",
        kSource, config, config, settings));
    INFO(err);
    REQUIRE(status == 0);
    return {*this / config};
  }

  static std::string noise(size_t size, unsigned mask) {
    Random random(size);
    std::string bytes(size, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random.bits() & mask);
    return bytes;
  }
};

TEST_CASE_METHOD(DataSets, "configs: each data set's config learns from a file in its layout") {
  put("stack.npy", random_matrix(2, 900, 1), {2, 30, 30});
  CHECK(learn("images", "--set images.path=stack.npy --set images.repeat=1")
            .summary("codes")["items"] == 512);
  put("film/chunk1", noise(4 << 20, 0x3F));
  CHECK(learn("zebra", "--set images.path=film --set images.repeat=1").summary("codes")["items"] ==
        64 * 256);
  put("small.bin", noise(3072 * 40, 0xFF));
  CHECK(learn("tiny", "--set images.path=small.bin").json("subspaces/model.json")["patch_shape"] ==
        Json{32, 32, 3});
  CHECK(learn("spacetime", "--set movie.repeat=1 --set movie.count=8").summary("codes")["items"] ==
        4 * 400);
}

TEST_CASE_METHOD(DataSets, "configs: a missing data set's error says where it is published") {
  const std::string config = GENERATE("images", "zebra", "tiny");
  CHECK(call(fmt::format("check '{}/configs/{}.json' --set images.path=IMAGES.mat", kSource,
                         config)) == 1);
  check_mentions(err, {"No such file", "published at http", "--set"});
}

TEST_CASE_METHOD(Shell, "cli: a video comes from standard input, but only once") {
  put("live.json", std::string("\xEF\xBB\xBF\r\n"
                               R"({"nodes": {"in": {"type": "load_frames", "path": "-"},
      "x": {"type": "tile_patches", "input": "in", "size": 2},
      "codes": {"type": "llc_infer", "input": "x", "dictionary": "model"},
      "model": {"type": "llc_update", "input": "codes", "atoms": 2},
      "known": {"type": "load_dictionary", "path": "d.npy"},
      "again": {"type": "llc_encode", "input": "x", "dictionary": "known", "neighbors": 1}}})"));
  put("d.npy", random_matrix(2, 4, 1));
  const std::string video = "YUV4MPEG2 W3 H2 F25:1 Cmono\nFRAME\nabcdefFRAME\nAzByCx";
  put("video", video);
  CHECK(call("check live.json", "true |") == 0);
  REQUIRE(call("run live.json --out whole", "cat video |") == 0);
  CHECK(Output{*this / "whole"}.summary("again")["items"] == 4);
  put("video", video.substr(0, video.size() - 1));
  CHECK(call("run live.json", "cat video |") == 1);
  check_mentions(err, {"standard input", "cut short"});
  for (const std::string setting :
       {"again.dictionary=model", "in.repeat=2", "in.order=random", "codes.validate=x"}) {
    CHECK(call("check live.json --set " + setting, "true |") == 2);
    check_mentions(err, {"standard input can be read only once"});
  }
  CHECK(call("run live.json --out part --max-time 0", "cat video |") == 124);
  CHECK(call("run live.json --out part --resume", "cat video |") == 2);
  check_mentions(err, {"cannot be resumed"});
}

}  // namespace
}  // namespace sparseflow::test
