#include <algorithm>
#include <array>

#include "nodes/builtin.hpp"
#include "nodes/frames/opencv.hpp"

namespace sparseflow {
namespace {

/// A bar's lines differ from its outermost by under these shares of the frame's standard deviation.
/// The outermost is nearly uniform, and a codec's ringing grows towards the picture.
constexpr double kOutermostSpread = 0.02;
constexpr double kInnerSpread = 0.15;
/// An axis is left whole if less than this would remain, as of a title on black.
constexpr int kLeastRemainder = 64;
/// A bar's edge is soft, and seems to move a little from frame to frame: by up to one pixel in this
/// many of the frame's side.
constexpr int kSlackOneIn = 100;

/// The lines that are removed at the start and at the end of an axis.
using Cut = std::array<int, 2>;

/// The lines of one level with which an axis begins. `line(i)` is the i-th from the edge.
template <class Line>
int bar_width(Line line, int side, double spread) {
  const cv::Scalar level = cv::mean(line(0));
  int width = 0;
  for (cv::Mat rest; width < side; ++width) {
    cv::subtract(line(width), level, rest);
    const double deviation = cv::norm(rest) / std::sqrt(rest.total() * rest.channels());
    if (deviation > (width == 0 ? kOutermostSpread : kInnerSpread) * spread) break;
  }
  return width;
}

/// The cut of the frame before holds while it fits, so that the frames of a shot keep one size.
template <class Line>
Cut cut_of(Line line, int side, double spread, const Cut& before) {
  const Cut bars{bar_width(line, side, spread),
                 bar_width([&](int i) { return line(side - 1 - i); }, side, spread)};
  const int slack = 1 + side / kSlackOneIn;
  Cut cut{};
  for (size_t end = 0; end < 2; ++end) {
    const int wanted = bars[end] < 2 ? 0 : bars[end] + slack;
    cut[end] = std::abs(before[end] - wanted) <= slack && wanted > 0 ? before[end] : wanted;
  }
  return side - cut[0] - cut[1] >= kLeastRemainder ? cut : Cut{};
}

/// The standard deviation of some rows that are spread over the picture.
double spread_of(const cv::Mat& picture) {
  constexpr int kRows = 32;
  const int step = std::max(1, picture.rows / kRows);
  const cv::Mat rows(picture.rows / step, picture.cols * picture.channels(), CV_32F, picture.data,
                     picture.step * step);
  cv::Scalar mean;
  cv::Scalar deviation;
  cv::meanStdDev(rows, mean, deviation);
  return deviation[0];
}

class RemoveBars final : public Stateful {
 public:
  explicit RemoveBars(Setup& setup) { setup.spread = Spread::local; }

  void push(const Chunk& input) override {
    const Frame& frame = *(ready_ = std::get<FramePtr>(input));
    cv::Mat picture = mat_of(frame);
    const double spread = spread_of(picture);
    if (spread == 0) return;
    rows_ = cut_of([&](int i) { return picture.row(i); }, picture.rows, spread, rows_);
    picture = picture.rowRange(rows_[0], picture.rows - rows_[1]);
    columns_ = cut_of([&](int i) { return picture.col(i); }, picture.cols, spread, columns_);
    picture = picture.colRange(columns_[0], picture.cols - columns_[1]);
    if (rows_ == Cut{} && columns_ == Cut{}) return;
    Frame inner = Frame::blank(picture.rows, picture.cols, picture.channels(), frame.origin);
    picture.copyTo(mat_of(inner));
    ready_ = share(std::move(inner));
  }

  std::optional<Chunk> pull() override {
    if (!ready_) return std::nullopt;
    return std::exchange(ready_, nullptr);
  }

  void persist(Archive& archive) override {
    archive("rows", rows_);
    archive("columns", columns_);
  }

 private:
  Cut rows_{};
  Cut columns_{};
  FramePtr ready_;
};

}  // namespace

NodeType remove_bars_type() {
  return {.name = "remove_bars",
          .help = "Cuts off the uniform bars at a frame's edges, as of a letterboxed film.",
          .inputs = {Kind::frames},
          .output = Kind::frames,
          .create = construct<RemoveBars>};
}

}  // namespace sparseflow
