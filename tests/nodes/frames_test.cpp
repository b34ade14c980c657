#include <complex>
#include <opencv2/imgcodecs.hpp>
#include <set>

#include "nodes/frames/whitening.hpp"
#include "nodes/learning/mosaic.hpp"
#include "nodes/numeric/kernels.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

/// The filter by its definition: a convolution whose kernel is summed from the gains.
Matrix plain_whitening(const Matrix& picture, bool mirror) {
  const size_t rows = picture.shape(0) * (mirror ? 2 : 1);
  const size_t cols = picture.shape(1) * (mirror ? 2 : 1);
  const auto frequency = [](size_t k, size_t n) {
    return static_cast<double>(std::min(k, n - k)) / n;
  };
  const auto fold = [](size_t i, size_t n) { return i < n ? i : 2 * n - 1 - i; };
  Matrix result = zeros(picture.shape(0), picture.shape(1));
  for (size_t shift = 0; shift < rows * cols; ++shift) {
    const size_t down = shift / cols;
    const size_t across = shift % cols;
    double weight = 0;
    for (size_t bin = 0; bin < rows * cols; ++bin) {
      const size_t k = bin / cols;
      const size_t l = bin % cols;
      const double f = std::hypot(frequency(k, rows), frequency(l, cols));
      const double turns = 1.0 * k * down / rows + 1.0 * l * across / cols;
      weight += f * std::exp(-std::pow(f / 0.4, 4)) * std::cos(2 * std::numbers::pi * turns) /
                (rows * cols);
    }
    for (size_t y = 0; y < picture.shape(0); ++y) {
      for (size_t x = 0; x < picture.shape(1); ++x) {
        result(y, x) += weight * picture(fold((y + down) % rows, picture.shape(0)),
                                         fold((x + across) % cols, picture.shape(1)));
      }
    }
  }
  return result;
}

TEST_CASE("whiten: the fast filter is the defined one, at odd, even and prime sizes") {
  const size_t rows = GENERATE(1, 7, 12);
  const size_t cols = GENERATE(2, 9, 13, 16);
  const bool mirror = GENERATE(true, false);
  CAPTURE(rows, cols, mirror);
  const Matrix picture = scaled(random_matrix(rows, cols, rows * cols), 1, 5);
  xt::xtensor<float, 3> pixels({rows, cols, 3}, 0.3F);
  for (size_t i = 0; i < picture.size(); ++i) pixels.data()[3 * i + 1] = picture.data()[i];
  const auto white = WhiteningFilter(rows, cols, 0.4, mirror).apply(pixels);
  Matrix green = zeros(rows, cols);
  for (size_t i = 0; i < green.size(); ++i) green.data()[i] = white.data()[3 * i + 1];
  CHECK(largest_difference(green, plain_whitening(picture, mirror)) < 1e-5);
  CHECK(white(0, 0, 0) == 0);
}

/// A float picture on disk, and what a frame node makes of it, seen as one whole patch.
struct Picture : Workspace {
  void put_picture(Matrix picture) const {
    cv::imwrite(*this / "in.tif",
                cv::Mat(picture.shape(0), picture.shape(1), CV_32F, picture.data()));
  }

  const std::string nodes = R"(
      "in": {"type": "load_frames", "path": "in.tif"},
      "white": {"type": "whiten", "input": "in"},
      "cut": {"type": "sample_patches", "input": "white", "size": 12, "border": 0, "per_frame": 1},
      "kept": {"type": "save", "input": "cut", "index": true})";
};

TEST_CASE_METHOD(Picture,
                 "whiten: scales to the variance or by the gain, and keeps blank frames blank") {
  const Matrix picture = random_matrix(12, 12, 1);
  put_picture(picture);
  Matrix expected = scaled(plain_whitening(picture, true), 3);
  expected.reshape({1, 144});
  CHECK(largest_difference(run(nodes, {"white.gain=3"}).saved("kept"), expected) < 1e-5);
  for (const float unit : {1.0F, 1e-20F, 1e20F}) {
    put_picture(scaled(picture, unit));
    const Matrix white = run(nodes).saved("kept");
    CHECK(squared_length(row(white, 0)) / 144 == Approx(0.1));
  }
  put_picture(scaled(picture, 3e-8F, 0.7F));
  CHECK(same(run(nodes).saved("kept"), zeros(1, 144)));
  check_mentions(failure<ConfigError>(nodes, {"white.gain=3", "white.variance=1"}), {"not both"});
}

TEST_CASE_METHOD(Picture,
                 "patches: cover all places inside the border, and say where they are from") {
  Matrix ramp = uninitialized(9, 10);
  std::iota(ramp.begin(), ramp.end(), 0.0F);
  put_picture(ramp);
  const Output out =
      run(nodes, {"cut.input=in", "cut.size=3", "cut.border=2", "cut.per_frame=2500"});
  const Matrix patches = out.saved("kept");
  REQUIRE(patches.shape(0) == 2500);
  std::set<float> corners;
  for (size_t i = 0; i < 2500; ++i) {
    corners.insert(patches(i, 0));
    REQUIRE(same(rows_of(patches, i, i + 1),
                 scaled(Matrix{{0, 1, 2, 10, 11, 12, 20, 21, 22}}, 1, patches(i, 0))));
  }
  CHECK(corners == std::set<float>{22, 23, 24, 25, 32, 33, 34, 35, 42, 43, 44, 45});
  CHECK(!same(rows_of(patches, 0, 1024), rows_of(patches, 1024, 2048)));
  const auto corner = static_cast<int>(patches(0, 0));
  check_mentions(read_file(out.folder / "kept/index.csv"),
                 {fmt::format("scale\n\"{}\",0,{},{},,0,1\n", (*this / "in.tif").string(),
                              corner / 10, corner % 10)});
  check_mentions(failure<DataError>(nodes), {"\"cut\"", "size 12", "in.tif is 10 wide and 9 high"});
}

TEST_CASE_METHOD(Picture, "patches: blank ones are drawn again") {
  Matrix half = random_matrix(40, 40, 1);
  std::fill_n(half.data(), 20 * 40, 0);
  put_picture(half);
  const Matrix patches =
      run(nodes, {"cut.input=in", "cut.size=4", "cut.per_frame=500"}).saved("kept");
  int blank = 0;
  for (size_t i = 0; i < 500; ++i) blank += squared_length(row(patches, i)) == 0 ? 1 : 0;
  CHECK(blank <= 2);
}

TEST_CASE("mosaic: a pair stands side by side, in RGB, with zero as grey") {
  const std::string png = mosaic_png(Matrix{{2, 0, 0}, {0, 0, -5}}, 2, {1, 1, 3});
  const cv::Mat picture =
      cv::imdecode(std::vector<unsigned char>(png.begin(), png.end()), cv::IMREAD_COLOR);
  const int middle = picture.rows / 2;
  CHECK(picture.at<cv::Vec3b>(middle, picture.cols / 3) == cv::Vec3b(128, 128, 255));
  CHECK(picture.at<cv::Vec3b>(middle, 2 * picture.cols / 3) == cv::Vec3b(0, 128, 128));
}

}  // namespace
}  // namespace sparseflow::test
