#pragma once

#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include "pipeline/matrix.hpp"

namespace sparseflow {

/// The limits on the pixels in a frame, and on the length of a vector.
constexpr size_t kMaxPixels = size_t{1} << 30;
constexpr size_t kMaxDimension = size_t{1} << 20;

/// What an edge carries.
enum class Kind { none, frames, vectors, codes, dictionary };

std::string_view name_of(Kind kind);

/// Where a frame or vector came from. Checkpoints store this layout.
struct Origin {
  std::uint64_t frame = 0;  ///< The frame's (or a loaded vector's) position in its file.
  std::uint32_t file = 0;   ///< Index into the stream's `Catalog::files`.
  std::int32_t label = -1;  ///< Index into `Catalog::labels`, or -1.
  std::uint32_t row = 0;    ///< A patch's top left pixel.
  std::uint32_t column = 0;
  float offset = 0;  ///< The vector as it was cut is `offset + scale * values`.
  float scale = 1;
  /// Equal for two frames in a row only if the second follows the first in one movie or stack.
  std::uint64_t clip = 0;
  float mapped_offset = 0;  ///< The same as `offset` and `scale`, below a `LinearMap`.
  float mapped_scale = 1;
  std::uint32_t height = 0;  ///< Of the frame that a vector was cut from.
  std::uint32_t width = 0;
  std::uint32_t size = 0;  ///< A patch's side, or 0 for a whole frame.
  std::uint32_t last = 0;  ///< 1 for the last vector that was cut from its frame.
  /// The number of its frame, or run of loaded vectors, in the source's stream. Of N ranks, rank r
  /// has the turns r, r + N and so on.
  std::uint64_t turn = 0;
  /// If the noise in the values was estimated: the size under which a coefficient is taken for it.
  float threshold = 0;
  /// The whole number in the file that a pixel value of 1 stands for, where that is a 16-bit still
  /// or array. A camera with fewer bits leaves most of that range unused.
  float white = 1;
};

constexpr size_t kFormat3OriginSize = offsetof(Origin, threshold);

struct Frame {
  xt::xtensor<float, 3> pixels;  ///< Row, column, channel.
  Origin origin;

  /// A frame whose pixels are not yet set.
  static Frame blank(size_t rows, size_t cols, size_t channels, const Origin& origin = {}) {
    return {xt::xtensor<float, 3>::from_shape({rows, cols, channels}), origin};
  }
  std::span<float> values() { return {pixels.data(), pixels.size()}; }
  std::span<const float> values() const { return {pixels.data(), pixels.size()}; }
};

struct Vectors {
  Matrix values;
  std::vector<Origin> origins;

  Vectors() = default;
  /// `count` vectors whose values are not yet set.
  Vectors(size_t count, size_t dimension)
      : values(uninitialized(count, dimension)), origins(count) {}

  size_t size() const { return origins.size(); }
  /// Copies `count` of the vectors of `source`, from `from` on, to position `to`.
  void copy_from(const Vectors& source, size_t from, size_t to, size_t count = 1);
};

/// Undoes a fitted change of basis: the vector that went in is `mean + values · directions`.
struct LinearMap {
  Matrix mean = zeros(0, 0);  ///< One row, whose length is known before the fit.
  Matrix directions = zeros(0, 0);
};

/// An immutable snapshot of a dictionary.
struct Dictionary {
  Matrix atoms;
  size_t group_size = 1;
  /// The size of the training samples, where the learner measured it: a typical length for LLC, and
  /// for subspaces the value of a left-out λ.
  double scale = 1;
};

using FramePtr = std::shared_ptr<const Frame>;
using VectorsPtr = std::shared_ptr<const Vectors>;
using DictionaryPtr = std::shared_ptr<const Dictionary>;

struct Codes {
  VectorsPtr samples;
  DictionaryPtr dictionary;  ///< The snapshot that the coefficients refer to.
  SparseRows coefficients;
  std::vector<float> errors;  ///< Each sample's residual length.
  /// A coder's own copy of the batch in an accelerator's memory, for the learner that it feeds.
  /// If nothing else reads them, `coefficients` then has only the first few rows.
  /// A learner empties its inbox before a checkpoint, so this is never saved.
  std::shared_ptr<const void> on_device;
  /// Each sample less its reconstruction, if the coder has them at hand. They are kept only
  /// until its learner has summed the batch.
  Matrix residuals = zeros(0, 0);
  /// What `Learner::summarize` made of the batch, if it has been called.
  std::vector<float> sums{};
};

using CodesPtr = std::shared_ptr<const Codes>;

/// The unit that travels on an edge: one frame, or a bounded run of vectors or codes.
using Chunk = std::variant<FramePtr, VectorsPtr, CodesPtr>;

/// The number of frames, vectors or codes in a chunk.
size_t item_count(const Chunk& chunk);

/// The first `count` items of a chunk; `count` is at least 1.
Chunk first_items(const Chunk& chunk, size_t count);
/// At least one item, and no more than there are.
Chunk items_between(const Chunk& chunk, size_t begin, size_t end);

std::span<const Origin> origins_of(const Chunk& chunk);

/// Up to `count` of the codes, evenly spaced.
CodesPtr excerpt(const Codes& codes, size_t count);

/// A hash of the values that is the same in every build.
std::uint64_t hash_of(const Matrix& matrix);

/// How many vectors of this length a node should put in one chunk.
size_t vectors_per_chunk(size_t dimension);

template <class Item>
std::shared_ptr<const Item> share(Item item) {
  return std::make_shared<const Item>(std::move(item));
}

}  // namespace sparseflow
