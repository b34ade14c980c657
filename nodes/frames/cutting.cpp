#include "nodes/frames/cutting.hpp"

#include <algorithm>

namespace sparseflow {

void describe_cut(Setup& setup, std::vector<size_t> shape, size_t dimension, double per_frame) {
  if (dimension > kMaxDimension) {
    throw DataError("its vectors would have {} values, but the limit is {}", dimension,
                    kMaxDimension);
  }
  setup.output.frame_shape = setup.input.shape;
  setup.output.shape = std::move(shape);
  setup.output.dimension = dimension;
  setup.output.cut_by = setup.step.type;
  setup.output.mixed_by.clear();
  setup.output.even = setup.input.even && per_frame == 1;
  setup.output.multiply_items(per_frame);
}

Origin patch_origin(const Frame& frame, size_t row, size_t column, size_t size, bool last) {
  Origin origin = frame.origin;
  origin.row = row;
  origin.column = column;
  origin.height = frame.pixels.shape(0);
  origin.width = frame.pixels.shape(1);
  origin.size = size;
  origin.last = last ? 1 : 0;
  return origin;
}

void copy_patch(const Frame& frame, const Origin& origin, float* out) {
  const size_t line = origin.size * frame.pixels.shape(2);
  const size_t stride = frame.pixels.shape(1) * frame.pixels.shape(2);
  const float* corner = &frame.pixels(origin.row, origin.column, 0);
  for (size_t y = 0; y < origin.size; ++y) std::copy_n(corner + y * stride, line, out + y * line);
}

FrameFit::FrameFit(const Stream& input, size_t least, std::string what)
    : input_(input), least_(least), what_(std::move(what)) {
  if (input.shape.at(0) == 0) return;
  const bool one_file = input.catalog && input.catalog->files.size() == 1;
  check(input.shape[0], input.shape[1], one_file ? input.file_of({}) : "the first frame");
}

void FrameFit::check(const Frame& frame) const {
  const auto& shape = frame.pixels.shape();
  if (std::min(shape[0], shape[1]) < least_)
    check(shape[0], shape[1], input_.file_of(frame.origin));
}

void FrameFit::check(size_t rows, size_t cols, const std::string& file) const {
  if (std::min(rows, cols) >= least_) return;
  throw DataError(
      "{} needs a frame of at least {} x {} pixels, but {} is {} wide and {} high here, after any "
      "crop or resize; leave it out, or lower \"size\"",
      what_, least_, least_, file, cols, rows);
}

void require_whole_frames(const Setup& setup) {
  if (setup.input.cut_by.empty()) {
    throw ConfigError("{} needs vectors that were cut from frames, but those of \"{}\" were not",
                      setup.step.type, setup.step.params.text("input"));
  }
  if (!setup.input.mixed_by.empty()) {
    throw ConfigError(
        "{} needs each frame's vectors whole and together, but \"{}\" above it splits them up; "
        "feed it from above that node",
        setup.step.type, setup.input.mixed_by);
  }
}

}  // namespace sparseflow
