#include "pipeline/matrix.hpp"

#include <numeric>

#include "pipeline/parallel.hpp"

namespace sparseflow {

double values_in(std::span<const size_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
}

bool is_zero(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return value == 0; });
}

void SparseRows::append(const SparseRows& other, size_t begin, size_t end) {
  const size_t first = other.offsets[begin];
  const size_t last = other.offsets[end];
  for (size_t i = begin; i < end; ++i) {
    offsets.push_back(columns.size() + other.offsets[i + 1] - first);
  }
  columns.insert(columns.end(), other.columns.data() + first, other.columns.data() + last);
  values.insert(values.end(), other.values.data() + first, other.values.data() + last);
}

Matrix SparseRows::dense(size_t width) const {
  Matrix result = zeros(rows(), width);
  for (size_t i = 0; i < rows(); ++i) {
    const auto target = row(result, i);
    for (size_t k = offsets[i]; k < offsets[i + 1]; ++k) target[columns[k]] = values[k];
  }
  return result;
}

SparseRows SparseRows::transposed(size_t width) const {
  SparseRows result{std::vector<std::uint64_t>(width + 1), columns, values};
  for (const auto column : columns) ++result.offsets[column + 1];
  std::partial_sum(result.offsets.begin(), result.offsets.end(), result.offsets.begin());
  std::vector<std::uint64_t> next = result.offsets;
  for (size_t i = 0; i < rows(); ++i) {
    for (size_t k = offsets[i]; k < offsets[i + 1]; ++k) {
      const size_t at = next[columns[k]]++;
      result.columns[at] = static_cast<std::uint32_t>(i);
      result.values[at] = values[k];
    }
  }
  return result;
}

SparseRows rows_in_blocks(size_t count, size_t block,
                          const std::function<SparseRows(size_t, size_t)>& make) {
  std::vector<SparseRows> parts((count + block - 1) / block);
  for_blocks(count, block,
             [&](size_t begin, size_t end) { parts[begin / block] = make(begin, end); });
  if (parts.size() == 1) return std::move(parts.front());
  size_t entries = 0;
  for (const SparseRows& part : parts) entries += part.values.size();
  SparseRows all;
  all.reserve(entries);
  for (const SparseRows& part : parts) all.append(part, 0, part.rows());
  return all;
}

}  // namespace sparseflow
