#include <numeric>
#include <opencv2/imgcodecs.hpp>

#include "nodes/files/vector_file.hpp"
#include "nodes/numeric/kernels.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

using Overrides = std::vector<std::string>;

/// One node between a .npy file and `save`.
struct Stage : Workspace {
  static std::string chain(const std::string& source, const std::string& node) {
    return fmt::format(
        R"("in": {{"type": "{}", "path": "x.npy"}}, "node": {{"input": "in", "type": {}}},
                          "kept": {{"type": "save", "input": "node", "index": true}})",
        source, node);
  }
  Matrix on_frames(const std::string& node, const Overrides& more = {}) {
    return (last = run(chain("load_frames", node), more)).saved("kept");
  }
  Matrix on_vectors(const std::string& node, const Overrides& more = {}) {
    return (last = run(chain("load_vectors", node), more)).saved("kept");
  }
  template <class Error = DataError>
  std::string refusal(const std::string& node, const Overrides& more = {}) {
    return failure<Error>(chain("load_frames", node), more);
  }

  Output last;
};

TEST_CASE_METHOD(Stage, "crop, log and flatten give hand-worked values") {
  put("x.npy", Matrix{{1, 2, 3}, {4, 5, 6}, {7, 8, 0}});
  CHECK(same(on_frames(R"("crop", "top": 1, "right": 1)"), Matrix{{4, 5, 7, 8}}));
  CHECK(same(on_frames(R"("crop", "bottom": 2, "left": 1)"), Matrix{{2, 3}}));
  check_mentions(refusal(R"("crop", "top": 2, "bottom": 1)"), {"3 rows", "3 high"});
  CHECK(on_frames(R"("log", "offset": 1)")(0, 6) == Approx(std::log(8)));
  check_mentions(refusal(R"("log", "offset": 0)"), {"x.npy", "pixel of 0", "offset"});
  CHECK(same(on_frames(R"("flatten")"), Matrix{{1, 2, 3, 4, 5, 6, 7, 8, 0}}));
  put("set/1.npy", zeros(3, 3));
  put("set/2.npy", zeros(2, 3));
  const std::string set = "in.path=" + (*this / "set").string();
  check_mentions(refusal(R"("flatten")", {set}), {"2.npy is 3 x 2", "resize"});
  CHECK(on_frames(R"("flatten")", {set, "in.start=1"}).shape(1) == 6);
}

TEST_CASE_METHOD(Stage, "resize averages over areas, also when the other side grows") {
  const Matrix picture = random_matrix(13, 17, 1);
  put("x.npy", picture);
  const auto overlap = [](size_t pixel, size_t cell, double ratio) {
    return std::max(0.0, std::min(pixel + 1.0, (cell + 1) * ratio) -
                             std::max<double>(pixel, cell * ratio)) /
           ratio;
  };
  Matrix expected = zeros(1, 5 * 7);
  for (size_t cell = 0; cell < expected.size(); ++cell) {
    for (size_t i = 0; i < picture.size(); ++i) {
      expected(0, cell) += picture.data()[i] * overlap(i / 17, cell / 7, 13.0 / 5) *
                           overlap(i % 17, cell % 7, 17.0 / 7);
    }
  }
  CHECK(largest_difference(on_frames(R"("resize", "max_side": 7)"), expected) < 1e-5);
  CHECK(on_frames(R"("resize", "max_side": 100)").size() == picture.size());
  put("x.npy", Matrix{{0, 9, 0}, {4, 4, 13}});
  CHECK(largest_difference(on_frames(R"("resize", "width": 1, "height": 4)"),
                           Matrix{{3, 4, 6, 7}}) < 1e-5);
  check_mentions(refusal<ConfigError>(R"("resize", "width": 4)"), {"height"});
}

TEST_CASE_METHOD(Stage, "local_contrast agrees with a plain loop, at any scale") {
  const int rows = 11;
  const int cols = 7;
  using Values = std::vector<double>;
  const auto blurred = [](const Values& in) {
    const auto mirrored = [](int i, int size) {
      return i < 0 ? -1 - i : i >= size ? 2 * size - 1 - i : i;
    };
    Values out(in.size());
    for (int i = 0; i < rows * cols; ++i) {
      double total = 0;
      for (int dy = -6; dy <= 6; ++dy) {
        for (int dx = -6; dx <= 6; ++dx) {
          const double weight = std::exp(-(dx * dx + dy * dy) / 4.5);
          out[i] +=
              weight * in[mirrored(i / cols + dy, rows) * cols + mirrored(i % cols + dx, cols)];
          total += weight;
        }
      }
      out[i] /= total;
    }
    return out;
  };
  const Matrix picture = random_matrix(rows, cols, 2);
  Values detail(picture.begin(), picture.end());
  std::ranges::transform(detail, blurred(detail), detail.begin(), std::minus());
  Values contrast(detail.size());
  std::ranges::transform(detail, detail, contrast.begin(), std::multiplies());
  contrast = blurred(contrast);
  for (double& value : contrast) value = std::sqrt(value);
  const double floor = std::reduce(contrast.begin(), contrast.end()) / contrast.size();
  Matrix expected = zeros(1, detail.size());
  for (size_t i = 0; i < detail.size(); ++i)
    expected(0, i) = detail[i] / std::max(contrast[i], floor);

  const std::string node = R"("local_contrast", "sigma": 1.5)";
  for (const float scale : {1.0F, 1e-20F, 1e20F}) {
    put("x.npy", scaled(picture, scale));
    CHECK(largest_difference(on_frames(node), expected) < 1e-4);
  }
  put("x.npy", scaled(picture, 0, 0.3F));
  CHECK(same(on_frames(node), zeros(1, detail.size())));
}

TEST_CASE_METHOD(Stage, "add_noise is Gaussian, and new for each frame") {
  put("x.npy", scaled(zeros(199, 201), 0, 0.5F));
  const Matrix noise = scaled(on_frames(R"("add_noise", "sigma": 0.25)", {"in.repeat=2"}), 4, -2);
  const auto count = static_cast<double>(noise.shape(1));
  CHECK(moments(row(noise, 0)).mean == Approx(0).margin(0.02));
  CHECK(squared_length(row(noise, 0)) / count == Approx(1).margin(0.03));
  CHECK(std::ranges::count_if(row(noise, 0), [](float x) { return x > 2; }) / count ==
        Approx(0.0228).margin(0.003));
  CHECK(dot(row(noise, 0), row(noise, 1)) / count == Approx(0).margin(0.02));
}

TEST_CASE_METHOD(Stage, "tile_patches covers every pixel, row by row") {
  const Matrix picture = random_matrix(7, 3 * 11, 1);
  put("x.npy", picture, {1, 7, 11, 3});
  const Matrix tiles = on_frames(R"("tile_patches", "size": 4, "stride": 3)", {"in.color=true"});
  REQUIRE(tiles.shape() == Matrix::shape_type{8, 48});
  const std::array<size_t, 4> lefts{0, 3, 6, 7};
  for (size_t i = 0; i < tiles.size(); ++i) {
    CHECK(tiles.data()[i] == picture(i / 192 * 3 + i % 48 / 12, 3 * lefts.at(i / 48 % 4) + i % 12));
  }
  check_mentions(refusal(R"("tile_patches", "size": 8)"),
                 {"size 8", "x.npy is 11 wide and 7 high"});
}

TEST_CASE_METHOD(Stage,
                 "space-time patches run through one stack, and never across two or a repeat") {
  for (const size_t file : {0, 1}) {
    Matrix stack = uninitialized(4, 25);
    std::iota(stack.begin(), stack.end(), 1000.0F * file);
    put(fmt::format("set/{}.npy", file), stack, {4, 5, 5});
  }
  const std::string node =
      R"("sample_patches", "size": 2, "border": 0, "frames": 3, "per_frame": 6)";
  Overrides settings{"in.path=" + (*this / "set").string(), "in.repeat=2"};
  const Matrix patches = on_frames(node, settings);
  REQUIRE(patches.shape() == Matrix::shape_type{2 * 2 * 2 * 6, 12});
  for (size_t i = 0; i < patches.size(); ++i) {
    const size_t from_first = i % 12 / 4 * 25 + i % 4 / 2 * 5 + i % 2;
    CHECK(patches.data()[i] == patches(i / 12, 0) + from_first);
  }
  settings.emplace_back("node.frames=5");
  check_mentions(refusal(node, settings), {"longest", "has 4", "one_movie"});
  settings.emplace_back("in.one_movie=true");
  CHECK(on_frames(node, settings).shape(0) == 2 * 4 * 6);
  check_mentions(refusal<ConfigError>(node, {settings[0], "in.order=random"}), {"in order"});
}

TEST_CASE_METHOD(Stage, "subsample keeps its share, in order") {
  Matrix numbers = uninitialized(20000, 1);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  put("x.npy", numbers);
  const Matrix kept = on_vectors(R"("subsample", "fraction": 0.1)");
  CHECK(kept.size() == Approx(2000).margin(170));
  CHECK(std::is_sorted(kept.begin(), kept.end()));
  CHECK(kept(1000, 0) == Approx(10000).margin(1200));
}

TEST_CASE_METHOD(Stage,
                 "whiten_pca gives hand-worked values, and saves a transform that is reused") {
  // The mean is (5, 5), and the variances are 12 along (1, 1) and 4/3 along (1, -1).
  put("x.npy", Matrix{{8, 8}, {2, 2}, {6, 4}, {4, 6}});
  const float a = std::sqrt(0.75F);
  const Matrix zca{{a, a}, {-a, -a}, {a, -a}, {-a, a}};
  CHECK(largest_difference(on_vectors(R"("whiten_pca")"), zca) < 1e-6);
  const fs::path folder = last.folder / "node";
  CHECK(
      largest_difference(VectorFile(folder / "transform.npz", {.variable = "variances"}).read_all(),
                         Matrix{{12, 4 / 3.0F}}) < 1e-5);
  const float b = std::sqrt(1.5F);
  CHECK(largest_difference(on_vectors(R"("whiten_pca", "mode": "pca", "keep": 1)"),
                           Matrix{{b}, {-b}, {0}, {0}}) < 1e-6);
  put("x.npy", Matrix{{8, 8}});
  CHECK(largest_difference(on_vectors(R"("whiten_pca")", {"node.from=" + folder.string()}),
                           rows_of(zca, 0, 1)) < 1e-6);
  put("x.npy", zeros(1, 3));
  check_mentions(failure<DataError>(chain("load_vectors", R"("whiten_pca")"),
                                    {"node.from=" + folder.string()}),
                 {"3 values", "takes 2"});
}

TEST_CASE_METHOD(Stage, "whiten_pca leaves the directions that the data lack at zero") {
  const size_t count = GENERATE(3, 1500);
  const float scale = GENERATE(1.0F, 1e-15F, 1e15F);
  const Matrix sources = random_matrix(count, 4, 1);
  const Matrix mixing = random_matrix(4, 13, 2);
  Matrix data = scaled(zeros(count, 13), 0, 3);
  for (size_t i = 0; i < sources.size(); ++i)
    add_scaled(sources.data()[i], row(mixing, i % 4), row(data, i / 4));
  put("x.npy", scaled(data, scale));
  const Matrix white = on_vectors(R"("whiten_pca", "mode": "pca")");
  for (size_t i = 0; i < 13 * 13; ++i) {
    double sum = 0;
    for (size_t k = 0; k < count; ++k) sum += white(k, i / 13) * white(k, i % 13);
    CHECK(sum / (count - 1) ==
          Approx(i % 14 == 0 && i / 13 < std::min<size_t>(4, count - 1) ? 1 : 0).margin(1e-4));
  }
}

TEST_CASE_METHOD(Stage, "a mosaic shows pixels, through whiten_pca, in colour and over time") {
  // Every patch is a multiple of one pattern: red in the first frame and green in the second.
  Matrix movie = zeros(2, 2 * 2 * 3);
  for (size_t i = 0; i < 4; ++i) movie(0, 3 * i) = movie(1, 3 * i + 1) = 1;
  for (int i = 0; i < 8; ++i) put(fmt::format("set/{}.npy", i), scaled(movie, i), {2, 2, 2, 3});
  const Output out = run(R"("in": {"type": "load_frames", "path": "set", "color": true},
      "cut": {"type": "sample_patches", "input": "in", "size": 2, "frames": 2, "border": 0, "per_frame": 1},
      "white": {"type": "whiten_pca", "input": "cut", "mode": "pca", "keep": 1},
      "codes": {"type": "subspace_infer", "input": "white", "dictionary": "model", "lambda": 0.1},
      "model": {"type": "subspace_update", "input": "codes", "atoms": 1, "group_size": 1})");
  CHECK(out.json("model/model.json")["patch_shape"] == Json{2, 2, 2, 3});
  const cv::Mat picture = cv::imread(out.folder / "model/dictionary.png");
  const auto strength = [&](int x, int channel) {
    return std::abs(picture.at<cv::Vec3b>(picture.rows / 2, x)[channel] - 128);
  };
  CHECK(strength(picture.cols / 4, 2) > 120);
  CHECK(strength(picture.cols / 4, 1) < 2);
  CHECK(strength(picture.cols * 3 / 4, 1) > 120);
}

TEST_CASE_METHOD(Stage, "save writes frames of mixed sizes as PNG, and codes as a CSR matrix") {
  put("set/1.npy", Matrix{{-0.1F, 0.2F, 1.1F}});
  put("set/2.npy", Matrix{{10, 20}, {30, 61}});
  const Output pictures = run(chain("load_frames", R"("crop")"),
                              {"in.path=" + (*this / "set").string(), "kept.format=png"});
  const auto levels = [&](const char* name) {
    return std::vector<unsigned char>(
        cv::imread(pictures.folder / "kept" / name, cv::IMREAD_UNCHANGED).reshape(1, 1));
  };
  CHECK(levels("000000.png") == std::vector<unsigned char>{0, 51, 255});
  CHECK(levels("000001.png") == std::vector<unsigned char>{0, 50, 100, 255});

  put("x.npy", Matrix{{0, 3}, {0, 0}, {2, -5}});
  put("d.npy", Matrix{{1, 0}, {0, 1}});
  const std::string nodes =
      chain("load_vectors", R"("subspace_infer", "dictionary": "d", "lambda": 1, "batch": 2)") +
      R"(, "d": {"type": "load_dictionary", "path": "d.npy"})";
  const fs::path file = run(nodes, {"kept.format=npz"}).folder / "kept/data.npz";
  const auto part = [&](const char* name) {
    return VectorFile(file, {.variable = name}).read_all();
  };
  CHECK(same(part("shape"), Matrix{{3, 2}}));
  CHECK(same(part("indptr"), Matrix{{0, 1, 1, 3}}));
  CHECK(same(part("indices"), Matrix{{1, 0, 1}}));
  CHECK(largest_difference(part("data"), Matrix{{2, 1, -4}}) < 0.01);
  check_mentions(failure<ConfigError>(nodes, {"kept.format=png"}), {"png is for frames", "codes"});
}

}  // namespace
}  // namespace sparseflow::test
