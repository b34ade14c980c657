#include <algorithm>

#include "nodes/builtin.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow {
namespace {

/// A patch with under a tenth of its frame's standard deviation is drawn again, up to this often.
constexpr int kMaxDraws = 10;
constexpr double kLeastVariance = 0.01;

double variance_of(std::span<const float> values) {
  return moments(values).squares / static_cast<double>(values.size());
}

class SamplePatches final : public Transform {
 public:
  explicit SamplePatches(Setup& setup)
      : size_(setup.params().integer("size")),
        per_frame_(setup.params().integer("per_frame")),
        border_(setup.params().integer("border")),
        dimension_(size_ * size_ * setup.input.shape.at(2)),
        catalog_(setup.input.catalog),
        random_(setup.random) {
    if (setup.input.shape[0] > 0) check_fit(setup.input.shape[0], setup.input.shape[1], 0);
    setup.output.shape = {size_, size_, setup.input.shape[2]};
    setup.output.dimension = dimension_;
  }

  size_t parts(const Chunk& input) const override {
    const size_t per_part = part_size(*std::get<FramePtr>(input));
    return (per_frame_ + per_part - 1) / per_part;
  }

  Chunk apply(const Chunk& input, Position position) const override {
    const Frame& frame = *std::get<FramePtr>(input);
    const auto& pixels = frame.pixels;
    check_fit(pixels.shape(0), pixels.shape(1), frame.origin.file);
    const double least = kLeastVariance * variance_of({pixels.data(), pixels.size()});
    const size_t first = position.part * part_size(frame);
    Vectors patches(std::min(part_size(frame), per_frame_ - first), dimension_);
    for (size_t i = 0; i < patches.size(); ++i) {
      Random random = random_.fork(position.item).fork(first + i);
      Origin& origin = patches.origins[i] = frame.origin;
      const auto patch = row(patches.values, i);
      for (int draw = 0; draw < kMaxDraws; ++draw) {
        origin.row = border_ + random.below(pixels.shape(0) - span() + 1);
        origin.column = border_ + random.below(pixels.shape(1) - span() + 1);
        const size_t line = dimension_ / size_;
        for (size_t y = 0; y < size_; ++y) {
          std::copy_n(&pixels(origin.row + y, origin.column, 0), line, &patch[y * line]);
        }
        if (variance_of(patch) >= least) break;
      }
    }
    return share(std::move(patches));
  }

 private:
  size_t span() const { return size_ + 2 * border_; }

  /// Each part measures the whole frame, so a part may grow as large as the frame.
  size_t part_size(const Frame& frame) const {
    return std::max(vectors_per_chunk(dimension_), frame.pixels.size() / dimension_);
  }

  void check_fit(size_t rows, size_t cols, size_t file) const {
    if (rows >= span() && cols >= span()) return;
    throw DataError(
        "a patch of size {} with a border of {} needs a frame of at least {} x {} pixels, but {} "
        "is {} "
        "wide and {} high",
        size_, border_, span(), span(), catalog_ ? catalog_->files.at(file) : "the frame", cols,
        rows);
  }

  size_t size_;
  size_t per_frame_;
  size_t border_;
  size_t dimension_;
  std::shared_ptr<const Catalog> catalog_;
  Random random_;
};

}  // namespace

NodeType sample_patches_type() {
  return {
      .name = "sample_patches",
      .help = "Cuts square patches from random places in each frame, avoiding blank ones.",
      .inputs = {Kind::frames},
      .output = Kind::vectors,
      .params = {Param::integer("size", 1, 4096, "A patch's side, in pixels.").with_default(16),
                 Param::integer("per_frame", 1, Param::kUnbounded, "Patches from each frame.")
                     .with_default(256),
                 Param::integer("border", 0, 1 << 20, "Pixels at each edge that no patch covers.")
                     .with_default(4)},
      .create = construct<SamplePatches>};
}

}  // namespace sparseflow
