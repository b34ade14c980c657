#include <hdf5.h>
#include <matio.h>

#include <fstream>
#include <numeric>

#include "nodes/files/mat.hpp"
#include "nodes/files/npy.hpp"
#include "nodes/files/npz.hpp"
#include "nodes/files/vector_file.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

using namespace std::string_literals;
using Overrides = std::vector<std::string>;

Matrix counting(size_t rows, size_t cols) {
  Matrix values = uninitialized(rows, cols);
  std::iota(values.data(), values.data() + values.size(), 0.0F);
  return values;
}

struct Arrays : Workspace {
  struct Stored {
    const char* name;
    std::vector<size_t> shape;
    bool complex = false;
  };

  /// Each variable counts from 0 in MATLAB's order.
  void put_mat(const std::vector<Stored>& variables, mat_ft version,
               matio_compression compression = MAT_COMPRESSION_NONE) const {
    mat_t* file = Mat_CreateVer((*this / "a.mat").c_str(), nullptr, version);
    for (Stored stored : variables) {
      std::vector<double> values(static_cast<size_t>(values_in(stored.shape)));
      std::iota(values.begin(), values.end(), 0);
      mat_complex_split_t parts{values.data(), values.data()};
      matvar_t* variable = Mat_VarCreate(
          stored.name, MAT_C_DOUBLE, MAT_T_DOUBLE, stored.shape.size(), stored.shape.data(),
          stored.complex ? static_cast<void*>(&parts) : values.data(),
          stored.complex ? MAT_F_COMPLEX : 0);
      REQUIRE(Mat_VarWrite(file, variable, compression) == 0);
      Mat_VarFree(variable);
    }
    Mat_Close(file);
  }

  static std::string nodes(const std::string& type, const std::string& path) {
    return fmt::format(
        R"("in": {{"type": "{}", "path": "{}"}}, "kept": {{"type": "save", "input": "in", "index": true}})",
        type, path);
  }
  Matrix frames(const std::string& path, const Overrides& more = {}) {
    last = run(nodes("load_frames", path), more);
    return last.saved("kept");
  }
  Matrix vectors(const std::string& path, const Overrides& more = {}) {
    return run(nodes("load_vectors", path), more).saved("kept");
  }
  std::string refusal(const std::string& path, const Overrides& more = {}) {
    return failure<DataError>(nodes("load_frames", path), more);
  }

  Matrix table(const std::string& text, const Overrides& more = {}) {
    put("t.CSV", text);
    return vectors("t.CSV", more);
  }
  std::string table_refusal(const std::string& text) {
    return message_of<DataError>([&] { table(text); });
  }

  Output last;
};

TEST_CASE_METHOD(Arrays,
                 "arrays: every version of MAT file reads alike, and a cut one is refused") {
  const auto version = GENERATE(MAT_FT_MAT4, MAT_FT_MAT5, MAT_FT_MAT73);
  const auto compression = GENERATE(MAT_COMPRESSION_NONE, MAT_COMPRESSION_ZLIB);
  put_mat({{"n", {1, 1}}, {"A", {2, 3}}}, version, compression);
  CHECK(same(frames("a.mat"), Matrix{{0, 2, 4, 1, 3, 5}}));
  CHECK(same(vectors("a.mat"), Matrix{{0, 2, 4}, {1, 3, 5}}));
  CHECK(same(vectors("a.mat", {"in.vectors_in=columns"}), counting(3, 2)));
  const std::string bytes = read_file(*this / "a.mat");
  put("a.mat", bytes.substr(0, bytes.size() - 8));
  check_mentions(refusal("a.mat"), {"a.mat", "cut short"});
  if (version == MAT_FT_MAT4) return;
  put_mat({{"A", {2, 2, 4}}}, version, compression);
  CHECK(same(frames("a.mat", {"in.start=1", "in.step=2"}), Matrix{{4, 6, 5, 7}, {12, 14, 13, 15}}));
  put_mat({{"A", {1, 2, 3, 2}}}, version, compression);
  CHECK(same(frames("a.mat", {"in.color=true"}), Matrix{{0, 2, 4, 1, 3, 5}, {6, 8, 10, 7, 9, 11}}));
}

TEST_CASE_METHOD(Arrays, "arrays: a MAT header that promises too much is refused") {
  const auto version = GENERATE(MAT_FT_MAT4, MAT_FT_MAT5);
  put_mat({{"A", {2, 3}}}, version);
  const std::string bytes = read_file(*this / "a.mat");
  // The rows, the columns and the length of the name.
  for (const size_t at :
       version == MAT_FT_MAT4 ? std::array{4, 8, 16} : std::array{160, 164, 168}) {
    put("a.mat", std::string(bytes).replace(at, 4, "\xff\xff\xff\x7f"));
    check_mentions(refusal("a.mat"), {"a.mat", "damaged"});
  }
}

TEST_CASE_METHOD(Arrays, "arrays: matio reads the MAT files that are written") {
  mat::write(*this / "a.mat", "dictionary", counting(3, 5));
  mat_t* file = Mat_Open((*this / "a.mat").c_str(), MAT_ACC_RDONLY);
  matvar_t* variable = Mat_VarRead(file, "dictionary");
  REQUIRE(variable != nullptr);
  CHECK(variable->class_type == MAT_C_SINGLE);
  REQUIRE(std::vector(variable->dims, variable->dims + variable->rank) ==
          std::vector<size_t>{3, 5});
  for (size_t i = 0; i < 15; ++i)
    CHECK(static_cast<float*>(variable->data)[i] == counting(3, 5)(i % 3, i / 3));
  Mat_VarFree(variable);
  Mat_Close(file);
}

TEST_CASE_METHOD(Arrays, "arrays: a MAT 7.3 file without MATLAB's own attributes reads too") {
  const hid_t file = H5Fcreate((*this / "a.mat").c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  const std::array<hsize_t, 2> sizes{1, 2};
  const hid_t space = H5Screate_simple(2, sizes.data(), nullptr);
  const hid_t data =
      H5Dcreate2(file, "A", H5T_STD_U8LE, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  H5Dwrite(data, H5T_NATIVE_UCHAR, H5S_ALL, H5S_ALL, H5P_DEFAULT, "\xFF");
  for (const hid_t id : {data, space, file}) H5Idec_ref(id);
  CHECK(same(frames("a.mat"), Matrix{{1, 0}}));
}

TEST_CASE_METHOD(Arrays, "arrays: what is not a stack is explained, with what the file holds") {
  put_mat({{"A", {2, 2}}, {"B", {4, 5, 3}}, {"Z", {2, 2}, true}, {"IMAGES", {64, 2}}}, MAT_FT_MAT5);
  const std::string holds = "A (2 x 2 double), B (4 x 5 x 3 double), Z (2 x 2 complex double)";
  check_mentions(refusal("a.mat"), {"a.mat", "several", "\"variable\"", holds});
  check_mentions(refusal("a.mat", {"in.variable=Z"}), {"\"Z\" is not", holds});
  check_mentions(refusal("a.mat", {"in.variable=Q"}), {"no variable \"Q\"", holds});
  check_mentions(refusal("a.mat", {"in.variable=B"}), {"colour picture", "HWC or HWN", holds});
  CHECK(frames("a.mat", {"in.variable=B", "in.layout=HWN"}).shape(0) == 3);
  check_mentions(refusal("a.mat", {"in.variable=IMAGES"}), {"2 pictures of 8 x 8", holds});
  const Matrix unrolled = frames("a.mat", {"in.variable=IMAGES", "in.shape=8,8"});
  CHECK(unrolled(1, 8 * 2 + 3) == 64 + 8 * 3 + 2);
  check_mentions(failure<ConfigError>(nodes("load_frames", "a.mat"), {"in.layout=HCW"}), {"HCW"});
  put("a.npy", zeros(1000, 64));
  check_mentions(refusal("a.npy"), {"1000 pictures of 8 x 8"});
  put("a.npy", zeros(64 * 64, 10), {64, 64, 10});
  check_mentions(refusal("a.npy"), {"HWN or NHW"});
  check_mentions(refusal("IMAGES.mat"), {"IMAGES.mat", "rctn.org"});
}

TEST_CASE_METHOD(Arrays, "arrays: writing an .npz clears what a killed attempt left") {
  put("a.npz.partial.x1Y2z3", std::string("cut"));
  put("b.npz.partial.x1Y2z3", std::string("another's"));
  write_npz(*this / "a.npz", {{"A", npy_bytes(counting(2, 2))}});
  CHECK(!fs::exists(*this / "a.npz.partial.x1Y2z3"));
  CHECK(fs::exists(*this / "b.npz.partial.x1Y2z3"));
}

TEST_CASE_METHOD(Arrays, "arrays: a changed bit in a compressed file is found") {
  put_mat({{"A", {40, 40}}}, MAT_FT_MAT5, MAT_COMPRESSION_ZLIB);
  write_npz(*this / "a.npz", {{"A", npy_bytes(counting(40, 40))}});
  CHECK(same(vectors("a.npz"), counting(40, 40)));
  for (const char* name : {"a.mat", "a.npz"}) {
    std::string bytes = read_file(*this / name);
    bytes[bytes.size() * 3 / 4] ^= 1;
    put(name, bytes);
    check_mentions(refusal(name), {name, "damaged"});
  }
}

TEST_CASE_METHOD(Arrays, "arrays: every layout and memory order gives the same frames") {
  const std::map<char, size_t> sizes{{'N', 5}, {'H', 2}, {'W', 7}, {'C', 3}};
  const std::map<char, size_t> strides{{'N', 42}, {'H', 21}, {'W', 3}, {'C', 1}};
  const bool fortran = GENERATE(false, true);
  const std::string layout = GENERATE("NHWC", "NCHW", "HWCN", "CWHN", "HNWC", "CNWH");
  const std::string fastest_first = fortran ? layout : std::string(layout.rbegin(), layout.rend());
  std::string data;
  for (size_t i = 0; i < 210; ++i) {
    size_t rest = i;
    size_t value = 0;
    for (const char axis : fastest_first)
      value += std::exchange(rest, rest / sizes.at(axis)) % sizes.at(axis) * strides.at(axis);
    data += static_cast<char>(value);
  }
  std::string shape;
  for (const char axis : layout) shape += fmt::format("{}, ", sizes.at(axis));
  put("a.npy", npy_file("|u1", fortran, shape, data));
  CHECK(largest_difference(frames("a.npy", {"in.color=true", "in.layout=" + layout}),
                           scaled(counting(5, 42), 1 / 255.0F)) < 1e-6);
  CHECK(frames("a.npy", {"in.layout=" + layout})(1, 2) ==
        Approx((48 * 0.299 + 49 * 0.587 + 50 * 0.114) / 255));
}

TEST_CASE_METHOD(Arrays, "arrays: items spread over more than a slab read rightly in any order") {
  const size_t lines = GENERATE(2000, 9000);
  const size_t items = 9'500'000 / lines;
  std::string data(lines * items, '\0');
  for (size_t i = 0; i < data.size(); ++i) data[i] = static_cast<char>(i % 251);
  put("a.npy", npy_file("|u1", false, fmt::format("{}, {}", lines, items), data));
  VectorFile file(*this / "a.npy", {.in_columns = true});
  Matrix one = uninitialized(1, lines);
  for (size_t draw = 0; draw < 12; ++draw) {
    const size_t item = draw % 2 == 0 ? draw : items - draw;
    file.read(item, one);
    for (const size_t line : {size_t{0}, lines / 2, lines - 1})
      CHECK(one(0, line) == (line * items + item) % 251);
  }
}

TEST_CASE_METHOD(Arrays, "arrays: a large .npz entry streams, and can be read again") {
  const size_t rows = 17'000;
  Matrix numbered = zeros(rows, 1024);
  for (size_t i = 0; i < rows; ++i) numbered(i, 0) = i;
  write_npz(*this / "a.npz", {{"A", npy_bytes(numbered)}});
  VectorFile file(*this / "a.npz", {});
  Matrix one = uninitialized(1, 1024);
  for (const size_t item : {size_t{5}, rows - 1, size_t{0}, size_t{900}, size_t{7}, rows - 2}) {
    file.read(item, one);
    CHECK(one(0, 0) == item);
  }
}

TEST_CASE_METHOD(Arrays, "raw: any headerless array, and the presets") {
  put("a.dat", "head\0\1\0\2\0\3\xFF\xFC\0\5\0\6\0\7\0\x08"s);
  Overrides raw{"in.format=raw", "in.dtype=>i2", "in.shape=[2,2]", "in.header_bytes=4",
                "in.memory_order=F"};
  CHECK(same(frames("a.dat", raw), Matrix{{1, 3, 2, -4}, {5, 7, 6, 8}}));
  raw.emplace_back("in.shape=[2,3]");
  check_mentions(refusal("a.dat", raw), {"a.dat", "16 bytes", "2 x 3", "take 12"});
  raw.emplace_back("in.dtype=half a word");
  check_mentions(failure<ConfigError>(nodes("load_frames", "a.dat"), raw),
                 {"half a word", "uint8"});

  std::string chunk(4 * 128 * 128 * 64, '\0');
  put("zebra/chunk10", chunk);
  put("zebra/chunk2", chunk.replace(4 * (128 * 128 + 3 * 128 + 2), 2, "\x3F\x80"));
  put("zebra/notes.txt", "56 chunks"s);
  CHECK(frames("zebra", {"in.format=chunks"})(1, 2 * 128 + 3) == 1);
  CHECK(last.summary("in")["items"] == 128);
  put("zebra/chunk10", chunk.substr(chunk.size() / 2));
  check_mentions(refusal("zebra", {"in.format=chunks"}), {"chunk10", "cut short"});

  put("vh/imk1.IML", std::string(2 * 1024 * 1536, '\0').replace(2 * (1536 + 5), 1, "\x80"));
  CHECK(frames("vh")(0, 1536 + 5) == Approx(32768.0 / 65535));

  const std::string record = "\7" + std::string(3072, '\0').replace(1024 + 32 + 2, 1, "\xFF");
  put("cifar/batch.bin", record);
  CHECK(frames("cifar", {"in.format=cifar", "in.color=true"})(0, 3 * (32 + 2) + 1) == 1);
  check_mentions(read_file(last.folder / "kept/index.csv"), {",\"7\","});
  put("cifar/batch.bin", record + "A" + record.substr(1));
  check_mentions(refusal("cifar", {"in.format=cifar"}), {"batch.bin", "frame 1", "label 65"});
}

TEST_CASE_METHOD(Arrays, "raw: the end of a tiny-images file of full size is reached at once") {
  constexpr std::uint64_t kImages = 79'302'017;
  std::ofstream file(*this / "tiny.bin");
  file.seekp((kImages - 1) * 3072);
  file << std::string(3072, '\0').replace(2048 + 32 + 2, 1, "\xFF") << std::flush;
  const Matrix end = frames(
      "tiny.bin", {"in.format=tiny", "in.color=true", fmt::format("in.start={}", kImages - 2)});
  REQUIRE(end.shape(0) == 2);
  CHECK(end(1, 3 * (2 * 32 + 1) + 2) == 1);
  const std::string few = nodes("load_frames", "tiny.bin") +
                          R"(, "few": {"type": "limit", "input": "in", "count": 50})";
  CHECK(run(few, {"in.format=tiny", "in.order=random", "kept.input=few"}).saved("kept").shape(0) ==
        50);
}

TEST_CASE_METHOD(Arrays, "vectors: the TEXMEX formats") {
  put("a.bvecs", "\2\0\0\0\1\xFF\2\0\0\0\3\4"s);
  CHECK(same(vectors("a.bvecs"), Matrix{{1, 255}, {3, 4}}));
  put("a.fvecs", "\1\0\0\0\0\0\x80\x3F\1\0\0\0\0\0\0\xC0"s);
  CHECK(same(vectors("a.fvecs"), Matrix{{1}, {-2}}));
  put("a.u8bin", "\1\0\0\0\2\0\0\0\5\6"s);
  CHECK(same(vectors("a.u8bin"), Matrix{{5, 6}}));
  for (const std::string& bytes : {"\2\0\0\0\1\2\2\0\0\0\3"s, "\2\0\0\0\1\2\3\0\0\0\3\4"s}) {
    put("a.bvecs", bytes);
    check_mentions(message_of<DataError>([&] { vectors("a.bvecs"); }), {"a.bvecs", "damaged"});
  }
}

TEST_CASE_METHOD(Arrays, "vectors: tables as people save them read like the clean one") {
  const std::string text =
      GENERATE("1.5,-2,3\n4,5,600\n", "\"a\" \"b\" \"c\"\n\"1\" 1.5 -2 3\n\"2\" 4 5 600\n",
               "2024-05-01\nx,y,z\nmm,mm,s\n1.5,-2,3\n4,5,600\n",
               "\xEF\xBB\xBF"
               "1.5,-2,3\r\n4,5,600",
               "a,b,c\r1.5,-2,3\r\r4,5,6e2\r", "Run 3\n\nx;y;z\n1,5;-2;3\n;;\n4;5;600\n",
               "1.5\t-2\t3\t\n4\t5\t600\t\n", "# saved\n  1.5  -2  3\n  4   5  +600\n",
               "\"1,5\",\"-2\",\"3\"\n\"4\",\"5\",\"600\"\n",
               "sep=,\nResults,2024,\n1.5, -2, 3\n4, 5, 600\n", ",0,1,2\n0,1.5,-2,3\n1,4,5,600\n",
               "\"\",\"V1\",\"V2\",\"V3\"\n\"a\",1.5,-2,3\n\"b\",4,5,600\n");
  INFO(text);
  CHECK(same(table(text), Matrix{{1.5, -2, 3}, {4, 5, 600}}));
}

TEST_CASE_METHOD(Arrays, "vectors: a faulty or ambiguous table is explained") {
  check_mentions(table_refusal("1,2,3\n4,5\n"), {"t.CSV", "line 2 has 2", "line 1 has 3"});
  check_mentions(table_refusal("1,,3\n4,5,6\n"), {"line 1, column 2"});
  check_mentions(table_refusal("a,b\n1,2\n3,NaN\n"), {"line 3, column 2", "NaN"});
  for (const std::string row :
       {",,1.5", "NA,NA,NA", "#N/A,5,6", "−1.5,−2.5,3", "x7,y8,9", "nan,nan,nan"}) {
    check_mentions(table_refusal("a,b,c\n" + row + "\n4,5,6\n"), {"line 2, column 1"});
    check_mentions(table_refusal("4,5,6\n" + row + "\n4,5,6\n"), {"line 2, column 1"});
  }
  check_mentions(table_refusal("NA,NA,1.5\n4,5,6\n"), {"line 1, column 1"});
  check_mentions(table_refusal("a,b,c\n1,2,\n4,5,\n"), {"3 columns", "2 values"});
  check_mentions(table_refusal("1,5;2.5\n"), {"one decimal mark"});
  check_mentions(table_refusal("just words\n"), {"no rows of numbers"});
  check_mentions(table_refusal("0,1,2\n7,8,9\n"), {"header_lines"});
  CHECK(same(table("0,1,2\n7,8,9\n", {"in.header_lines=1"}), Matrix{{7, 8, 9}}));
  check_mentions(table_refusal("1,250\t7\n"), {"thousands"});
  CHECK(same(table("1,250\t7\n", {"in.decimal=comma"}), Matrix{{1.25, 7}}));

  std::string long_table;
  for (int i = 0; i < 150'000; ++i) long_table += fmt::format("{},{}\r\n", 2 * i + 5, 2 * i + 6);
  CHECK(same(table(long_table), scaled(counting(150'000, 2), 1, 5)));
}

TEST_CASE_METHOD(Arrays,
                 "arrays: SciPy's public files read alike in every version and byte order") {
  const auto folder = public_data("data/formats");
  if (!folder) return;
  for (const std::string version : {"4.2c_SOL2", "6.1_SOL2", "6.5.1_GLNX86", "7.4_GLNX86"}) {
    CHECK(same(vectors(*folder / ("mat/testmatrix_" + version + ".mat")),
               Matrix{{1, 2, 3, 4, 5}, {2, 0, 0, 0, 0}, {3, 0, 0, 0, 0}}));
  }
  CHECK(frames(*folder / "mat/testhdf5_7.4_GLNX86.mat")(0, 4) == Approx(std::numbers::pi));
  for (const std::string kind : {"struct", "cell", "sparse", "complex"}) {
    check_mentions(refusal(*folder / ("mat/test" + kind + "_7.4_GLNX86.mat")),
                   {"it holds test" + kind});
  }
  const Matrix plain = frames(*folder / "npy/made_u8_c.npy");
  CHECK(same(frames(*folder / "npy/made_deflated.npz", {"in.variable=images"}), plain));
}

}  // namespace
}  // namespace sparseflow::test
