#include "tests/support/support.hpp"

#include <hwy/targets.h>
#include <sys/wait.h>

#include "nodes/files/npy.hpp"
#include "nodes/files/vector_file.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow::test {

Matrix random_matrix(size_t rows, size_t cols, std::uint64_t seed) {
  Random random(seed);
  Matrix matrix = uninitialized(rows, cols);
  for (float& value : matrix) value = static_cast<float>(random.normal());
  return matrix;
}

Matrix unit_rows(Matrix matrix) {
  for (size_t i = 0; i < matrix.shape(0); ++i) {
    scale(static_cast<float>(1 / std::sqrt(squared_length(row(matrix, i)))), row(matrix, i));
  }
  return matrix;
}

Matrix scaled(Matrix matrix, float factor, float offset) {
  for (float& value : matrix) value = value * factor + offset;
  return matrix;
}

Matrix rows_of(const Matrix& matrix, size_t begin, size_t end) {
  Matrix part = uninitialized(end - begin, matrix.shape(1));
  std::copy_n(matrix.data() + begin * matrix.shape(1), part.size(), part.data());
  return part;
}

Matrix read_matrix(const fs::path& file) { return VectorFile(file, {}).read_all(); }

std::string npy_file(const std::string& type, bool fortran, const std::string& shape,
                     std::string_view data) {
  const std::string text = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n",
                                       type, fortran ? "True" : "False", shape);
  return (std::string("\x93NUMPY\x01") + '\0' + static_cast<char>(text.size()) + '\0' + text)
      .append(data);
}

Matrix read_items(const fs::path& file) {
  Slices items(open_npy(std::make_unique<FileBytes>(file)), 0);
  Matrix matrix = uninitialized(items.count(), items.length());
  items.read(0, items.count(), matrix.data());
  return matrix;
}

double largest_difference(const Matrix& a, const Matrix& b) {
  REQUIRE(a.shape() == b.shape());
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double difference = std::abs(static_cast<double>(a.data()[i]) - b.data()[i]);
    largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
  }
  return largest;
}

void for_each_simd_level(const std::function<void()>& body) {
  struct Restore {
    ~Restore() { hwy::SetSupportedTargetsForTest(0); }
  } const restore;
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    INFO("SIMD level " << simd_level());
    REQUIRE(simd_level() == hwy::TargetName(target));
    body();
  }
}

std::optional<fs::path> public_data(const std::string& relative) {
  const char* root = std::getenv("SPARSEFLOW_TEST_DATA");
  if (root != nullptr) return fs::path(root) / relative;
  WARN("skipped: SPARSEFLOW_TEST_DATA is not set");
  return std::nullopt;
}

void check_mentions(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    INFO("\"" << part << "\" in: " << text);
    CHECK(text.find(part) != std::string::npos);
  }
}

std::map<std::string, std::string> Output::results() const {
  std::map<std::string, std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_directory() || entry.path().filename() == "report.html") continue;
    files[entry.path().lexically_relative(folder)] = std::to_string(stable_hash(read_file(entry)));
  }
  Json nodes = json(kSummaryFile)["nodes"];
  for (Json& node : nodes) node.erase("busy_seconds");
  files[kSummaryFile] = json_text(nodes);
  return files;
}

Workspace::Workspace() {
  std::string pattern = fs::temp_directory_path() / "sparseflow-test-XXXXXX";
  REQUIRE(::mkdtemp(pattern.data()) != nullptr);
  root_ = fs::canonical(pattern);
}

Workspace::~Workspace() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

void Workspace::put(const std::string& name, const Matrix& matrix) const {
  write_npy(root_ / name, matrix);
}

void Workspace::put(const std::string& name, const std::string& bytes) const {
  write_file(root_ / name, bytes);
}

void Workspace::put(const std::string& name, const Matrix& values,
                    const std::vector<size_t>& shape) const {
  put(name, npy_header(shape).append(bytes_of(values.data(), values.size())));
}

int Shell::call(const std::string& arguments, const std::string& before) {
  const std::string command =
      fmt::format("cd '{}' && {} '{}' {} >stdout 2>stderr", (*this / "").string(), before,
                  SPARSEFLOW_PROGRAM, arguments);
  const int status = std::system(command.c_str());
  out = read_file(*this / "stdout");
  err = read_file(*this / "stderr");
  return WEXITSTATUS(status);
}

Config Workspace::config(const std::string& nodes,
                         const std::vector<std::string>& overrides) const {
  std::vector<std::string> all = standing_overrides;
  all.insert(all.end(), overrides.begin(), overrides.end());
  return parse_config(R"({"nodes": {)" + nodes + "}}", registry, root_, all);
}

Output Workspace::run(const std::string& nodes, const std::vector<std::string>& overrides,
                      RunOptions options) {
  if (options.out.empty()) options.out = new_folder();
  Pipeline pipeline(config(nodes, overrides));
  sparseflow::run(pipeline, options);
  return {options.out};
}

Output Workspace::run_in_pieces(const std::string& nodes, const std::vector<std::string>& overrides,
                                int& stops) {
  RunOptions options{.out = new_folder(), .resume = true, .max_seconds = 0};
  for (stops = 0; !fs::exists(options.out / kSummaryFile); ++stops) {
    REQUIRE(stops < 5000);
    options.threads = 1 + stops % 3;
    run(nodes, overrides, options);
  }
  return {options.out};
}

}  // namespace sparseflow::test
