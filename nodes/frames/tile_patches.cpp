#include "nodes/builtin.hpp"
#include "nodes/frames/cutting.hpp"

namespace sparseflow {
namespace {

class TilePatches final : public Transform {
 public:
  explicit TilePatches(Setup& setup)
      : size_(setup.params().integer("size")),
        stride_(setup.params().integer("stride")),
        dimension_(size_ * size_ * setup.input.shape.at(2)),
        per_part_(vectors_per_chunk(dimension_)),
        fit_(setup.input, size_, fmt::format("a tile of size {}", size_)) {
    const std::vector<size_t>& shape = setup.input.shape;
    describe_cut(setup, {size_, size_, shape[2]}, dimension_, along(shape[0]) * along(shape[1]));
  }

  size_t parts(const Chunk& input) const override {
    const Frame& frame = *std::get<FramePtr>(input);
    return (along(frame.pixels.shape(0)) * along(frame.pixels.shape(1)) + per_part_ - 1) /
           per_part_;
  }

  Chunk apply(const Chunk& input, Position position) const override {
    const Frame& frame = *std::get<FramePtr>(input);
    fit_.check(frame);
    const size_t across = along(frame.pixels.shape(1));
    const size_t count = along(frame.pixels.shape(0)) * across;
    const size_t first = position.part * per_part_;
    Vectors tiles(std::min(per_part_, count - first), dimension_);
    for (size_t i = 0; i < tiles.size(); ++i) {
      const size_t tile = first + i;
      tiles.origins[i] =
          patch_origin(frame, std::min(tile / across * stride_, frame.pixels.shape(0) - size_),
                       std::min(tile % across * stride_, frame.pixels.shape(1) - size_), size_,
                       tile + 1 == count);
      copy_patch(frame, tiles.origins[i], row(tiles.values, i).data());
    }
    return share(std::move(tiles));
  }

 private:
  /// The tiles along an axis, of which the last ends at the edge.
  size_t along(size_t side) const {
    return (std::max(side, size_) - size_ + stride_ - 1) / stride_ + 1;
  }

  size_t size_;
  size_t stride_;
  size_t dimension_;
  size_t per_part_;
  FrameFit fit_;
};

}  // namespace

NodeType tile_patches_type() {
  return {
      .name = "tile_patches",
      .help =
          "Cuts square patches on a grid, row by row, whose last row and column end at the edge.",
      .inputs = {Kind::frames},
      .output = Kind::vectors,
      .params = {Param::integer("size", 1, 4096, "A patch's side, in pixels.").with_default(8),
                 Param::integer("stride", 1, 1 << 20, "Pixels from one patch to the next.")
                     .with_default(1)},
      .create = construct<TilePatches>};
}

}  // namespace sparseflow
