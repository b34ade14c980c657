#include <mutex>

#include "nodes/builtin.hpp"
#include "nodes/frames/whitening.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow {
namespace {

constexpr double kUsualVariance = 0.1;

class Whiten final : public Transform {
 public:
  explicit Whiten(Setup& setup)
      : cutoff_(setup.params().number("cutoff")),
        mirror_(setup.params().text("edges") == "mirror") {
    setup.output.brightness = false;
    setup.memory.fixed = setup.memory.job = setup.input.item_bytes();
    Params& params = setup.params();
    if (params.has("gain")) {
      if (params.has("variance")) throw ConfigError(R"(give "variance" or "gain", not both)");
      gain_ = params.number("gain");
    } else {
      if (!params.has("variance")) params.set("variance", kUsualVariance);
      variance_ = params.number("variance");
    }
  }

  Chunk apply(const Chunk& input, Position position) const override {
    const Frame& frame = *std::get<FramePtr>(input);
    Frame white{filter_for(frame)->apply(frame.pixels), frame.origin};
    const std::span values(white.pixels.data(), white.pixels.size());
    const double variance = squared_length(values) / static_cast<double>(values.size());
    const double gain = gain_ > 0 || variance == 0 ? gain_ : std::sqrt(variance_ / variance);
    // No value is longer than all together, so most frames need neither double nor a second look.
    const bool safe =
        gain > 1e-30 && gain < 1e30 && gain * std::sqrt(variance * values.size()) < 1e38;
    safe ? scale(static_cast<float>(gain), values) : shift_and_scale(values, 0, gain, values);
    if (!safe && first_not_finite(values) < values.size()) {
      throw DataError("frame {} has values beyond the range of float32 once whitened",
                      position.item);
    }
    return share(std::move(white));
  }

 private:
  /// Keeps the filters of the last few sizes, such as a folder's landscapes and portraits.
  std::shared_ptr<const WhiteningFilter> filter_for(const Frame& frame) const {
    constexpr size_t kKept = 4;
    const size_t rows = frame.pixels.shape(0);
    const size_t cols = frame.pixels.shape(1);
    std::unique_lock lock(mutex_);
    for (const auto& filter : filters_) {
      if (filter->fits(rows, cols)) return filter;
    }
    lock.unlock();
    auto filter = std::make_shared<const WhiteningFilter>(rows, cols, cutoff_, mirror_);
    lock.lock();
    filters_.push_front(filter);
    filters_.resize(std::min(filters_.size(), kKept));
    return filter;
  }

  double cutoff_;
  bool mirror_;
  double gain_ = 0;
  double variance_ = 0;
  mutable std::mutex mutex_;
  mutable std::deque<std::shared_ptr<const WhiteningFilter>> filters_;
};

}  // namespace

NodeType whiten_type() {
  return {
      .name = "whiten",
      .help = "Flattens each frame's spectrum with Olshausen and Field's filter.",
      .inputs = {Kind::frames},
      .output = Kind::frames,
      .params = {Param::positive("cutoff", "Where the filter rolls off, in cycles a pixel.")
                     .with_default(0.4),
                 Param::positive("variance", fmt::format("Each frame is scaled to it. Default: {}, "
                                                         "unless gain is given.",
                                                         kUsualVariance))
                     .optional(),
                 Param::positive("gain",
                                 "One factor for all frames, which keeps changes of contrast.")
                     .optional(),
                 Param::choice("edges", {"mirror", "wrap"},
                               "How the frame continues past its edges.")
                     .with_default("mirror")},
      .create = construct<Whiten>};
}

}  // namespace sparseflow
