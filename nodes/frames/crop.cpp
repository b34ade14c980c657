#include "nodes/builtin.hpp"
#include "nodes/frames/opencv.hpp"

namespace sparseflow {
namespace {

class Crop final : public Transform {
 public:
  explicit Crop(Setup& setup)
      : corner_(setup.params().integer("left"), setup.params().integer("top")),
        removed_(corner_.x + setup.params().integer("right"),
                 corner_.y + setup.params().integer("bottom")),
        input_(setup.input) {
    if (input_.shape.at(0) == 0) return;
    const cv::Size size = remainder(cv::Size(input_.shape[1], input_.shape[0]), nullptr);
    setup.output.shape[0] = size.height;
    setup.output.shape[1] = size.width;
  }

  Chunk apply(const Chunk& input, Position /*position*/) const override {
    const Frame& frame = *std::get<FramePtr>(input);
    const cv::Mat picture = mat_of(frame);
    const cv::Size size = remainder(picture.size(), &frame.origin);
    Frame out = Frame::blank(size.height, size.width, picture.channels(), frame.origin);
    picture({corner_, size}).copyTo(mat_of(out));
    return share(std::move(out));
  }

 private:
  cv::Size remainder(cv::Size size, const Origin* origin) const {
    if (!(size - removed_).empty()) return size - removed_;
    throw DataError("it removes {} columns and {} rows, but {} is only {} wide and {} high",
                    removed_.width, removed_.height,
                    origin != nullptr ? input_.file_of(*origin) : "the first frame", size.width,
                    size.height);
  }

  cv::Point corner_;
  cv::Size removed_;
  Stream input_;
};

}  // namespace

NodeType crop_type() {
  std::vector<Param> params;
  for (const char* edge : {"top", "bottom", "left", "right"}) {
    params.push_back(
        Param::integer(edge, 0, 1 << 29, fmt::format("Pixels removed at the {}.", edge))
            .with_default(0));
  }
  return {.name = "crop",
          .help = "Removes pixels at each frame's edges.",
          .inputs = {Kind::frames},
          .output = Kind::frames,
          .params = params,
          .create = construct<Crop>};
}

}  // namespace sparseflow
