#pragma once

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
using Catch::Approx;
#else
#include <catch2/catch.hpp>
#endif

#include "nodes/builtin.hpp"
#include "pipeline/files.hpp"
#include "pipeline/json.hpp"
#include "pipeline/run.hpp"

namespace sparseflow::test {

namespace fs = std::filesystem;

Matrix random_matrix(size_t rows, size_t cols, std::uint64_t seed);
Matrix unit_rows(Matrix matrix);
Matrix scaled(Matrix matrix, float factor, float offset = 0);
Matrix rows_of(const Matrix& matrix, size_t begin, size_t end);
Matrix read_matrix(const fs::path& file);
double largest_difference(const Matrix& a, const Matrix& b);
/// xtensor's operators would capture Catch2's own in `CHECK(a == b)`.
inline bool same(const Matrix& a, const Matrix& b) { return a == b; }

/// A .npy file with this header and these bytes. `shape` is such as "2, 3".
std::string npy_file(const std::string& type, bool fortran, const std::string& shape,
                     std::string_view data);
/// Each position of a .npy file's first axis as a row.
Matrix read_items(const fs::path& file);

/// Runs `body` at each SIMD level that this build and CPU have.
void for_each_simd_level(const std::function<void()>& body);

/// A file of the optional public test data. Without that data, says that the test is skipped.
std::optional<fs::path> public_data(const std::string& relative);

/// The message of the `Error` that `body` must throw.
template <class Error>
std::string message_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

/// Checks that `text` has each of the `parts`.
void check_mentions(const std::string& text, const std::vector<std::string>& parts);

/// A finished run's folder.
struct Output {
  fs::path folder;

  Matrix saved(const std::string& node) const { return read_items(folder / node / "data.npy"); }
  Matrix dictionary(const std::string& node) const {
    return read_matrix(folder / node / "dictionary.npy");
  }
  Json json(const std::string& file) const { return parse_json(read_file(folder / file)); }
  Json summary(const std::string& node) const { return json(kSummaryFile)["nodes"][node]; }
  /// The bytes of every file that must not depend on timing.
  std::map<std::string, std::string> results() const;
};

/// A temporary folder in which pipelines run. A config is given as the members of its "nodes".
class Workspace {
 public:
  Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  fs::path operator/(const std::string& name) const { return root_ / name; }
  void put(const std::string& name, const Matrix& matrix) const;
  void put(const std::string& name, const std::string& bytes) const;
  /// The values as a .npy array of this shape.
  void put(const std::string& name, const Matrix& values, const std::vector<size_t>& shape) const;

  Config config(const std::string& nodes, const std::vector<std::string>& overrides = {}) const;
  Output run(const std::string& nodes, const std::vector<std::string>& overrides = {},
             RunOptions options = {});
  /// Stops as early as it can and resumes, with changing threads. Counts the stops.
  Output run_in_pieces(const std::string& nodes, const std::vector<std::string>& overrides,
                       int& stops);

  /// The message with which opening or running the pipeline fails.
  template <class Error>
  std::string failure(const std::string& nodes, const std::vector<std::string>& overrides = {}) {
    return message_of<Error>([&] { run(nodes, overrides); });
  }

  Registry registry = builtin_nodes();
  std::vector<std::string> standing_overrides;  ///< Go before those of every call.

 private:
  fs::path new_folder() { return root_ / fmt::format("out{}", ++runs_); }

  fs::path root_;
  int runs_ = 0;
};

/// The shipped movie config as an argument, and the same with settings that make it quick.
inline const std::string kMovie = "'" SPARSEFLOW_SOURCE_DIR "/configs/movie.json'";
inline const std::string kSmallMovie = kMovie + " --set patches.size=6 --set patches.per_frame=10" +
                                       " --set subspaces.atoms=32 --set codebook.atoms=16";

/// One that is learning from its first frames on, and does not end.
inline const std::string kEndlessMovie = kSmallMovie +
                                         " --set patches.per_frame=2000 --set movie.repeat=1000000 "
                                         "--set movie.total=1e8 --set fewer.count=1e11";

/// A workspace in which the program itself is called.
struct Shell : Workspace {
  /// Runs `before sparseflow arguments` there, and returns its exit status.
  int call(const std::string& arguments, const std::string& before = "");

  std::string out;
  std::string err;
};

}  // namespace sparseflow::test
