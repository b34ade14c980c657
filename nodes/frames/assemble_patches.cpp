#include <algorithm>

#include "nodes/builtin.hpp"
#include "nodes/frames/cutting.hpp"

namespace sparseflow {
namespace {

void check_tiles(const Setup& setup) {
  require_whole_frames(setup);
  const Stream& input = setup.input;
  const Params& cutter =
      std::ranges::find(setup.upstream.rbegin(), setup.upstream.rend(), input.cut_by, &Step::type)
          ->params;
  if (input.cut_by != "flatten" &&
      (input.cut_by != "tile_patches" || cutter.integer("stride") > cutter.integer("size"))) {
    throw ConfigError(
        "it needs patches that cover every pixel: those of flatten, or of tile_patches with a "
        "stride of at most their size");
  }
  if (input.shape.empty() || input.dimension != input.shape[0] * input.shape[1] * input.shape[2]) {
    throw ConfigError(
        R"(the vectors of "{}" are no longer pixels; feed it from a reconstruct node)",
        setup.step.params.text("input"));
  }
}

class AssemblePatches final : public Stateful {
 public:
  explicit AssemblePatches(Setup& setup) : tile_(setup.input.shape) {
    check_tiles(setup);
    setup.spread = Spread::local;
    setup.output.shape = setup.input.frame_shape;
    setup.output.maps.clear();
    setup.output.cut_by.clear();
    setup.output.multiply_items(1 / setup.input.per_turn);
    setup.output.regular = true;
    setup.memory.state = setup.output.item_bytes();
  }

  void push(const Chunk& input) override {
    tiles_ = std::get<VectorsPtr>(input);
    next_ = 0;
  }

  std::optional<Chunk> pull() override {
    while (tiles_ && next_ < tiles_->size()) {
      const Origin& origin = tiles_->origins[next_];
      add(origin, row(tiles_->values, next_++).data());
      if (origin.last != 0) return share(averaged(origin));
    }
    tiles_ = nullptr;
    return std::nullopt;
  }

  void persist(Archive& archive) override {
    archive("tiles", tiles_);
    archive("next", next_);
    archive("sums", sums_);
    archive("tops", tops_);
    archive("lefts", lefts_);
  }

 private:
  void add(const Origin& origin, const float* values) {
    const size_t line = tile_[1] * tile_[2];
    if (tops_.empty()) sums_ = xt::xtensor<float, 3>({origin.height, origin.width, tile_[2]}, 0.0F);
    // The tiles are a grid, so a pixel's count is that of its row times that of its column.
    if (origin.column == 0) tops_.push_back(origin.row);
    if (origin.row == 0) lefts_.push_back(origin.column);
    for (size_t y = 0; y < tile_[0]; ++y) {
      float* sum = &sums_(origin.row + y, origin.column, 0);
      std::transform(sum, sum + line, values + y * line, sum, std::plus());
    }
  }

  std::vector<float> counts(const std::vector<std::uint32_t>& starts, size_t axis) const {
    std::vector<float> counts(sums_.shape(axis));
    for (const size_t start : starts) {
      for (size_t i = start; i < start + tile_[axis]; ++i) ++counts[i];
    }
    return counts;
  }

  Frame averaged(const Origin& last) {
    const std::vector<float> down = counts(std::exchange(tops_, {}), 0);
    const std::vector<float> across = counts(std::exchange(lefts_, {}), 1);
    Frame frame{std::exchange(sums_, xt::xtensor<float, 3>::from_shape({0, 0, 0})),
                {.frame = last.frame,
                 .file = last.file,
                 .label = last.label,
                 .clip = last.clip,
                 .turn = last.turn,
                 .white = last.white}};
    float* value = frame.pixels.data();
    for (const float rows : down) {
      for (const float columns : across) {
        for (size_t channel = 0; channel < tile_[2]; ++channel) *value++ /= rows * columns;
      }
    }
    return frame;
  }

  std::vector<size_t> tile_;
  VectorsPtr tiles_;
  size_t next_ = 0;
  xt::xtensor<float, 3> sums_ = xt::xtensor<float, 3>::from_shape({0, 0, 0});
  std::vector<std::uint32_t> tops_;
  std::vector<std::uint32_t> lefts_;
};

}  // namespace

NodeType assemble_patches_type() {
  return {.name = "assemble_patches",
          .help = "Puts tiles back into their frames, averaging where they overlap.",
          .inputs = {Kind::vectors},
          .output = Kind::frames,
          .create = construct<AssemblePatches>};
}

}  // namespace sparseflow
