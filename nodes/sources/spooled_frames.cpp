#include "nodes/sources/spooled_frames.hpp"

#include "nodes/files/bytes.hpp"
#include "nodes/sources/thinning.hpp"

namespace sparseflow {
namespace {

/// Van der Corput's sequence. However many numbers there are from 0 up, those with the lowest
/// reversals are spread evenly among them.
std::uint64_t reversed_bits(std::uint64_t number) {
  std::uint64_t reversed = 0;
  for (int bit = 0; bit < 64; ++bit, number >>= 1) reversed = reversed << 1 | (number & 1);
  return reversed;
}

class SpooledFrames final : public Stateful {
 public:
  SpooledFrames(std::unique_ptr<Stateful> source, std::uint64_t total, std::uint64_t repeat)
      : source_(std::move(source)), total_(total), repeat_(repeat) {}

  void keep_consecutive(size_t frames) override {
    run_ = run_for(frames);
    source_->keep_consecutive(frames);
  }

  std::optional<Chunk> pull() override {
    if (!ended_) return read_on();
    const Thinning thinning = Thinning::of_pass(pass_, in_order_.size(), total_, run_);
    if (pass_ == repeat_ || thinning.picks == 0) return std::nullopt;
    const std::uint64_t item = thinning.item(taken_);
    const Stored& stored = in_order_[item];
    const bool follows = taken_ > 0 && !thinning.starts_run(taken_) &&
                         in_order_[item - 1].origin.turn + 1 == stored.origin.turn &&
                         in_order_[item - 1].origin.clip == stored.origin.clip;
    Frame frame = Frame::blank(stored.shape[0], stored.shape[1], stored.shape[2], stored.origin);
    file_.read_at(stored.offset, {reinterpret_cast<char*>(frame.pixels.data()), stored.bytes});
    frame.origin.clip = clip_ += follows ? 0 : 1;
    frame.origin.turn = given_++;
    if (++taken_ == thinning.picks) {
      taken_ = 0;
      ++pass_;
    }
    return share(std::move(frame));
  }

  std::vector<Finding> take_findings() override { return source_->take_findings(); }
  // The source refuses to be resumed, so nothing else needs saving.
  void persist(Archive& /*archive*/) override {}
  void persist_kept(Archive& archive) override { source_->persist_kept(archive); }

 private:
  struct Stored {
    Origin origin;
    std::array<size_t, 3> shape;
    std::uint64_t offset;
    size_t bytes;
  };

  Chunk read_on() {
    const std::optional<Chunk> next = source_->pull();
    if (next && item_count(*next) > 0) offer(*std::get<FramePtr>(*next));
    if (next) return {};
    ended_ = true;
    for (const auto& entry : kept_) in_order_.push_back(entry.second);
    std::ranges::sort(in_order_, {}, [](const Stored& stored) { return stored.origin.turn; });
    return {};
  }

  void offer(const Frame& frame) {
    const std::pair rank(reversed_bits(seen_ / run_), seen_ % run_);
    ++seen_;
    const std::string_view bytes = bytes_of(frame.pixels.data(), frame.pixels.size());
    Stored stored{frame.origin, frame.pixels.shape(), file_.size(), bytes.size()};
    if (kept_.size() == total_) {
      const auto last = std::prev(kept_.end());
      if (last->first < rank) return;
      if (last->second.bytes >= stored.bytes) stored.offset = last->second.offset;
      kept_.erase(last);
    }
    file_.write_at(stored.offset, bytes);
    kept_.emplace(rank, stored);
  }

  std::unique_ptr<Stateful> source_;
  std::uint64_t total_;
  std::uint64_t repeat_;
  std::uint64_t run_ = 1;
  ScratchBytes file_;
  std::uint64_t seen_ = 0;
  /// By the reversal of their run's number, and then their place in the run.
  std::map<std::pair<std::uint64_t, std::uint64_t>, Stored> kept_;
  bool ended_ = false;
  std::vector<Stored> in_order_;
  std::uint64_t pass_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t given_ = 0;
  std::uint64_t clip_ = 0;
};

}  // namespace

std::unique_ptr<Stateful> spooled_frames(std::unique_ptr<Stateful> source, std::uint64_t total,
                                         std::uint64_t repeat) {
  return std::make_unique<SpooledFrames>(std::move(source), total, repeat);
}

}  // namespace sparseflow
