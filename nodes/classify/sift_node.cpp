#include <fmt/format.h>

#include "nodes/builtin.hpp"
#include "nodes/classify/sift.hpp"
#include "nodes/frames/cutting.hpp"

namespace sparseflow {
namespace {

using classify::GridAxis;
using classify::kSiftDimension;

class DenseSift final : public Transform {
 public:
  explicit DenseSift(Setup& setup)
      : sizes_(setup.params().integers("size")),
        options_{.stride = setup.params().integer("stride"),
                 .contrast = setup.params().number("contrast"),
                 .clip = setup.params().number("clip"),
                 .root = setup.params().flag("root")},
        fit_(setup.input, std::ranges::min(sizes_),
             fmt::format("a descriptor of size {}", std::ranges::min(sizes_))) {
    if (options_.clip < 0.01)
      throw ConfigError("\"clip\" is {}, but must be at least 0.01", options_.clip);
    double per_frame = 0;
    for (const Band& band : bands(setup.input.shape)) per_frame += band.descriptors();
    describe_cut(setup, {}, kSiftDimension, std::max(1.0, per_frame));
  }

  /// A frame that is too small gets one part, in which it is refused.
  size_t parts(const Chunk& input) const override {
    return std::max<size_t>(1, bands(std::get<FramePtr>(input)->pixels.shape()).size());
  }

  Chunk apply(const Chunk& input, Position position) const override {
    const Frame& frame = *std::get<FramePtr>(input);
    fit_.check(frame);
    const std::vector<Band> all = bands(frame.pixels.shape());
    const Band& band = all[position.part];
    classify::SiftOptions options = options_;
    options.size = band.size;
    Vectors out(band.descriptors(), kSiftDimension);
    classify::dense_sift(frame, options, band.begin, out.values);
    for (size_t i = 0; i < out.size(); ++i) {
      out.origins[i] = patch_origin(frame, band.rows.start(band.begin + i / band.columns.count),
                                    band.columns.start(i % band.columns.count), band.size,
                                    position.part + 1 == all.size() && i + 1 == out.size());
    }
    return share(std::move(out));
  }

 private:
  /// Rows `begin` to `end` of the grid of one size.
  struct Band {
    size_t size;
    GridAxis rows;
    GridAxis columns;
    size_t begin;
    size_t end;

    size_t descriptors() const { return (end - begin) * columns.count; }
  };

  std::vector<Band> bands(std::span<const size_t> shape) const {
    // Each band measures the whole frame, so a band may grow as large as the frame.
    const size_t most = std::max<size_t>(2048, shape[0] * shape[1] / kSiftDimension);
    std::vector<Band> result;
    for (const size_t size : sizes_) {
      if (size > std::min(shape[0], shape[1])) continue;
      const GridAxis rows(shape[0], size, options_.stride);
      const GridAxis columns(shape[1], size, options_.stride);
      const size_t step = std::max<size_t>(1, most / columns.count);
      for (size_t begin = 0; begin < rows.count; begin += step) {
        result.push_back({size, rows, columns, begin, std::min(begin + step, rows.count)});
      }
    }
    return result;
  }

  std::vector<size_t> sizes_;
  classify::SiftOptions options_;
  FrameFit fit_;
};

}  // namespace

NodeType dense_sift_type() {
  return {
      .name = "dense_sift",
      .help = "Describes the patches on a grid by SIFT: 128 values each, of length 1 at most.",
      .inputs = {Kind::frames},
      .output = Kind::vectors,
      .params =
          {Param::integers("size", 4, 1024,
                           "A patch's side, in pixels. Several give one grid each, where "
                           "they fit in the frame.")
               .with_default(std::vector<std::int64_t>{16}),
           Param::integer("stride", 1, 1 << 20, "Pixels from one patch to the next.")
               .with_default(8),
           Param::positive("contrast",
                           "A descriptor weaker than this stays shorter than 1, so that "
                           "noise in flat areas is not blown up.")
               .with_default(1.0),
           Param::positive(
               "clip",
               "Cuts the values of a unit descriptor at this, and scales it to length 1 again.")
               .with_default(0.2),
           Param::flag("root", "Takes square roots of the values (RootSIFT).").with_default(false)},
      .create = construct<DenseSift>};
}

}  // namespace sparseflow
