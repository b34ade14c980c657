#include "pipeline/items.hpp"

#include <algorithm>
#include <array>

namespace sparseflow {
namespace {

VectorsPtr first_vectors(const Vectors& vectors, size_t count) {
  Vectors head(count, vectors.values.shape(1));
  head.copy_from(vectors, 0, 0, count);
  return share(std::move(head));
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
  if (count >= item_count(chunk)) return chunk;
  if (const auto* vectors = std::get_if<VectorsPtr>(&chunk)) return first_vectors(**vectors, count);
  const Codes& codes = *std::get<CodesPtr>(chunk);
  Codes head;
  head.samples = first_vectors(*codes.samples, count);
  head.dictionary = codes.dictionary;
  head.coefficients.append(codes.coefficients, 0, count);
  head.errors.assign(codes.errors.data(), codes.errors.data() + count);
  return share(std::move(head));
}

size_t vectors_per_chunk(size_t dimension) {
  constexpr size_t kValues = size_t{1} << 16;  // 256 KiB: a chunk stays in cache between nodes.
  return std::clamp<size_t>(kValues / dimension, 16, 1024);
}

}  // namespace sparseflow
