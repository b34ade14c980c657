#include "nodes/classify/sift.hpp"

#include <matio.h>

#include <numbers>

#include "nodes/numeric/kernels.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

using classify::GridAxis;
using classify::SiftOptions;

Frame frame_of(const Matrix& pixels) {
  Frame frame = Frame::blank(pixels.shape(0), pixels.shape(1), 1);
  std::ranges::copy(pixels, frame.values().begin());
  return frame;
}

Matrix sift_of(const Matrix& pixels, const SiftOptions& options) {
  Matrix out = uninitialized(GridAxis(pixels.shape(0), options.size, options.stride).count *
                                 GridAxis(pixels.shape(1), options.size, options.stride).count,
                             128);
  classify::dense_sift(frame_of(pixels), options, 0, out);
  return out;
}

/// The gradient as the manual defines it: right, then down.
std::pair<double, double> plain_gradient(const Matrix& pixels, int y, int x, double sigma) {
  const auto mirrored = [](int i, int size) {
    return i < 0 ? -1 - i : std::min(i, 2 * size - 1 - i);
  };
  const auto bell = [&](double t) { return std::exp(-t * t / (2 * sigma * sigma)); };
  const int reach = static_cast<int>(std::ceil(3 * sigma));
  double right = 0;
  double down = 0;
  double step = 0;
  for (int v = -reach; v <= reach; ++v) {
    for (int u = -reach; u <= reach; ++u) {
      const double value =
          pixels(mirrored(y + v, pixels.shape(0)), mirrored(x + u, pixels.shape(1)));
      right += value * bell(v) * (bell(u - 1) - bell(u + 1));
      down += value * bell(u) * (bell(v - 1) - bell(v + 1));
      if (u > 0) step += bell(v) * (bell(u - 1) - bell(u + 1));
    }
  }
  return {right / step, down / step};
}

Matrix plain_descriptor(const Matrix& pixels, size_t top, size_t left, const SiftOptions& options) {
  const double side = options.size / 4.0;
  const double zoom = options.size / 16.0;
  const double peak = std::max(std::ranges::max(pixels), -std::ranges::min(pixels));
  const auto weight = [&](double offset, size_t cell) {
    return std::max(0.0, 1 - std::abs((offset + 0.5) / side - cell - 0.5));
  };
  Matrix sums = zeros(1, 128);
  for (size_t y = 0; y < pixels.shape(0); ++y) {
    for (size_t x = 0; x < pixels.shape(1); ++x) {
      const auto [right, down] = plain_gradient(pixels, y, x, 0.6 * zoom);
      for (size_t k = 0; k < 128; ++k) {
        const double share = weight(1.0 * y - top, k / 32) * weight(1.0 * x - left, k / 8 % 4);
        if (share == 0) continue;
        const double cosine = std::cos(std::atan2(down, right) - k % 8 * std::numbers::pi / 4);
        sums(0, k) += share * std::hypot(right, down) * std::pow(std::max(0.0, cosine), 9) / peak;
      }
    }
  }
  const double strength =
      std::sqrt(squared_length(row(sums, 0))) / (options.contrast * zoom * zoom);
  sums = unit_rows(sums);
  for (float& value : sums) {
    if (strength > 1) value = std::min<float>(value, options.clip);
    if (options.root) value = std::sqrt(value);
  }
  return scaled(unit_rows(sums), std::min(1.0, strength));
}

TEST_CASE("sift: every SIMD level gives the plain definition's descriptors") {
  const SiftOptions options =
      GENERATE(SiftOptions{}, SiftOptions{.size = 4, .stride = 9, .clip = 0.1},
               SiftOptions{.size = 13, .stride = 7, .root = true},
               SiftOptions{.size = 22, .stride = 3, .contrast = 50});
  CAPTURE(options.size);
  const Matrix pixels = scaled(random_matrix(27, 34, options.size), 40, 100);
  const size_t columns = (34 - options.size) / options.stride + 1;
  const size_t count = ((27 - options.size) / options.stride + 1) * columns;
  Matrix expected = uninitialized(count, 128);
  for (size_t i = 0; i < count; ++i) {
    const size_t top = (27 - options.size) % options.stride / 2 + i / columns * options.stride;
    const size_t left = (34 - options.size) % options.stride / 2 + i % columns * options.stride;
    std::ranges::copy(plain_descriptor(pixels, top, left, options), row(expected, i).begin());
  }
  for_each_simd_level(
      [&] { CHECK(largest_difference(sift_of(pixels, options), expected) < 2e-5); });
}

TEST_CASE("sift: a flat picture has no descriptor to speak of, at any brightness") {
  const float level = GENERATE(0.0F, 1e-20F, 0.5F, 1e30F);
  CHECK(largest_difference(sift_of(scaled(zeros(16, 16), 1, level), {}), zeros(1, 128)) < 1e-5);
}

const std::string kSift = R"(
    "in": {"type": "load_frames", "path": "picture.npy"},
    "sift": {"type": "dense_sift", "input": "in"},
    "kept": {"type": "save", "input": "sift", "index": true})";

TEST_CASE_METHOD(Workspace, "sift: bands of a large frame join up, and sizes follow each other") {
  const Matrix pixels = random_matrix(150, 100, 1);
  put("picture.npy", pixels);
  const Output out = run(kSift, {"sift.size=[16,120,100]", "sift.stride=2"});
  const Matrix all = out.saved("kept");
  const size_t small = 68 * 43;
  REQUIRE(all.shape(0) == small + 26);
  CHECK(largest_difference(rows_of(all, 0, small), sift_of(pixels, {.stride = 2})) < 1e-6);
  CHECK(largest_difference(rows_of(all, small, small + 26),
                           sift_of(pixels, {.size = 100, .stride = 2})) < 1e-6);
  check_mentions(read_file(out.folder / "kept/index.csv"), {",0,134,84,"});
  check_mentions(failure<DataError>(kSift, {"sift.size=101"}),
                 {"size 101", "picture.npy", "100 wide and 150 high"});
}

TEST_CASE_METHOD(Workspace, "sift: a colour photo is described by its luma") {
  standing_overrides = {"in.path=" SPARSEFLOW_SOURCE_DIR "/examples/data/photos/chelsea.jpg"};
  const Matrix grey = run(kSift).saved("kept");
  const Matrix colour = run(kSift, {"in.color=true"}).saved("kept");
  const std::span<const float> values(grey.data(), grey.size());
  CHECK(dot(values, {colour.data(), colour.size()}) / squared_length(values) ==
        Approx(1).margin(0.01));
}

TEST_CASE_METHOD(Workspace, "sift: it agrees with Lazebnik's MATLAB code") {
  const auto folder = public_data("data/llc_reference");
  if (!folder) return;
  const std::unique_ptr<mat_t, decltype(&Mat_Close)> file(
      Mat_Open((*folder / "p1010843_sift.mat").c_str(), MAT_ACC_RDONLY), Mat_Close);
  REQUIRE(file);
  const std::unique_ptr<matvar_t, decltype(&Mat_VarFree)> features(
      Mat_VarRead(file.get(), "features"), Mat_VarFree);
  const auto* theirs =
      static_cast<const float*>(Mat_VarGetStructFieldByName(features.get(), "data", 0)->data);
  const Matrix ours =
      unit_rows(run(kSift, {"in.path=" + (*folder / "p1010843.jpg").string()}).saved("kept"));
  REQUIRE(ours.shape(0) == 59 * 79);
  // MATLAB counts patches and cells down the columns, and its directions start at the left.
  Matrix reordered = ours;
  for (size_t i = 0; i < ours.shape(0); ++i) {
    for (size_t k = 0; k < 128; ++k) {
      const size_t bin = k / 8 % 4 * 32 + k / 32 * 8 + (k + 4) % 8;
      reordered(i, k) = theirs[bin * ours.shape(0) + i % 79 * 59 + i / 79];
    }
  }
  reordered = unit_rows(reordered);
  const double mean_cosine =
      dot({ours.data(), ours.size()}, {reordered.data(), ours.size()}) / ours.shape(0);
  CHECK(mean_cosine >= 0.97);
}

}  // namespace
}  // namespace sparseflow::test
