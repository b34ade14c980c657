#include "nodes/builtin.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow {
namespace {

/// Most of a film's power is in what stands still, as most of a picture's is in its low
/// frequencies. Left at that, a dictionary spends most of its atoms on patterns that do not move.
class WhitenTime final : public Transform {
 public:
  explicit WhitenTime(Setup& setup)
      : depth_(setup.input.depth), still_(setup.params().number("still")) {
    if (still_ > 1) throw ConfigError(R"("still" is {}, but must be at most 1)", still_);
    if (!setup.input.maps.empty() ||
        setup.input.dimension != depth_ * values_in(setup.input.shape) || depth_ == 1) {
      throw ConfigError(R"(it needs the pixels of space-time patches, which "{}" does not give)",
                        setup.params().text("input"));
    }
  }

  Chunk apply(const Chunk& input, Position /*position*/) const override {
    Vectors out = *std::get<VectorsPtr>(input);
    std::vector<float> mean(out.values.shape(1) / depth_);
    for (size_t i = 0; i < out.size(); ++i) {
      const View frames(&out.values(i, 0), depth_, mean.size(), mean.size());
      std::ranges::fill(mean, 0);
      for (size_t t = 0; t < depth_; ++t) add_scaled(1.0F / depth_, frames.row(t), mean);
      for (size_t t = 0; t < depth_; ++t)
        add_scaled(static_cast<float>(still_ - 1), mean, frames.row(t));
    }
    return share(std::move(out));
  }

 private:
  size_t depth_;
  double still_;
};

}  // namespace

NodeType whiten_time_type() {
  return {
      .name = "whiten_time",
      .help = "Weakens the part of each space-time patch that stands still.",
      .inputs = {Kind::vectors},
      .output = Kind::vectors,
      .params = {Param::non_negative(
                     "still", "The factor on each pixel's mean over the patch's frames, up to 1.")
                     .with_default(0.3)},
      .create = construct<WhitenTime>};
}

}  // namespace sparseflow
