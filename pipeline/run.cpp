#include "pipeline/run.hpp"

#include <algorithm>
#include <chrono>

#include "pipeline/ledger.hpp"
#include "pipeline/machine.hpp"
#include "pipeline/memory.hpp"
#include "pipeline/stage_builder.hpp"
#include "pipeline/ticker.hpp"

namespace sparseflow {
namespace {

/// Takes a pipeline through its stages, pausing each for checkpoints.
class Runner final : graph::Supervisor {
 public:
  Runner(Pipeline& pipeline, const RunOptions& options, RunFolder& folder, Network& network)
      : pipeline_(pipeline),
        options_(options),
        folder_(folder),
        team_(network),
        ledger_(pipeline.config(), folder.scratch(network.rank())),
        dictionaries_(pipeline.config().nodes.size()),
        builder_(pipeline, folder, team_, options.window, dictionaries_, *this) {
    for (size_t node = 0; node < dictionaries_.size(); ++node) {
      if (loads(node))
        dictionaries_[node] = dynamic_cast<DictionarySource&>(pipeline.node(node)).dictionary();
    }
  }

  RunResult run() {
    checkpoint_ = folder_.load_checkpoint();
    if (checkpoint_) persist_run(*checkpoint_);
    shown_stage_ = stage_;
    try {
      if (run_stages()) return finish();
    } catch (const std::exception& error) {
      Progress failed = progress(Progress::State::failed);
      failed.error = error.what();
      try_to_show(failed);
      throw;
    }
    show(progress(Progress::State::stopped));
    return {.finished = false, .seconds = total_seconds()};
  }

 private:
  /// False if the run must stop before their end.
  bool run_stages() {
    std::optional<Ticker> ticker;
    if (options_.on_progress)
      ticker.emplace([this] { try_to_show(progress(Progress::State::running)); });
    for (; stage_ < pipeline_.plan().stages.size(); ++stage_, step_ = 0) {
      if (!run_surveys() || !run_steps()) return false;
      for (const size_t coder : builder_.validating(stage_)) score(coder);
      builder_.end_stage();
    }
    return true;
  }

  bool run_surveys() {
    while (true) {
      graph::Stage stage;
      if (!builder_.build_survey(stage, stage_)) return true;
      restore(stage);
      if (!run_stage(stage)) return false;
      builder_.end_survey();
    }
  }

  bool run_steps() {
    for (; step_ <= builder_.replay_step(stage_); ++step_) {
      graph::Stage stage;
      builder_.build(stage, stage_, step_);
      if (step_ == builder_.main_step(stage_)) begin_stage();
      restore(stage);
      if (!run_stage(stage)) return false;
    }
    return true;
  }

  void restore(graph::Stage& stage) {
    if (checkpoint_) persist_stage(*checkpoint_, stage);
    checkpoint_.reset();
  }

  /// False if the run must stop before the stage has ended.
  bool run_stage(graph::Stage& stage) {
    const auto& gates = stage.gates();
    while (true) {
      next_checkpoint_ = elapsed() + pipeline_.config().settings.number("checkpoint_seconds");
      pausing_ = progressed_ = false;
      stage.run();
      if (const std::scoped_lock lock(mutex_); error_) std::rethrow_exception(error_);
      const auto open = std::ranges::find_if_not(gates, &graph::Gate::stopped);
      if (open != gates.end() && !pausing_)
        throw std::logic_error("the graph stalled at " + node_context((*open)->name()));
      const Team::Halt halt = team_.muster(
          {open == gates.end(), must_stop(), std::ranges::any_of(gates, &graph::Gate::troubled)});
      if (halt.ended) return true;
      // With an error on its way down, the last good checkpoint stays.
      if (halt.troubled) continue;

      Archive checkpoint;
      persist_run(checkpoint);
      persist_stage(checkpoint, stage);
      folder_.save_checkpoint(checkpoint);
      if (!halt.stop) continue;
      builder_.write_unfinished();
      return false;
    }
  }

  /// The summary gets the held-out figure of the finished dictionary.
  void score(size_t coder) {
    const VectorsPtr held_out = std::exchange(builder_.held_out(coder), nullptr);
    if (team_.rank() > 0) return;
    const DictionaryPtr dictionary =
        dictionaries_[pipeline_.plan().nodes[coder].dictionary.value_or(0)];
    const Figures figures = with_context(node_context(name_of(coder)), [&] {
      return dynamic_cast<Coder&>(pipeline_.node(coder))
          .bind_exactly(dictionary)(*held_out)
          .figures;
    });
    ledger_.note({.node = coder},
                 {pipeline_.config().nodes[coder].type->figures.back().name, figures.at(0)});
  }

  RunResult finish() {
    ledger_.seal();
    const std::deque<Ledger> others = collect_ledgers();
    const double seconds = total_seconds();
    if (team_.rank() > 0) return {.finished = true, .seconds = seconds};
    std::vector<bool> divided;
    for (size_t node = 0; node < dictionaries_.size(); ++node)
      divided.push_back(pipeline_.adds_up(node));
    Ledger::Closing closing = ledger_.close(options_.out, seconds, others, divided);
    Progress last = progress(Progress::State::finished);
    last.summary = closing.summary;
    show(last);
    write_file(options_.out / kSummaryFile, closing.summary);
    return {.finished = true, .seconds = seconds, .warnings = std::move(closing.warnings)};
  }

  /// Gives the first rank those of the others.
  std::deque<Ledger> collect_ledgers() {
    if (team_.rank() > 0) {
      Archive own;
      own("ledger", ledger_);
      own.write(folder_.scratch(team_.rank()) / "ledger");
    }
    team_.network().gather("");
    std::deque<Ledger> others;
    for (size_t rank = 1; team_.rank() == 0 && rank < team_.size(); ++rank) {
      Archive::read(folder_.scratch(rank) / "ledger")(
          "ledger", others.emplace_back(pipeline_.config(), folder_.scratch(rank)));
    }
    return others;
  }

  const std::string& name_of(size_t node) const { return pipeline_.config().nodes[node].name; }
  bool loads(size_t node) const {
    return pipeline_.output(node).kind == Kind::dictionary && !pipeline_.plan().nodes[node].input;
  }
  double elapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - begin_).count();
  }
  double total_seconds() const { return earlier_seconds_ + elapsed(); }
  bool replaying() const { return builder_.phase() == Progress::Phase::replay; }
  bool must_stop() const {
    return elapsed() >= options_.max_seconds || (options_.stop != nullptr && *options_.stop);
  }

  bool pausing() override {
    if (checkpoint_) return pausing_;  // A new one would lose what has not been restored yet.
    if (team_.interrupted() || (progressed_ && (elapsed() >= next_checkpoint_ || must_stop())))
      pausing_ = true;
    return pausing_;
  }

  void record(const graph::Mark& mark, const graph::Outcome& outcome) override {
    if (builder_.counts(mark.node)) ledger_.record(mark, outcome, replaying());
    progressed_ = true;
    if (!outcome.snapshot) return;
    const std::scoped_lock lock(mutex_);
    if (std::exchange(dictionaries_[mark.node], outcome.snapshot) == outcome.snapshot) return;
    if (options_.on_dictionary) options_.on_dictionary(name_of(mark.node), outcome.snapshot);
  }

  void arrive(const graph::End& end) override {
    graph::Trail trail = end.trail;
    std::erase_if(trail, [this](const graph::Mark& mark) { return !builder_.counts(mark.node); });
    if (!replaying()) ledger_.confirm(trail);
    const std::scoped_lock lock(mutex_);
    if (end.error && !error_) error_ = end.error;
    if (error_) pausing_ = true;
  }

  void begin_stage() {
    ledger_.begin_stage(pipeline_.plan().stages[stage_], checkpoint_.has_value());
    const std::scoped_lock lock(mutex_);
    shown_stage_ = stage_;
    stage_begin_ = elapsed();
  }

  Progress progress(Progress::State state) {
    Progress now;
    now.state = state;
    now.phase = builder_.phase();
    now.seconds = total_seconds();
    now.nodes = ledger_.progress();
    const std::scoped_lock lock(mutex_);
    now.stage = shown_stage_;
    now.stage_seconds = elapsed() - stage_begin_;
    for (size_t node = 0; node < now.nodes.size(); ++node)
      now.nodes[node].dictionary = dictionaries_[node];
    return now;
  }

  void show(const Progress& progress) const {
    if (options_.on_progress) options_.on_progress(progress);
  }

  /// What the callback throws ends the run, unless another error came first.
  void try_to_show(const Progress& progress) {
    try {
      show(progress);
    } catch (...) {
      arrive({{}, std::current_exception()});
    }
  }

  void persist_run(Archive& archive) {
    double seconds = total_seconds();
    archive("seconds", seconds);
    if (archive.loading()) earlier_seconds_ = seconds;
    archive("stage", stage_);
    archive("step", step_);
    builder_.persist(archive);
    archive("ledger", ledger_);
    for (size_t node = 0; node < dictionaries_.size(); ++node) {
      if (loads(node)) {
        persist_loaded(archive, node);
      } else {
        archive(fmt::format("learned/{}", node), dictionaries_[node]);
      }
      Archive kept = archive.child("kept/" + name_of(node));
      with_context(node_context(name_of(node)), [&] { pipeline_.node(node).persist_kept(kept); });
    }
  }

  /// A loaded dictionary is not saved, so it must be the same again.
  void persist_loaded(Archive& archive, size_t node) const {
    const std::uint64_t hash = hash_of(dictionaries_[node]->atoms);
    std::uint64_t saved = hash;
    archive("loaded/" + name_of(node), saved);
    if (saved != hash) {
      throw DataError("{}: the dictionary in {} has changed since the run first read it",
                      node_context(name_of(node)), pipeline_.output(node).source);
    }
  }

  static void persist_stage(const Archive& archive, graph::Stage& stage) {
    Archive nodes = archive.child("nodes");
    for (const auto& gate : stage.gates()) {
      with_context(node_context(gate->name()), [&] { nodes(gate->name(), *gate); });
    }
  }

  Pipeline& pipeline_;
  const RunOptions& options_;
  RunFolder& folder_;
  Team team_;
  Ledger ledger_;
  std::deque<DictionaryPtr> dictionaries_;  ///< What each node has loaded, or learned so far.
  StageBuilder builder_;
  std::optional<Archive> checkpoint_;  ///< Until its stage has been restored.
  size_t stage_ = 0;
  size_t step_ = 0;

  std::chrono::steady_clock::time_point begin_ = std::chrono::steady_clock::now();
  double earlier_seconds_ = 0;
  double next_checkpoint_ = 0;
  size_t shown_stage_ = 0;
  double stage_begin_ = 0;
  std::atomic<bool> pausing_ = false;
  /// A pause waits for one job, so that no interval is too short for the run to advance.
  std::atomic<bool> progressed_ = false;
  std::mutex mutex_;
  std::exception_ptr error_;
};

/// Throws unless every rank has the same config, and finds the same input.
void check_alike(const Pipeline& pipeline, Network& network) {
  if (network.size() != pipeline.ranks()) {
    throw ConfigError("the pipeline was opened for {} rank(s), but runs on {}", pipeline.ranks(),
                      network.size());
  }
  if (network.size() == 1) return;
  std::uint64_t hash = stable_hash(pipeline.config().text());
  for (const size_t node : pipeline.plan().order) {
    const Stream& stream = pipeline.output(node);
    if (pipeline.plan().nodes[node].input || !stream.catalog) continue;
    hash = stable_hash(fmt::format("{} {}", stream.items, stream.item_bytes()), hash);
    for (const std::string& file : stream.catalog->files) hash = stable_hash(file, hash);
  }
  const std::vector<std::string> all = network.gather(std::to_string(hash));
  const auto other = std::ranges::adjacent_find(all, std::not_equal_to());
  if (other == all.end()) return;
  throw ConfigError(
      "rank {} has another config or other input files than rank 0; for separate runs, add --alone",
      other - all.begin() + 1);
}

}  // namespace

RunOptions resolved(RunOptions options) {
  if (options.threads == 0) {
    // Ranks that are not bound to cores of their own share the machine's.
    const size_t ranks = options.network != nullptr ? options.network->neighbors() : 1;
    options.threads = std::clamp<size_t>(
        std::min<double>(std::thread::hardware_concurrency(), std::ceil(cgroup_allowance().cpus)) /
            ranks,
        1, available_threads());
  }
  if (options.window == 0) options.window = options.threads + 2;
  return options;
}

RunResult run(Pipeline& pipeline, const RunOptions& options) {
  const RunOptions all = resolved(options);
  check_memory(estimate_memory(pipeline, all.threads));
  Network alone;
  Network& network = options.network != nullptr ? *options.network : alone;
  check_alike(pipeline, network);
  RunFolder folder(options.out, pipeline.config(), options.resume, network);
  RunResult result{.finished = true};
  if (!folder.finished())
    with_threads(all.threads, [&] { result = Runner(pipeline, all, folder, network).run(); });
  if (result.finished && network.rank() == 0) std::filesystem::remove_all(folder.scratch(0));
  return result;
}

}  // namespace sparseflow
