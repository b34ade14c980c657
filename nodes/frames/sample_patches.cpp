#include <algorithm>
#include <numeric>

#include "nodes/builtin.hpp"
#include "nodes/frames/cutting.hpp"
#include "nodes/numeric/kernels.hpp"
#include "pipeline/team/team.hpp"

namespace sparseflow {
namespace {

/// A patch with under a tenth of its frame's standard deviation is drawn again, up to this often.
constexpr int kMaxDraws = 10;
constexpr double kLeastVariance = 0.01;

double variance_of(std::span<const float> values) {
  return moments(values).squares / static_cast<double>(values.size());
}

/// Draws patches from the same place in each of a few frames of one size.
class Sampler {
 public:
  explicit Sampler(Setup& setup)
      : size_(setup.params().integer("size")),
        per_frame_(setup.params().integer("per_frame")),
        border_(setup.params().integer("border")),
        depth_(setup.params().integer("frames")),
        dimension_(depth_ * size_ * size_ * setup.input.shape.at(2)),
        fit_(setup.input, span(),
             fmt::format("a patch of size {} with a border of {}", size_, border_)),
        random_(setup.random) {
    describe_cut(setup, {size_, size_, setup.input.shape[2]}, dimension_, per_frame_);
    if (depth_ > 1) setup.memory.buffered = depth_;
    setup.output.depth = depth_;
    setup.output.regular = true;
  }

  size_t depth() const { return depth_; }
  size_t parts(const Frame& frame) const {
    return (per_frame_ + part_size(frame) - 1) / part_size(frame);
  }

  /// `variance` is that of the frames.
  Chunk draw(std::span<const FramePtr> frames, double variance, std::uint64_t turn,
             Transform::Position position) const {
    const Frame& frame = *frames.front();
    fit_.check(frame);
    const size_t first = position.part * part_size(frame);
    Vectors patches(std::min(part_size(frame), per_frame_ - first), dimension_);
    for (size_t i = 0; i < patches.size(); ++i) {
      Random random = random_.fork(position.item).fork(first + i);
      const auto patch = row(patches.values, i);
      for (int draw = 0; draw < kMaxDraws; ++draw) {
        const size_t top = border_ + random.below(frame.pixels.shape(0) - span() + 1);
        const size_t left = border_ + random.below(frame.pixels.shape(1) - span() + 1);
        patches.origins[i] = patch_origin(frame, top, left, size_, first + i + 1 == per_frame_);
        patches.origins[i].turn = turn;
        for (size_t t = 0; t < depth_; ++t)
          copy_patch(*frames[t], patches.origins[i], &patch[t * dimension_ / depth_]);
        if (variance_of(patch) >= kLeastVariance * variance) break;
      }
    }
    return share(std::move(patches));
  }

 private:
  size_t span() const { return size_ + 2 * border_; }

  /// Each part may measure the whole frame, so a part may grow as large as the frame.
  size_t part_size(const Frame& frame) const {
    return std::max(vectors_per_chunk(dimension_), frame.pixels.size() / dimension_);
  }

  size_t size_;
  size_t per_frame_;
  size_t border_;
  size_t depth_;
  size_t dimension_;
  FrameFit fit_;
  Random random_;
};

class StillPatches final : public Transform {
 public:
  explicit StillPatches(Setup& setup) : sampler_(setup) {}

  size_t parts(const Chunk& input) const override {
    return sampler_.parts(*std::get<FramePtr>(input));
  }

  Chunk apply(const Chunk& input, Position position) const override {
    const auto& frame = std::get<FramePtr>(input);
    return sampler_.draw({&frame, 1}, variance_of(frame->values()), frame->origin.turn, position);
  }

 private:
  Sampler sampler_;
};

/// Slides a window over each clip, and draws from it once it is full.
class MoviePatches final : public Stateful {
 public:
  explicit MoviePatches(Setup& setup) : sampler_(setup) {
    setup.spread = Spread::deals;  // Each rank needs all frames, and draws from its own windows.
    setup.consecutive = sampler_.depth();
    if (setup.input.mixed_by.empty()) return;
    throw ConfigError(R"(space-time patches need frames in order, but "{}" gives them at random)",
                      setup.input.mixed_by);
  }

  void join(Team& team) override { team_ = &team; }

  void push(const Chunk& input) override {
    const auto& frame = std::get<FramePtr>(input);
    if (!window_.empty() && (window_.back()->origin.clip != frame->origin.clip ||
                             window_.back()->pixels.shape() != frame->pixels.shape())) {
      window_.clear();
    }
    if (window_.size() == sampler_.depth()) window_.pop_front();
    window_.push_back(frame);
    variances_.push_back(variance_of(frame->values()));
    variances_.erase(variances_.begin(),
                     variances_.end() - static_cast<std::ptrdiff_t>(window_.size()));
    longest_ = std::max(longest_, window_.size());
    position_ = {position_.item + 1, 0};
    if (window_.size() == sampler_.depth()) ++windows_;
  }

  std::optional<Chunk> pull() override {
    if (window_.size() < sampler_.depth() || position_.part == sampler_.parts(*window_.front()))
      return std::nullopt;
    if (team_ != nullptr && !team_->has_turn(windows_ - 1)) return std::nullopt;
    const double variance = std::reduce(variances_.begin(), variances_.end()) / variances_.size();
    return sampler_.draw(std::vector(window_.begin(), window_.end()), variance, windows_ - 1,
                         {position_.item, position_.part++});
  }

  void finish() override {
    if (longest_ == 0 || longest_ == sampler_.depth()) return;
    throw DataError(
        "\"frames\" is {}, but the longest shot of a movie or stack has {}; if the files are the "
        "frames of "
        "one "
        "movie, set \"one_movie\" on the source",
        sampler_.depth(), longest_);
  }

  void persist(Archive& archive) override {
    archive("window", window_);
    archive("variances", variances_);
    archive("longest", longest_);
    archive("position", position_);
    archive("windows", windows_);
  }

 private:
  Sampler sampler_;
  std::deque<FramePtr> window_;
  std::vector<double> variances_;
  size_t longest_ = 0;
  std::uint64_t windows_ = 0;
  Team* team_ = nullptr;
  Transform::Position position_{0, 0};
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
                     .with_default(4),
                 Param::integer("frames", 1, 4096,
                                "More than 1 gives space-time patches, from consecutive frames of "
                                "one shot of a movie or stack.")
                     .with_default(1)},
      .create = [](Setup& setup) {
        return setup.params().integer("frames") > 1 ? construct<MoviePatches>(setup)
                                                    : construct<StillPatches>(setup);
      }};
}

}  // namespace sparseflow
