#include "nodes/files/vector_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <map>

#include "nodes/numeric/kernels.hpp"
#include "pipeline/items.hpp"

namespace sparseflow {
namespace {

std::array<std::uint32_t, 2> first_words(Bytes& bytes) {
  std::array<std::uint32_t, 2> words{};
  bytes.start(sizeof words).copy(reinterpret_cast<char*>(words.data()), sizeof words);
  return words;
}

/// TEXMEX's formats: each vector has its length in front.
std::unique_ptr<Array> open_vecs(std::unique_ptr<Bytes> bytes, NumberType type) {
  const std::uint32_t length = first_words(*bytes)[0];
  const size_t record = sizeof length + length * type.size;
  if (bytes->size() % record != 0) {
    throw DataError(
        "it is damaged or cut short: its {} bytes are not a whole number of vectors of {} values",
        bytes->size(), length);
  }
  const auto inspect = [length](std::uint64_t position, std::string_view prefix) {
    if (prefix == bytes_of(&length, 1)) return;
    throw DataError(
        "it is damaged: vector {} (counted from 0) does not have the first one's length of {}",
        position, length);
  };
  const std::vector<size_t> shape{bytes->size() / record, length};
  return std::make_unique<BinaryArray>(std::move(bytes), 0, type, shape, false,
                                       BinaryArray::Prefix{sizeof length, inspect});
}

std::unique_ptr<Array> open_matrix(const std::string& path, std::unique_ptr<Bytes> bytes,
                                   const VectorFile::Options& options) {
  if (bytes->size() == 0) throw DataError("it is empty");
  const std::string extension = extension_of(path);
  static const std::map<std::string, std::string> types{
      {".fvecs", "f4"}, {".bvecs", "u1"}, {".ivecs", "i4"}, {".fbin", "f4"}, {".u8bin", "u1"}};
  if (const auto type = NumberType::named(types.contains(extension) ? types.at(extension) : "")) {
    if (extension.ends_with("vecs")) return open_vecs(std::move(bytes), *type);
    const auto sizes = first_words(*bytes);
    return std::make_unique<BinaryArray>(std::move(bytes), sizeof sizes, *type,
                                         std::vector<size_t>{sizes[0], sizes[1]}, false,
                                         BinaryArray::Prefix());
  }
  if (auto array = open_array(path, bytes->start(16), options.variable)) return array;
  if (extension == ".csv" || extension == ".tsv" || extension == ".txt")
    return open_csv(path, options.csv);
  throw DataError("it is not {}", VectorFile::kKinds);
}

Slices open_slices(const std::string& path, const VectorFile::Options& options,
                   std::string& header_hash) {
  auto bytes = std::make_unique<FileBytes>(path);
  return with_context(path, [&] {
    auto array = open_matrix(path, std::move(bytes), options);
    header_hash = array->header_hash;
    const size_t rank = array->shape.size();
    if (rank == 0 || rank > 2) {
      throw DataError("its shape is ({}), but it must be a matrix of vectors; {}",
                      fmt::join(array->shape, ", "), array->contents);
    }
    Slices slices(std::move(array), rank == 1 || options.in_columns ? 1 : 0);
    if (slices.length() == 0 || slices.length() > kMaxDimension) {
      throw DataError("its vectors have {} values, but must have from 1 to {}", slices.length(),
                      kMaxDimension);
    }
    return slices;
  });
}

}  // namespace

VectorFile::VectorFile(const std::string& path, const Options& options)
    : path_(path), slices_(open_slices(path, options, header_hash_)) {}

void VectorFile::read(size_t first, View out) {
  with_context(path_, [&] { slices_.read(first, out.rows, out.data); });
}

Matrix VectorFile::read_all() {
  Matrix all = uninitialized(count(), dimension());
  read(0, all);
  const size_t bad = first_not_finite({all.data(), all.size()});
  if (bad < all.size()) throw not_finite(bad, all.data()[bad]);
  return all;
}

DataError VectorFile::not_finite(size_t index, float value) const {
  return DataError("{}: value {} of vector {} (both counted from 0) is {}", path_,
                   index % dimension(), index / dimension(),
                   std::isnan(value) ? "NaN" : "infinite, or too large for float32");
}

}  // namespace sparseflow
