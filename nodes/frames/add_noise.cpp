#include "nodes/builtin.hpp"
#include "nodes/frames/opencv.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow {
namespace {

class AddNoise final : public Transform {
 public:
  explicit AddNoise(Setup& setup) : sigma_(setup.params().number("sigma")), random_(setup.random) {
    if (sigma_ > 1e30) throw ConfigError("\"sigma\" is {}, but must be at most 1e30", sigma_);
  }

  Chunk apply(const Chunk& input, Position position) const override {
    const Frame& frame = *std::get<FramePtr>(input);
    const auto& shape = frame.pixels.shape();
    Frame noisy = Frame::blank(shape[0], shape[1], shape[2], frame.origin);
    cv::RNG(random_.fork(position.item).bits())
        .fill(mat_of(noisy).reshape(1), cv::RNG::NORMAL, 0, sigma_);
    add_scaled(1, frame.values(), noisy.values());
    return share(std::move(noisy));
  }

 private:
  double sigma_;
  Random random_;
};

}  // namespace

NodeType add_noise_type() {
  return {.name = "add_noise",
          .help = "Adds independent Gaussian noise to each value, without clipping.",
          .inputs = {Kind::frames},
          .output = Kind::frames,
          .params = {Param::non_negative("sigma", "Its standard deviation; white is 1.")
                         .with_default(0.1)},
          .create = construct<AddNoise>};
}

}  // namespace sparseflow
