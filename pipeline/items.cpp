#include "pipeline/items.hpp"

#include <algorithm>
#include <array>

#include "pipeline/files.hpp"
#include "pipeline/random.hpp"

namespace sparseflow {
namespace {

/// Every `stride`th vector from `first` on, `count` in all.
VectorsPtr picked(const Vectors& vectors, size_t first, size_t count, size_t stride) {
  Vectors part(count, vectors.values.shape(1));
  for (size_t i = 0; i < count; ++i) part.copy_from(vectors, first + i * stride, i);
  return share(std::move(part));
}

CodesPtr picked(const Codes& codes, size_t first, size_t count, size_t stride) {
  Codes part;
  part.samples = picked(*codes.samples, first, count, stride);
  part.dictionary = codes.dictionary;
  for (size_t i = first; i < first + count * stride; i += stride) {
    part.coefficients.append(codes.coefficients, i, i + 1);
    part.errors.push_back(codes.errors.at(i));
  }
  return share(std::move(part));
}

}  // namespace

std::string_view name_of(Kind kind) {
  constexpr std::array names{"nothing", "frames", "vectors", "codes", "a dictionary"};
  return names.at(static_cast<size_t>(kind));
}

void Vectors::copy_from(const Vectors& source, size_t from, size_t to, size_t count) {
  const size_t dimension = values.shape(1);
  std::copy_n(source.values.data() + from * dimension, count * dimension,
              values.data() + to * dimension);
  std::copy_n(source.origins.data() + from, count, origins.data() + to);
}

size_t item_count(const Chunk& chunk) {
  if (const auto* vectors = std::get_if<VectorsPtr>(&chunk)) return (*vectors)->size();
  if (const auto* codes = std::get_if<CodesPtr>(&chunk)) return (*codes)->samples->size();
  return std::get<FramePtr>(chunk) ? 1 : 0;
}

Chunk first_items(const Chunk& chunk, size_t count) {
  return items_between(chunk, 0, std::min(count, item_count(chunk)));
}

Chunk items_between(const Chunk& chunk, size_t begin, size_t end) {
  if (end - begin == item_count(chunk)) return chunk;
  if (const auto* vectors = std::get_if<VectorsPtr>(&chunk))
    return picked(**vectors, begin, end - begin, 1);
  return picked(*std::get<CodesPtr>(chunk), begin, end - begin, 1);
}

std::span<const Origin> origins_of(const Chunk& chunk) {
  if (const auto* vectors = std::get_if<VectorsPtr>(&chunk)) return (*vectors)->origins;
  if (const auto* codes = std::get_if<CodesPtr>(&chunk)) return (*codes)->samples->origins;
  return {&std::get<FramePtr>(chunk)->origin, 1};
}

CodesPtr excerpt(const Codes& codes, size_t count) {
  const size_t rows = std::min(codes.coefficients.rows(), codes.errors.size());
  return picked(codes, 0, std::min(count, rows), std::max<size_t>(1, rows / count));
}

std::uint64_t hash_of(const Matrix& matrix) {
  return stable_hash(bytes_of(matrix.data(), matrix.size()));
}

size_t vectors_per_chunk(size_t dimension) {
  constexpr size_t kValues = size_t{1} << 16;  // 256 KiB: a chunk stays in cache between nodes.
  return std::clamp<size_t>(kValues / dimension, 16, 1024);
}

}  // namespace sparseflow
