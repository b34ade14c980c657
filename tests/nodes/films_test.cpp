// Films as they come: long, letterboxed and cut.

#include <sstream>

#include "nodes/numeric/kernels.hpp"
#include "tests/support/planted.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

const std::string kCopy = R"("in": {"type": "load_frames", "path": "x.npy", "layout": "NHW"},
    "kept": {"type": "save", "input": "in", "index": true})";

/// The column `frame` of a `save` node's index.
std::vector<size_t> frames_in(const fs::path& folder) {
  std::istringstream lines(read_file(folder / "index.csv"));
  std::vector<size_t> frames;
  std::string line;
  for (std::getline(lines, line); std::getline(lines, line);)
    frames.push_back(std::stoul(line.substr(line.find("\",") + 2)));
  return frames;
}

size_t largest_gap(const std::vector<size_t>& frames, size_t count) {
  size_t gap = std::max(frames.front(), count - frames.back());
  for (size_t i = 1; i < frames.size(); ++i) {
    REQUIRE(frames[i] > frames[i - 1]);
    gap = std::max(gap, frames[i] - frames[i - 1]);
  }
  return gap;
}

struct Films : Shell {
  void make_film(const std::string& name, size_t frames, const std::string& options) const {
    const std::string command =
        fmt::format("ffmpeg -v error -f lavfi -i testsrc2=s=64x48 -frames:v {} -threads 1 {} '{}'",
                    frames, options, (*this / name).string());
    REQUIRE(std::system(command.c_str()) == 0);
  }

  std::vector<size_t> picked(const std::vector<std::string>& overrides) {
    return frames_in(run(kCopy, overrides).folder / "kept");
  }
};

TEST_CASE_METHOD(Films, "total: a longer input is thinned evenly, and a shorter one repeated") {
  put("x.npy", random_matrix(10, 25, 1), {10, 5, 5});
  using Frames = std::vector<size_t>;
  CHECK(picked({"in.total=4", "in.repeat=9"}) == Frames{0, 2, 5, 7});
  CHECK(picked({"in.total=1"}) == Frames{0});
  CHECK(picked({"in.total=2", "in.start=1", "in.step=2", "in.count=4"}) == Frames{1, 5});
  CHECK(picked({"in.total=10", "in.repeat=9", "in.count=4"}) ==
        Frames{0, 1, 2, 3, 0, 1, 2, 3, 0, 2});
  CHECK(picked({"in.total=99", "in.repeat=2"}).size() == 20);
  CHECK(picked({"in.total=13", "in.repeat=9", "in.order=random"}).size() == 13);
}

TEST_CASE_METHOD(Films, "total: it spreads over photos, stacks and videos together") {
  for (size_t i = 0; i < 3; ++i) make_film(fmt::format("{}.mp4", i), 20 + 40 * i, "-g 12");
  make_film("3.png", 1, "");
  const std::vector<std::string> folder{"in.path=" + (*this / "").string(), "in.total=6"};
  // Of 181 frames, it takes 0, 30, 60, 90, 120 and 150.
  CHECK(picked(folder) == std::vector<size_t>{0, 10, 40, 10, 40, 70});
  int stops = 0;
  CHECK(run_in_pieces(kCopy, folder, stops).results() == run(kCopy, folder).results());
}

TEST_CASE_METHOD(Films, "total: a video's picks are the frames that their numbers say") {
  const auto kind = GENERATE(table<std::string, std::string>(
      {{"a.mp4", "-c:v libx264 -g 10 -bf 3"},
       {"b.mkv", "-c:v libx264 -g 10 -bf 3 -x264-params open-gop=1:b-adapt=0"},
       {"c.mp4", "-c:v libx265 -preset ultrafast -g 10 -x265-params log-level=none"},
       {"d.ts", "-c:v mpeg2video -g 10 -bf 2"},
       {"e.avi", "-c:v mpeg4 -g 10 -bf 2"},
       {"f.avi", "-c:v mjpeg"},
       {"g.mp4", "-c:v libx264 -g 1000"}}));
  CAPTURE(std::get<0>(kind));
  make_film(std::get<0>(kind), 800, std::get<1>(kind));
  standing_overrides = {"in.path=" + (*this / std::get<0>(kind)).string()};
  const Matrix all = run(kCopy).saved("kept");
  for (const size_t total : {7, 150}) {
    const std::vector<std::string> thinned{fmt::format("in.total={}", total)};
    const Output out = run(kCopy, thinned);
    const std::vector<size_t> frames = frames_in(out.folder / "kept");
    const Matrix some = out.saved("kept");
    REQUIRE(frames.size() == total);
    CHECK(largest_gap(frames, 800) <= 800 / total + 14);
    for (size_t i = 0; i < total; ++i)
      CHECK(same(rows_of(some, i, i + 1), rows_of(all, frames[i], frames[i] + 1)));
    // Without key frames to skip to, each resumed piece would decode from the start.
    int stops = 0;
    if (total == 7 && std::get<0>(kind) < "c")
      CHECK(run_in_pieces(kCopy, thinned, stops).results() == out.results());
  }
}

TEST_CASE_METHOD(Films,
                 "total: in large frames the picks move towards key frames, also when resumed") {
  make_film("large.mp4", 800, "-s 1280x960 -c:v libx264 -preset ultrafast -g 12");
  const std::string nodes = R"("in": {"type": "load_frames", "path": "large.mp4", "total": 9},
      "small": {"type": "crop", "input": "in", "top": 950}, "kept": {"type": "save", "input": "small", "index": true})";
  const Output out = run(nodes);
  // The even picks are 0, 88, 177, 266 and so on. Each keeps 54% of its way from the key frame.
  CHECK(frames_in(out.folder / "kept") ==
        std::vector<size_t>{0, 86, 172, 265, 351, 444, 530, 617, 709});
  int stops = 0;
  CHECK(run_in_pieces(nodes, {}, stops).results() == out.results());
}

TEST_CASE_METHOD(Films, "total: standard input is thinned evenly too") {
  make_film("film.y4m", 300, "");
  put("copy.json", R"({"nodes": {)" + kCopy + "}}");
  const std::string command = "run copy.json --set in.path=- --set in.repeat=2 ";
  REQUIRE(call(command + "--set in.total=20 --out few", "cat film.y4m |") == 0);
  const std::vector<size_t> frames = frames_in(*this / "few/kept");
  REQUIRE(frames.size() == 20);
  CHECK(largest_gap(frames, 300) <= 16);
  REQUIRE(call(command + "--set in.total=450 --out many", "cat film.y4m |") == 0);
  CHECK(frames_in(*this / "many/kept").size() == 450);
  const Matrix all = Output{*this / "many"}.saved("kept");
  CHECK(same(rows_of(Output{*this / "few"}.saved("kept"), 13, 14),
             rows_of(all, frames[13], frames[13] + 1)));
}

TEST_CASE_METHOD(Films, "space-time patches: none runs across a cut or a gap of the thinning") {
  // Each shot is one picture that grows brighter by 0.001 a frame.
  std::vector<Matrix> frames;
  for (size_t i = 0; i < 200; ++i)
    frames.push_back(scaled(random_matrix(1, 144, i / 25), 1, 0.001F * i));
  put("x.npy", stacked(frames), {200, 12, 12});
  const std::string nodes = R"("in": {"type": "load_frames", "path": "x.npy", "layout": "NHW"},
      "cut": {"type": "sample_patches", "input": "in", "size": 2, "frames": 3, "per_frame": 1},
      "kept": {"type": "save", "input": "cut", "index": true})";
  const auto windows = [&](const std::vector<std::string>& overrides) {
    const Output out = run(nodes, overrides);
    const Matrix patches = out.saved("kept");
    for (size_t i = 0; i < patches.shape(0); ++i)
      CHECK(patches(i, 8) - patches(i, 0) == Approx(0.002).margin(1e-5));
    return frames_in(out.folder / "kept");
  };
  CHECK(windows({}).size() == 8 * 23);
  const std::vector<size_t> thinned = windows({"in.total=60"});
  CHECK(thinned.size() >= 30);
  CHECK(largest_gap(thinned, 200) <= 25);

  // A survey must give runs that are long enough.
  put("long.npy", random_matrix(400, 144, 1), {400, 12, 12});
  CHECK_NOTHROW(run(nodes + R"(, "white": {"type": "whiten_pca", "input": "cut"})",
                    {"in.path=" + (*this / "long.npy").string(), "cut.frames=130", "cut.size=1",
                     "cut.per_frame=400"}));

  // Frames that are all unlike each other are a stimulus, and no string of cuts.
  put("x.npy", random_matrix(50, 144, 1), {50, 12, 12});
  CHECK(run(nodes).summary("cut")["items"] == 48);
}

TEST_CASE_METHOD(Films, "whiten_time: a hand-worked patch") {
  put("x.npy", Matrix{{1}, {3}}, {2, 1, 1});
  const std::string nodes = R"("in": {"type": "load_frames", "path": "x.npy", "layout": "NHW"},
      "cut": {"type": "sample_patches", "input": "in", "size": 1, "border": 0, "frames": 2, "per_frame": 1},
      "moving": {"type": "whiten_time", "input": "cut", "still": 0.25}, "kept": {"type": "save", "input": "moving"})";
  CHECK(same(run(nodes).saved("kept"), Matrix{{-0.5, 1.5}}));
  check_mentions(failure<ConfigError>(nodes, {"cut.frames=1"}), {"space-time", "\"cut\""});
}

TEST_CASE_METHOD(Films, "remove_bars: bars go, and a picture, a title or a black frame stays") {
  const std::string nodes = R"("in": {"type": "load_frames", "path": "x.npy"},
      "inner": {"type": "remove_bars", "input": "in"}, "kept": {"type": "save", "input": "inner"})";
  const float level = GENERATE(0.0F, 255.0F);
  // The picture has these rows and columns of a frame of 150 x 180.
  const auto remaining = [&](size_t top, size_t bottom, size_t left, size_t right) {
    Matrix frame = scaled(random_matrix(150, 180, 1), 0.1F, level);
    const Matrix picture = scaled(random_matrix(150, 180, 2), 30, 128);
    for (size_t y = top; y < bottom; ++y)
      std::copy(&picture(y, left), &picture(y, right - 1) + 1, &frame(y, left));
    put("x.npy", frame);
    return run(nodes).saved("kept").size();
  };
  // Two further lines go with each bar.
  CHECK(remaining(20, 130, 0, 180) == 106 * 180);
  CHECK(remaining(0, 150, 50, 130) == 150 * 76);
  CHECK(remaining(0, 120, 10, 170) == 118 * 156);
  CHECK(remaining(0, 150, 0, 180) == 150 * 180);
  CHECK(remaining(70, 80, 70, 110) == 150 * 180);
  CHECK(remaining(0, 0, 0, 1) == 150 * 180);
}

}  // namespace
}  // namespace sparseflow::test
