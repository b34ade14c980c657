#include <fmt/format.h>

#include <algorithm>

#include "nodes/files/mat.hpp"
#include "pipeline/files.hpp"

namespace sparseflow::mat {
namespace {

template <size_t kCount>
std::uint32_t number_of(const std::array<const char*, kCount>& names, std::string_view name) {
  return std::ranges::find(names, name) - names.begin();
}

std::string words(std::uint32_t first, std::uint32_t second) {
  const std::array both{first, second};
  return std::string(bytes_of(both.data(), both.size()));
}

std::string field(std::string_view type, std::string_view bytes) {
  return words(number_of(kNumberTypes, type), bytes.size())
      .append(bytes)
      .append(-bytes.size() % 8, '\0');
}

}  // namespace

void write(const std::filesystem::path& path, const std::string& name, const Matrix& matrix) {
  const ConstView values = matrix;
  std::vector<float> columns(matrix.size());
  for (size_t j = 0; j < values.cols; ++j) {
    for (size_t i = 0; i < values.rows; ++i) columns[j * values.rows + i] = values(i, j);
  }
  const std::string body = field("u4", words(number_of(kClasses, "single"), 0)) +
                           field("i4", words(values.rows, values.cols)) + field("i1", name) +
                           field("f4", bytes_of(columns.data(), columns.size()));
  OutputFile file(path);
  file.append(fmt::format("{:<124}{}", "MATLAB 5.0 MAT-file, written by sparseflow", kVersion5));
  file.append(words(kMatrix, body.size()));
  file.append(body);
  file.commit();
}

}  // namespace sparseflow::mat
