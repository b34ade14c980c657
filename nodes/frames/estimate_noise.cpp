#include "nodes/builtin.hpp"
#include "nodes/files/csv_text.hpp"
#include "nodes/frames/noise_level.hpp"
#include "nodes/numeric/kernels.hpp"
#include "pipeline/files.hpp"
#include "pipeline/team/team.hpp"

namespace sparseflow {
namespace {

/// Each frame is scaled to the threshold of the first, so that one λ suits them all. Its origin
/// records the factor, which `reconstruct` undoes.
class EstimateNoise final : public Stateful {
 public:
  explicit EstimateNoise(Setup& setup) : input_(setup.input) {
    setup.spread = Spread::deals;  // Every rank needs the first frame's noise.
  }

  void join(Team& team) override { team_ = &team; }
  void begin(const std::filesystem::path& folder) override { table_.emplace(folder / "noise.csv"); }

  void push(const Chunk& input) override {
    Frame frame = *std::get<FramePtr>(input);
    const Noise noise = noise_level(frame);
    if (count_ == 0) table_->append("file,frame,noise\n");
    table_->append(fmt::format("{},{},{:.6g}\n", csv_text(input_.file_of(frame.origin)),
                               frame.origin.frame, noise.deviation));
    sum_ += noise.deviation;
    if (first_ == 0) first_ = noise.threshold;
    if (noise.threshold > 0 && noise.threshold != first_) {
      shift_and_scale(frame.values(), 0, first_ / noise.threshold, frame.values());
      frame.origin.scale *= static_cast<float>(noise.threshold / first_);
    }
    frame.origin.threshold = static_cast<float>(first_);
    frame.origin.turn = count_++;
    if (team_ == nullptr || team_->has_turn(frame.origin.turn)) ready_ = share(std::move(frame));
  }

  std::optional<Chunk> pull() override {
    if (!ready_) return std::nullopt;
    return std::exchange(ready_, nullptr);
  }

  void finish() override {
    if (count_ == 0) return;
    findings_ = {{"noise", sum_ / static_cast<double>(count_)}};
    table_->commit();
  }

  std::vector<Finding> take_findings() override { return std::exchange(findings_, {}); }

  void persist(Archive& archive) override {
    archive("first", first_);
    archive("sum", sum_);
    archive("count", count_);
    archive("table", *table_);
  }

 private:
  Stream input_;
  Team* team_ = nullptr;
  double first_ = 0;
  double sum_ = 0;
  std::uint64_t count_ = 0;
  std::optional<OutputFile> table_;
  FramePtr ready_;
  std::vector<Finding> findings_;
};

}  // namespace

NodeType estimate_noise_type() {
  return {
      .name = "estimate_noise",
      .help = "Measures each frame's white noise, which a left-out lambda below it then follows.",
      .inputs = {Kind::frames},
      .output = Kind::frames,
      .create = construct<EstimateNoise>};
}

}  // namespace sparseflow
