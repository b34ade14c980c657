#include "nodes/sources/frame_feed.hpp"

#include <condition_variable>

#include "nodes/numeric/kernels.hpp"

namespace sparseflow {

struct FrameFeed::Queue {
  static constexpr size_t kMostFrames = 4;

  /// No frame goes in after this.
  void close() {
    const std::scoped_lock lock(mutex);
    closed = true;
    changed.notify_all();
  }

  size_t channels = 1;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<FramePtr> frames;
  std::uint64_t pushed = 0;
  bool closed = false;
};

class FrameFeed::Source final : public Stateful {
 public:
  Source(Setup& setup, std::shared_ptr<Queue> queue) : queue_(std::move(queue)) {
    setup.output.shape = {0, 0, queue_->channels};
    setup.reads_once = fmt::format("the feed \"{}\"", setup.step.type);
    setup.waits = true;
  }

  std::optional<Chunk> pull() override {
    // It comes back now and then, so that the run can pause while the program is idle.
    constexpr std::chrono::milliseconds kLongestWait{100};
    std::unique_lock lock(queue_->mutex);
    queue_->changed.wait_for(lock, kLongestWait,
                             [this] { return queue_->closed || !queue_->frames.empty(); });
    if (queue_->frames.empty()) return queue_->closed ? std::nullopt : std::optional(Chunk());
    const FramePtr frame = queue_->frames.front();
    queue_->frames.pop_front();
    queue_->changed.notify_all();
    return frame;
  }

  void persist(Archive& archive) override {
    if (archive.loading()) throw ConfigError("a run on pushed frames cannot be resumed");
  }

 private:
  std::shared_ptr<Queue> queue_;
};

FrameFeed::FrameFeed(size_t channels) : queue_(std::make_shared<Queue>()) {
  if (channels != 1 && channels != 3)
    throw ConfigError("a feed's frames have 1 or 3 channels, not {}", channels);
  queue_->channels = channels;
}

FrameFeed::~FrameFeed() { stop_ = true; }

NodeType FrameFeed::node_type(const std::string& name) const {
  return {
      .name = name,
      .help = "Gives the frames that the program pushes.",
      .output = Kind::frames,
      .create = [queue = queue_](Setup& setup) { return std::make_unique<Source>(setup, queue); }};
}

void FrameFeed::start(Config config, RunOptions options) {
  if (result_.valid() || queue_->closed) throw ConfigError("a feed serves one run only");
  options.stop = &stop_;
  result_ =
      std::async(std::launch::async, [pipeline = std::make_unique<Pipeline>(std::move(config)),
                                      options = std::move(options), queue = queue_] {
        const std::shared_ptr<Queue> closer(queue.get(), [](Queue* ended) { ended->close(); });
        return run(*pipeline, options);
      });
}

bool FrameFeed::push(xt::xtensor<float, 3> pixels) {
  if (!result_.valid()) throw ConfigError("frames can be pushed only between start and finish");
  std::unique_lock lock(queue_->mutex);
  Frame frame{std::move(pixels), {.frame = queue_->pushed}};
  const auto& shape = frame.pixels.shape();
  if (shape[2] != queue_->channels || frame.pixels.size() == 0 ||
      shape[0] * shape[1] > kMaxPixels) {
    throw DataError(
        "pushed frame {} is {} x {} x {}, but must have 1 to {} pixels of {} channel(s)",
        queue_->pushed, shape[0], shape[1], shape[2], kMaxPixels, queue_->channels);
  }
  if (first_not_finite(frame.values()) < frame.pixels.size())
    throw DataError("pushed frame {} has a NaN or an infinity", queue_->pushed);
  ++queue_->pushed;
  queue_->changed.wait(
      lock, [this] { return queue_->closed || queue_->frames.size() < Queue::kMostFrames; });
  if (queue_->closed) return false;
  queue_->frames.push_back(share(std::move(frame)));
  queue_->changed.notify_all();
  return true;
}

RunResult FrameFeed::finish() {
  if (!result_.valid()) throw ConfigError("the feed has no run to finish");
  queue_->close();
  return result_.get();
}

}  // namespace sparseflow
