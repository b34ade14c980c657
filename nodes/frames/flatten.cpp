#include <algorithm>

#include "nodes/builtin.hpp"
#include "nodes/frames/cutting.hpp"

namespace sparseflow {
namespace {

class Flatten final : public Transform {
 public:
  explicit Flatten(Setup& setup) : input_(setup.input) {
    const std::vector<size_t>& shape = input_.shape;
    if (shape.at(0) == 0) {
      throw ConfigError(
          "the size of a live source's frames is not known ahead; put a resize node with "
          "\"width\" and \"height\" above it");
    }
    describe_cut(setup, shape, shape[0] * shape[1] * shape[2], 1);
    setup.output.regular = true;
  }

  Chunk apply(const Chunk& input, Position /*position*/) const override {
    const Frame& frame = *std::get<FramePtr>(input);
    if (!std::ranges::equal(frame.pixels.shape(), input_.shape)) {
      throw DataError(
          "it needs frames of one size, but {} is {} x {} and the first is {} x {}; resize them",
          input_.file_of(frame.origin), frame.pixels.shape(1), frame.pixels.shape(0),
          input_.shape[1], input_.shape[0]);
    }
    Vectors vector(1, frame.pixels.size());
    std::ranges::copy(frame.values(), vector.values.data());
    vector.origins[0] = patch_origin(frame, 0, 0, 0, true);
    return share(std::move(vector));
  }

 private:
  Stream input_;
};

}  // namespace

NodeType flatten_type() {
  return {.name = "flatten",
          .help = "Makes one vector of each frame.",
          .inputs = {Kind::frames},
          .output = Kind::vectors,
          .create = construct<Flatten>};
}

}  // namespace sparseflow
