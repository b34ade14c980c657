#include <algorithm>

#include "nodes/builtin.hpp"
#include "nodes/sources/frame_files.hpp"
#include "nodes/sources/selection.hpp"
#include "nodes/sources/shot_changes.hpp"
#include "nodes/sources/spooled_frames.hpp"
#include "nodes/sources/thinning.hpp"
#include "pipeline/parallel.hpp"
#include "pipeline/team/team.hpp"

namespace sparseflow {
namespace {

/// A video's frames that one call may skip.
constexpr std::uint64_t kSkipsPerPull = 32;
/// Pictures that are decoded ahead: for each thread, and their values in all.
constexpr size_t kAheadPerThread = 8;
constexpr size_t kAheadValues = size_t{1} << 25;
/// Picks move back towards a key frame only where the input is at least this many times as long as
/// the interval between key frames, so that they stay evenly spread.
constexpr std::uint64_t kLeastIntervals = 64;
/// They move only as far as it takes to decode no more than these pixels on the way to one.
constexpr double kPixelsPerPick = 8e6;
/// A survey sees at least this many runs of consecutive frames.
constexpr std::uint64_t kLeastSurveyRuns = 16;
constexpr std::uint64_t kAll = UINT64_MAX;

class LoadFrames final : public Stateful {
 public:
  explicit LoadFrames(Setup& setup)
      : start_(setup.params().integer("start")),
        step_(setup.params().integer("step")),
        count_(setup.params().integer_or("count", Param::kUnbounded)),
        repeat_(setup.params().integer("repeat")),
        total_(setup.params().integer_or("total", kAll)),
        shuffled_(setup.params().text("order") == "random"),
        one_movie_(setup.params().flag("one_movie")),
        skip_bad_(setup.params().flag("skip_bad")),
        random_(setup.random),
        files_(setup.keep([&] { return FrameFiles(setup.step.name, setup.params()); })) {
    setup.output.catalog = {files_, &files_->catalog()};
    setup.output.shape = {0, 0, setup.params().flag("color") ? 3U : 1U};
    if (shuffled_) setup.output.mixed_by = setup.step.name;
    if (const auto& others = files_->unreadable(); !others.empty()) {
      setup.warnings = {fmt::format("it cannot read {} pictures such as {}, and passes over them",
                                    others.size(), others.front())};
    }
    if (files_->live()) {
      if ((repeat_ > 1 && total_ == kAll) || shuffled_) {
        throw ConfigError("standard input can be read only once and in order, so {}",
                          shuffled_ ? R"("order" must be sequential)"
                                    : R"("repeat" must be 1, unless "total" is given)");
      }
      // With a total, `spooled_frames` does the thinning and the passes.
      if (total_ != kAll) setup.output.items = static_cast<double>(total_);
      repeat_ = 1;
      total_ = kAll;
      setup.reads_once = files_->name(0);
      setup.undivided = setup.reads_once;
      setup.waits = true;
      return;
    }
    setup.spread = Spread::deals;
    setup.thins = true;
    setup.output.even = shuffled_;
    files_->try_again();
    files_->begin_pass();
    if (shuffled_) count_all();
    const FramePtr first = first_frame();
    std::ranges::copy(first->pixels.shape(), setup.output.shape.begin());
    frame_pixels_ = static_cast<double>(first->pixels.shape(0) * first->pixels.shape(1));
    most_ahead_ = std::max<size_t>(2, kAheadValues / first->pixels.size());
    describe_size(setup);
  }

  void join(Team& team) override {
    team_ = &team;
    if (first_ && !team.has_turn(first_->origin.turn)) first_ = nullptr;
  }

  void keep_consecutive(size_t frames) override { run_ = std::max(run_, run_for(frames)); }

  void thin(std::uint64_t turns) override {
    total_ = std::min(total_, std::max(turns, kLeastSurveyRuns * run_));
    surveying_ = true;
  }

  std::optional<Chunk> pull() override {
    if (first_) return std::exchange(first_, nullptr);
    if (at_.pass == repeat_) return std::nullopt;
    // The first frame is never thinned out, so it needs no census.
    if (total_ != kAll && turn_ > 0 && !take_census()) return Chunk();
    const Thinning thinning = pass_thinning();
    if (thinning.picks == 0 && turn_ > 0) return std::nullopt;
    for (std::uint64_t skips = 0; skips < kSkipsPerPull; ++skips, ++at_.taken, ++turn_) {
      if (at_.taken >= thinning.picks || at_.file == files_->size()) return end_pass();
      if (total_ != kAll && turn_ >= total_) return std::nullopt;
      if (total_ != kAll && turn_ > 0 && census_.files < files_->size()) break;
      const auto place = shuffled_ ? std::optional(drawn(at_.taken)) : search();
      if (!place) break;
      if (team_ == nullptr || team_->has_turn(turn_)) return take(*place);
    }
    return Chunk();
  }

  std::vector<Finding> take_findings() override { return std::exchange(skipped_, {}); }

  void persist(Archive& archive) override {
    archive("position", at_);
    archive("turn", turn_);
    if (archive.since_format(4)) {
      archive("census", census_);
      archive("shots", shots_);
    }
    archive("first", first_);
    archive("clip", clip_);
  }

  void persist_kept(Archive& archive) override {
    files_->persist(archive);
    std::uint64_t total = firsts_.back();
    archive("total", total);
    if (total == firsts_.back()) return;
    throw DataError("its files had {} frames when their random order was drawn, but now have {}",
                    total, firsts_.back());
  }

 private:
  struct Position {
    std::uint64_t pass = 0;
    std::uint64_t taken = 0;  ///< In this pass, as is `read`, which also counts skipped frames.
    std::uint64_t read = 0;
    std::uint64_t file = 0;
    std::uint64_t read_in_file = 0;
  };
  struct Place {
    size_t file;
    std::uint64_t frame;
  };
  /// The count of all frames, which thinning needs.
  struct Census {
    std::uint64_t files = 0;  ///< Those that have been counted.
    std::uint64_t frames = 0;
  };
  /// The run of frames that the last one belongs to.
  struct Clip {
    std::uint64_t number = 0;  ///< 0 until a frame has been read.
    std::uint64_t file = 0;
    std::uint64_t pass = 0;
    std::uint64_t taken = 0;
  };

  void describe_size(Setup& setup) const {
    const double picked = std::ceil((files_->expected() - start_) / step_);
    const double limit = setup.params().has("count") || shuffled_ ? count_ : NAN;
    setup.output.per_pass = std::fmin(picked < 1 ? NAN : picked, limit);
    setup.output.items = std::fmin(setup.output.per_pass * repeat_,
                                   total_ == kAll ? NAN : static_cast<double>(total_));
    // A decoder's own frames, those decoded ahead, and the list of files.
    constexpr double kDecoderFrames = 4;
    constexpr double kBytesPerFile = 400;
    const size_t ahead = std::min({most_ahead_, kAheadPerThread * 2, files_->size() - 1});
    setup.memory.fixed = (kDecoderFrames + ahead) * setup.output.item_bytes();
    setup.memory.state = kBytesPerFile * files_->size();
  }

  /// Shows that the source opens, and gives the nodes below a size to check.
  FramePtr first_frame() {
    // The way to a late frame of a lone video is long, and its frames have one size.
    if (start_ > 0 && files_->size() == 1 && !files_->jumps(0) && files_->reach(0, 0)) {
      return share(files_->frame(0, 0));
    }
    FramePtr frame;
    while (!frame) frame = std::get<FramePtr>(pull().value_or(Chunk()));
    return first_ = frame;
  }

  /// Runs `body`. With `skip_bad`, a fault in the data is noted and gives false.
  template <class Body>
  bool guarded(Body body) {
    try {
      body();
      return true;
    } catch (const DataError& error) {
      if (!skip_bad_) throw;
      last_fault_ = error.what();
      skipped_.push_back({"skipped", last_fault_, true});
      return false;
    }
  }

  void count_all() {
    for (size_t file = 0; file < files_->size(); ++file) {
      bool jumps = true;
      if (!files_->count(file) && !guarded([&] { jumps = files_->jumps(file); }))
        files_->give_up(file);
      if (!jumps) {
        throw ConfigError(
            R"({} is a video, which can be read only from its start; set "order" to sequential)",
            files_->name(file));
      }
      firsts_.push_back(firsts_.back() + files_->count(file).value_or(0));
    }
    files_->note_end();
    at_.read = firsts_.back();
    census_ = {files_->size(), at_.read};
    count_ = selected();
  }

  /// Counts a few more files. True once all have been.
  bool take_census() {
    for (std::uint64_t i = 0; i < kSkipsPerPull && census_.files < files_->size(); ++i) {
      guarded([&] { census_.frames += files_->census(census_.files); });
      if (files_->index(census_.files++) != nullptr) break;
    }
    return census_.files == files_->size();
  }

  /// The frames that `start`, `step` and `count` select, after the census.
  std::uint64_t selected() const {
    return std::min(count_,
                    (census_.frames - std::min(census_.frames, start_) + step_ - 1) / step_);
  }

  Thinning pass_thinning() const {
    if (total_ == kAll || census_.files < files_->size()) return {count_, count_};
    const Thinning thinning = Thinning::of_pass(at_.pass, selected(), total_, run_);
    // A whole pass goes on to the true end, which a video's packets need not tell exactly.
    return thinning.skips() || thinning.picks == 0 ? thinning : Thinning{count_, count_};
  }

  Place drawn(std::uint64_t position) const {
    // Any first part of a random order is an even pick.
    const std::uint64_t index = start_ + step_ * permuted(position, count_, random_.fork(at_.pass));
    const size_t file = std::ranges::upper_bound(firsts_, index) - firsts_.begin() - 1;
    return {file, index - firsts_[file]};
  }

  /// Takes one bounded step towards the next frame in order, and returns it if it got there.
  std::optional<Place> search() {
    const size_t file = at_.file;
    const std::uint64_t file_start = at_.read - at_.read_in_file;
    std::uint64_t wanted = 0;
    std::uint64_t index = 0;
    bool found = false;
    note_use(file);
    const auto go = [&] {
      index = wanted = next_in_file(file_start);
      if (pass_thinning().skips()) files_->skip_towards(file, wanted);
      if (wanted > kSkipsPerPull && wanted < files_->count(file).value_or(UINT64_MAX) &&
          !files_->jumps(file)) {
        index = std::min(wanted, files_->passed(file) + kSkipsPerPull);
      }
      found = files_->reach(file, index);
    };
    if (!guarded(go)) files_->give_up(file);
    if (found && index < wanted) return std::nullopt;
    at_.read_in_file = found ? index + 1 : 0;
    at_.read = file_start + (found ? index + 1 : files_->count(file).value_or(0));
    if (found) return Place{file, index};
    if (++at_.file == files_->size() && !surveying_) files_->note_end();
    return std::nullopt;
  }

  /// The next frame to take, counted from the start of the current file. It may lie past its end.
  std::uint64_t next_in_file(std::uint64_t file_start) {
    const Thinning thinning = pass_thinning();
    const std::uint64_t even = start_ + thinning.item(at_.taken) * step_;
    if (!thinning.skips()) return even - file_start;
    // After a resume, a video has to be indexed again.
    if (!files_->had_census(at_.file)) files_->census(at_.file);
    const std::uint64_t next = std::max(at_.read, start_) - file_start;
    if (step_ == 1 && !thinning.starts_run(at_.taken)) return next;
    const std::uint64_t wanted = std::max(even, at_.read) - file_start;
    const VideoIndex* video = files_->index(at_.file);
    if (step_ > 1 || video == nullptr || wanted >= video->frames ||
        video->interval_at(wanted) * kLeastIntervals > thinning.items)
      return wanted;
    const std::uint64_t key = video->key_before(wanted).frame;
    const double share = std::min(1.0, kPixelsPerPick / frame_pixels_ / video->interval_at(wanted));
    return std::max(next, key + static_cast<std::uint64_t>(share * (wanted - key)));
  }

  /// A survey leaves no mark, so that a bad file can still be replaced before a resume.
  void note_use(size_t file) {
    if (!surveying_) files_->note_use(file);
  }

  /// The files of the next frames, were each file one picture.
  std::vector<size_t> upcoming() const {
    std::vector<size_t> files;
    const size_t ranks = team_ != nullptr ? team_->size() : 1;
    const Thinning thinning = pass_thinning();
    const std::uint64_t end =
        std::min(std::min(most_ahead_, kAheadPerThread * current_threads()) * ranks,
                 thinning.picks - at_.taken);
    for (std::uint64_t i = 0; i < end; i += ranks) {
      const std::uint64_t ahead = thinning.item(at_.taken + i) - thinning.item(at_.taken);
      const size_t file = shuffled_ ? drawn(at_.taken + i).file : at_.file + ahead * step_;
      if (file < files_->size()) files.push_back(file);
    }
    return files;
  }

  FramePtr take(const Place& place) {
    note_use(place.file);
    if (files_->worth_decoding_ahead(place.file)) files_->decode_ahead(upcoming());
    ++at_.taken;
    FramePtr frame;
    guarded([&] { frame = read(place); });
    ++turn_;
    return frame;
  }

  FramePtr read(const Place& place) {
    Frame frame = files_->frame(place.file, place.frame);
    const auto folder = [&](size_t file) {
      return std::filesystem::path(files_->name(file)).parent_path();
    };
    const bool follows =
        clip_.number > 0 && !shuffled_ && clip_.pass == at_.pass && clip_.taken + 1 == at_.taken &&
        !pass_thinning().starts_run(clip_.taken) &&
        (clip_.file == place.file || (one_movie_ && folder(clip_.file) == folder(place.file)));
    const bool cut = run_ > 1 && shots_.is_cut(frame, follows);
    clip_ = {clip_.number + (follows && !cut ? 0 : 1), place.file, at_.pass, at_.taken};
    frame.origin.clip = clip_.number;
    frame.origin.turn = turn_;
    return share(std::move(frame));
  }

  Chunk end_pass() {
    if (clip_.number == 0 && !last_fault_.empty())
      throw DataError("no frame could be read; {}", last_fault_);
    if (at_.taken == 0)
      throw DataError("\"start\" is {}, but there are only {} frames", start_, at_.read);
    at_ = {.pass = at_.pass + 1};
    files_->begin_pass();
    return {};
  }

  std::uint64_t start_;
  std::uint64_t step_;
  std::uint64_t count_;
  std::uint64_t repeat_;
  std::uint64_t total_;
  bool shuffled_;
  bool one_movie_;
  bool skip_bad_;
  Random random_;
  std::shared_ptr<FrameFiles> files_;
  /// For a random order: each file's first frame in the whole sequence, and then their number.
  std::vector<std::uint64_t> firsts_{0};
  size_t most_ahead_ = 1;
  double frame_pixels_ = 1;
  Team* team_ = nullptr;
  std::uint64_t turn_ = 0;
  std::uint64_t run_ = 1;  ///< Consecutive frames at each place that thinning picks.
  bool surveying_ = false;
  Census census_;
  ShotChanges shots_;
  Position at_;
  Clip clip_;
  FramePtr first_;
  std::vector<Finding> skipped_;
  std::string last_fault_;
};

std::unique_ptr<Node> create_source(Setup& setup) {
  auto source = std::make_unique<LoadFrames>(setup);
  const Params& params = setup.params();
  if (setup.reads_once.empty() || !params.has("total")) return source;
  return spooled_frames(std::move(source), params.integer("total"), params.integer("repeat"));
}

}  // namespace

NodeType load_frames_type() {
  std::vector<Param> params = frame_file_params();
  params.insert(
      params.end(),
      {start_param(),
       Param::integer("step", 1, Param::kUnbounded, "Takes one frame in this many.")
           .with_default(1),
       count_param(), repeat_param(),
       Param::integer("total", 1, Param::kUnbounded,
                      "The most frames to give in all. A longer input is thinned evenly and read "
                      "once; a shorter one is read up to repeat times.")
           .optional(),
       Param::choice("order", {"sequential", "random"},
                     "random permutes the picked frames anew for each pass; not for videos.")
           .with_default("sequential"),
       Param::flag(
           "one_movie",
           "For space-time patches: a folder's files, such as numbered stills, are one movie.")
           .with_default(false),
       Param::flag("skip_bad", "Passes over what cannot be read, and lists it in the summary.")
           .with_default(false)
           .changeable()});
  return {.name = "load_frames",
          .help = "Reads videos, images and arrays, all files as one sequence of frames.",
          .output = Kind::frames,
          .params = params,
          .create = create_source};
}

}  // namespace sparseflow
