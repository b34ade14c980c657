#include <opencv2/imgcodecs.hpp>
#include <set>

#include "nodes/sources/selection.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

constexpr size_t kHeader = 128;
const fs::path kSamples = SPARSEFLOW_SOURCE_DIR "/examples/data";

struct Frames : Workspace {
  void put_image(const std::string& name, const cv::Mat& image) const {
    fs::create_directories((*this / name).parent_path());
    cv::imwrite(*this / name, image);
  }
  void put_grey(const std::string& name, int level) const {
    put_image(name, cv::Mat(1, 1, CV_8U, level));
  }

  std::vector<std::string> at(const std::string& path, std::vector<std::string> more = {}) const {
    more.push_back("in.path=" + (*this / path).string());
    return more;
  }

  /// Every saved pixel, from 0 to 255.
  std::vector<long> levels(const std::string& path, std::vector<std::string> more = {}) {
    last = run(nodes, at(path, std::move(more))).folder;
    const std::string bytes = read_file(last / "kept/data.npy");
    std::vector<long> result;
    for (size_t i = kHeader; i < bytes.size(); i += sizeof(float)) {
      float value = 0;
      std::memcpy(&value, &bytes[i], sizeof value);
      result.push_back(std::lround(255 * value));
    }
    return result;
  }

  std::string refusal(const std::string& path) { return failure<DataError>(nodes, at(path)); }

  const std::string nodes = R"("in": {"type": "load_frames", "path": "set later"},
                               "kept": {"type": "save", "input": "in", "index": true})";
  fs::path last;
};

using Levels = std::vector<long>;

TEST_CASE_METHOD(Frames, "frames: folders and globs come in natural order, without stray files") {
  put_grey("set [1]/=cats/frame10.PNG", 3);
  put_grey("set [1]/=cats/Frame2.png", 2);
  put_grey("set [1]/=cats/frame01.bmp", 1);
  put_grey("set [1]/dogs é/a.pgm", 4);
  for (const char* stray : {"Thumbs.db", "notes.txt", "._frame2.png", ".cache/a.png"}) {
    put(std::string("set [1]/") + stray, std::string("not a picture"));
  }
  fs::create_directory_symlink("..", *this / "set [1]/dogs é/up");
  CHECK(levels("set [1]") == Levels{1, 2, 3, 4});
  check_mentions(read_file(last / "kept/index.csv"), {",\"'=cats\",", ",\"dogs é\","});
  CHECK(levels("set [1]/*/frame*") == Levels{1, 3});
  check_mentions(read_file(last / "kept/index.csv"), {",\"'=cats\","});
  CHECK(levels("set [1]", {"in.start=1", "in.step=2", "in.repeat=2"}) == Levels{2, 4, 2, 4});
  CHECK(levels("set [1]", {"in.count=3", "in.repeat=2"}) == Levels{1, 2, 3, 1, 2, 3});
  check_mentions(failure<DataError>(nodes, at("set [1]", {"in.start=4"})), {"only 4 frames"});
}

TEST_CASE_METHOD(Frames, "frames: colour, depth and pages") {
  put_image("colour.png", cv::Mat(1, 1, CV_8UC3, cv::Scalar(0, 100, 200)));
  CHECK(levels("colour.png", {"in.color=true"}) == Levels{200, 100, 0});
  check_mentions(read_file(last / "kept/data.npy"), {"(1, 1, 1, 3)"});
  put_image("colour.png", cv::Mat(1, 1, CV_8UC3, cv::Scalar(10, 100, 200)));
  CHECK(levels("colour.png") == Levels{120});
  put_image("deep.png", cv::Mat(1, 1, CV_16U, 257 * 9));
  CHECK(levels("deep.png", {"in.color=true"}) == Levels{9, 9, 9});
  cv::imwrite(*this / "pages.tif", std::vector{cv::Mat(1, 1, CV_8U, 5), cv::Mat(1, 1, CV_8U, 6)});
  CHECK(levels("pages.tif") == Levels{5, 6});
  const std::string stack = read_file(*this / "pages.tif");
  put("pages.tif", stack.substr(0, stack.size() * 2 / 3));
  check_mentions(refusal("pages.tif"), {"pages.tif", "cut short"});
  put_image("deep.tif", cv::Mat(1, 1, CV_16UC3, cv::Scalar(257, 514, 771)));
  CHECK(levels("deep.tif", {"in.color=true"}) == Levels{3, 2, 1});
  put("dim.pgm", std::string("P5\n# a note\n2 1\n15\n\x05\x0f"));
  CHECK(levels("dim.pgm") == Levels{85, 255});
  put("text.pgm", std::string("P2 2 1 1020 340 1020\n"));
  CHECK(levels("text.pgm") == Levels{85, 255});
}

TEST_CASE_METHOD(Frames, "frames: video has its range expanded, and its frames counted exactly") {
  std::string video = "YUV4MPEG2 W2 H2 F25:1 C444\n";
  for (const int luma : {5, 16, 89, 235}) {
    video += "FRAME\n" + std::string(4, static_cast<char>(luma)) + std::string(8, '\x80');
  }
  put("ramp.y4m", video);
  CHECK(levels("ramp.y4m", {"in.step=2"}) == Levels{0, 0, 0, 0, 85, 85, 85, 85});
  CHECK(levels("ramp.y4m", {"in.start=3", "in.color=true"}) == Levels(12, 255));
  put("ramp.y4m", video.substr(0, video.size() - 3));
  check_mentions(refusal("ramp.y4m"), {"ramp.y4m", "cut short"});
  fs::copy(kSamples / "pan.mp4", *this / "pan.mp4");
  CHECK(run(nodes, at("pan.mp4")).summary("in")["items"] == 96);
  CHECK(levels("pan.mp4", {"in.start=90"}).size() == 6 * 320 * 240);
}

TEST_CASE_METHOD(Frames, "frames: a missing, cut or NaN file is named") {
  check_mentions(refusal("absent.mp4"), {"\"in\"", "absent.mp4", "No such file"});
  put("notes.txt", std::string(3000, 'a'));
  check_mentions(refusal("notes.txt"), {"notes.txt", "not an image or a video"});
  for (const char* name : {"pan.mp4", "photos/camera.jpg"}) {
    const std::string bytes = read_file(kSamples / name);
    put(name, bytes.substr(0, bytes.size() / 2));
    check_mentions(refusal(name), {name, "cut short"});
  }
  cv::Mat holed(2, 3, CV_32F, 1);
  holed.at<float>(1, 2) = NAN;
  put_image("holed.tif", holed);
  check_mentions(refusal("holed.tif"), {"holed.tif", "row 1, column 2", "NaN"});
}

TEST_CASE_METHOD(
    Frames, "frames: a JPEG is turned by its EXIF orientation, and damage inside it is found") {
  using namespace std::string_literals;
  cv::Mat corner(8, 16, CV_8U, 0.0);
  corner({0, 0, 8, 8}) = 255;
  put_image("plain.jpg", corner);
  const std::string exif =
      "\xFF\xE1\0\x22"
      "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\x08\0\0\0\0\0\0"s;
  put("turned.jpg", read_file(*this / "plain.jpg").insert(2, exif));
  Levels expected(64, 0);
  expected.resize(128, 255);
  CHECK(levels("turned.jpg") == expected);

  std::string photo = read_file(kSamples / "photos/camera.jpg");
  put("padded.jpg", std::string(photo).insert(photo.size() - 2, 40, '\0'));
  CHECK(levels("padded.jpg").size() == 512 * 512);
  put("damaged.jpg", photo.erase(photo.size() / 2, 2000));
  check_mentions(refusal("damaged.jpg"), {"damaged.jpg", "damaged"});
}

TEST_CASE_METHOD(Frames,
                 "frames: a random order is a new permutation of the picked frames each pass") {
  for (int i = 0; i < 30; ++i) put_grey(fmt::format("set/{}.png", i), i);
  cv::imwrite(*this / "set/30.tif",
              std::vector{cv::Mat(1, 1, CV_8U, 30), cv::Mat(1, 1, CV_8U, 31)});
  const std::vector<std::string> picks{"in.order=random", "in.start=3", "in.step=2", "in.repeat=2"};
  const Levels drawn = levels("set", picks);
  const Levels picked = levels("set", {"in.start=3", "in.step=2"});
  REQUIRE(drawn.size() == 30);
  const Levels first(drawn.begin(), drawn.begin() + 15);
  const Levels second(drawn.begin() + 15, drawn.end());
  CHECK(std::ranges::is_permutation(first, picked));
  CHECK(std::ranges::is_permutation(second, picked));
  CHECK(first != second);
  CHECK(first != picked);
  int stops = 0;
  CHECK(run_in_pieces(nodes, at("set", picks), stops).results() ==
        run(nodes, at("set", picks), {.out = {}, .threads = 1}).results());
  check_mentions(failure<ConfigError>(nodes, at(kSamples / "pan.mp4", picks)),
                 {"pan.mp4", "sequential"});
}

TEST_CASE("frames: permutations are whole, and even") {
  for (const std::uint64_t count : {1, 2, 5, 64, 65, 1000}) {
    std::set<std::uint64_t> seen;
    for (std::uint64_t i = 0; i < count; ++i) seen.insert(permuted(i, count, Random(count)));
    CHECK(seen.size() == count);
    CHECK(*seen.rbegin() == count - 1);
  }
  std::array<int, 10> tenths{};
  for (std::uint64_t i = 0; i < 10000; ++i)
    ++tenths.at(permuted(i, 79302017, Random(1)) * 10 / 79302017);
  for (const int hits : tenths) CHECK(hits == Approx(1000).margin(130));
}

TEST_CASE_METHOD(Frames, "frames: bad files are skipped only on request, and then listed once") {
  for (const int i : {1, 2, 4, 6}) put_grey(fmt::format("set/{}.png", i), i);
  put("set/3.png", read_file(*this / "set/1.png").substr(0, 40));
  put("set/5.mp4", std::string("not a film"));
  check_mentions(refusal("set"), {"3.png"});
  for (const std::string order : {"sequential", "random"}) {
    const Levels kept = levels("set", {"in.skip_bad=true", "in.repeat=2", "in.order=" + order});
    CHECK(std::ranges::is_permutation(kept, Levels{1, 2, 4, 6, 1, 2, 4, 6}));
    const Json skipped = Output{last}.summary("in")["skipped"];
    CHECK(skipped.size() == 2);
    check_mentions(json_text(skipped), {"3.png", "5.mp4"});
  }
  run(nodes, at("set"), {.out = *this / "long", .max_seconds = 0});
  CHECK(run(nodes, at("set", {"in.skip_bad=true"}), {.out = *this / "long", .resume = true})
            .saved("kept")
            .size() == 4);
  check_mentions(failure<DataError>(nodes, at("set/3.png", {"in.skip_bad=true"})),
                 {"no frame", "3.png"});
}

TEST_CASE_METHOD(Frames, "frames: public videos have their known length and upright size") {
  const auto folder = public_data("data/video");
  if (!folder) return;
  const std::map<std::string, std::string> shapes{{"iphone_rotated.mov", "(66, 568, 320)"},
                                                  {"realshort.mp4", "(36, 240, 320)"},
                                                  {"newtonscradle.gif", "(36, "}};
  for (const auto& entry : shapes) {
    const Output out = run(nodes, at(*folder / entry.first));
    check_mentions(read_file(out.folder / "kept/data.npy").substr(10, 100), {entry.second});
  }
  for (const std::string name : {"flower.webm", "derived_flower_mjpeg.avi", "newtonscradle.gif"}) {
    const std::string bytes = read_file(*folder / name);
    put(name, bytes.substr(0, bytes.size() * 9 / 10));
    check_mentions(failure<DataError>(nodes, at(name, {"in.step=1000"})), {name, "cut short"});
  }
}

const std::string kVectors = R"("x": {"type": "load_vectors", "path": "x.npy"},
                                "kept": {"type": "save", "input": "x"})";

TEST_CASE_METHOD(Workspace, "vectors: types, orders and byte orders read alike") {
  using namespace std::string_literals;
  const Matrix expected{{1, 2, 3}, {4, 5, 6}};
  put("x.npy", npy_file("|u1", false, "2, 3", "\1\2\3\4\5\6"));
  CHECK(same(run(kVectors).saved("kept"), expected));
  CHECK(same(
      run(kVectors, {"x.vectors_in=columns", "x.start=1", "x.count=1", "x.repeat=2"}).saved("kept"),
      Matrix{{2, 5}, {2, 5}}));
  put("x.npy", npy_file(">i2", true, "2, 3", "\0\1\0\4\0\2\0\5\0\3\0\6"s));
  CHECK(same(run(kVectors).saved("kept"), expected));
  put("x.npy", npy_file("<f2", false, "2,", "\x00\x3c\x00\xc1"s));
  CHECK(same(run(kVectors).saved("kept"), Matrix{{1, -2.5}}));
}

TEST_CASE_METHOD(Workspace, "vectors: bad files and values are named") {
  const auto refusal = [&](const std::string& bytes) {
    put("x.npy", bytes);
    return failure<DataError>(kVectors);
  };
  check_mentions(refusal("1,2,3\n4,5,6\n7,8,9\n"), {"x.npy", "not a .npy file"});
  check_mentions(refusal(npy_file("<f4", false, "9000000000000000000, 3", "1234")), {"cut short"});
  check_mentions(refusal(npy_file("<c8", false, "1, 1", "12345678")), {"'<c8'"});
  check_mentions(refusal(npy_file("|u1", false, "1, 2, 2", "1234")), {"(1, 2, 2)"});

  Matrix holed = random_matrix(40, 3, 1);
  holed(30, 2) = NAN;
  put("x.npy", holed);
  check_mentions(failure<DataError>(kVectors), {"\"x\"", "x.npy", "value 2 of vector 30", "NaN"});
  const std::string limited = kVectors + R"(, "few": {"type": "limit", "input": "x", "count": 30})";
  CHECK(same(run(limited, {"kept.input=few"}).saved("kept"), rows_of(holed, 0, 30)));
}

TEST_CASE_METHOD(Workspace, "dictionary: the wrong width, grouping or values are refused") {
  const std::string nodes = kVectors + R"(, "d": {"type": "load_dictionary", "path": "d.npy"},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "d"})";
  put("x.npy", random_matrix(4, 3, 1));
  put("d.npy", random_matrix(3, 5, 1));
  check_mentions(failure<DataError>(nodes),
                 {"\"codes\"", "vectors of 3 values", "d.npy has atoms of 5"});
  CHECK(run(nodes, {"d.atoms_in=columns", "kept.input=codes"}).saved("kept").shape(1) == 5);
  check_mentions(failure<DataError>(nodes, {"d.group_size=2"}), {"3 atoms", "groups of 2"});
  put("d.npy", Matrix{{1, INFINITY, 0}});
  check_mentions(failure<DataError>(nodes), {"d.npy", "infinite"});
}

}  // namespace
}  // namespace sparseflow::test
