#include "pipeline/team/parcel.hpp"

#include "pipeline/error.hpp"
#include "pipeline/files.hpp"

namespace sparseflow {
namespace {

/// Marks a parcel's first byte. One without it was spooled beside a checkpoint before format 4, and
/// has shorter origins.
constexpr char kWholeOrigins = 0x40;

struct Packer {
  std::string bytes;

  template <class T>
  void values(const T* data, size_t count) {
    bytes += bytes_of(data, count);
  }
  template <class Shape, class Resize>
  void sizes(const Shape& shape, Resize /*resize*/) {
    values(&shape, 1);
  }
};

struct Unpacker {
  std::string_view bytes;
  size_t origin_size;

  void values(Origin* origins, size_t count) {
    for (size_t i = 0; i < count; ++i) values(reinterpret_cast<char*>(&origins[i]), origin_size);
  }
  template <class T>
  void values(T* data, size_t count) {
    if (count > bytes.size() / sizeof(T)) throw DataError("another rank's data is cut short");
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(data), count * sizeof(T)));
  }
  template <class Shape, class Resize>
  void sizes(Shape shape, Resize resize) {
    values(&shape, 1);
    resize(shape);
  }
};

/// Vectors and xtensor's arrays, each after its size.
template <class Way, class... Containers>
void carry(Way& way, Containers&... containers) {
  const auto one = [&](auto& container) {
    const auto resize = [&]([[maybe_unused]] const auto& size) {
      if constexpr (std::is_same_v<Way, Unpacker>) container.resize(size);
    };
    if constexpr (requires { container.shape(); }) {
      way.sizes(container.shape(), resize);
    } else {
      way.sizes(container.size(), resize);
    }
    way.values(container.data(), container.size());
  };
  (one(containers), ...);
}

}  // namespace

std::string pack(const Chunk& chunk) {
  Packer packer{std::string(1, static_cast<char>(chunk.index() | kWholeOrigins))};
  if (const auto* frame = std::get_if<FramePtr>(&chunk)) {
    packer.values(&(*frame)->origin, 1);
    carry(packer, (*frame)->pixels);
    return std::move(packer.bytes);
  }
  const auto* codes = std::get_if<CodesPtr>(&chunk);
  const Vectors& vectors = codes != nullptr ? *(*codes)->samples : *std::get<VectorsPtr>(chunk);
  carry(packer, vectors.values, vectors.origins);
  if (codes != nullptr) {
    const SparseRows& rows = (*codes)->coefficients;
    carry(packer, rows.offsets, rows.columns, rows.values, (*codes)->errors);
  }
  return std::move(packer.bytes);
}

Chunk unpack(std::string_view bytes) {
  const int kind = bytes.at(0) & ~kWholeOrigins;
  Unpacker unpacker{bytes.substr(1), kind == bytes[0] ? kFormat3OriginSize : sizeof(Origin)};
  if (kind == 0) {
    Frame frame;
    unpacker.values(&frame.origin, 1);
    carry(unpacker, frame.pixels);
    return share(std::move(frame));
  }
  Vectors vectors;
  carry(unpacker, vectors.values, vectors.origins);
  if (kind == 1) return share(std::move(vectors));
  Codes codes;
  codes.samples = share(std::move(vectors));
  SparseRows& rows = codes.coefficients;
  carry(unpacker, rows.offsets, rows.columns, rows.values, codes.errors);
  return share(std::move(codes));
}

}  // namespace sparseflow
