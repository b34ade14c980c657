#include "pipeline/run.hpp"

#include <algorithm>
#include <chrono>

#include "pipeline/graph/stage.hpp"
#include "pipeline/held_out.hpp"
#include "pipeline/ledger.hpp"
#include "pipeline/memory.hpp"
#include "pipeline/run_folder.hpp"
#include "pipeline/ticker.hpp"

namespace sparseflow {
namespace {

namespace fs = std::filesystem;

/// Takes a pipeline through its stages, pausing each for checkpoints.
class Runner final : graph::Supervisor {
 public:
  Runner(Pipeline& pipeline, const RunOptions& options, const RunFolder& folder)
      : pipeline_(pipeline),
        options_(options),
        folder_(folder),
        ledger_(pipeline.config(), folder.scratch()),
        learned_(pipeline.config().nodes.size()),
        used_(learned_.size()) {
    for (size_t node = 0; node < learned_.size(); ++node) {
      const auto* source = dynamic_cast<const DictionarySource*>(&pipeline.node(node));
      const bool loads = source != nullptr && !pipeline.plan().nodes[node].input;
      loaded_.push_back(loads ? source->dictionary() : nullptr);
    }
  }

  RunResult run() {
    std::optional<Archive> checkpoint;
    if (options_.resume && fs::exists(folder_.checkpoint())) {
      checkpoint = Archive::read(folder_.checkpoint());
      persist_run(*checkpoint);
      shown_stage_ = stage_;
    }
    try {
      if (run_stages(checkpoint)) return finish();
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
  bool run_stages(std::optional<Archive>& checkpoint) {
    std::optional<Ticker> ticker;
    if (options_.on_progress)
      ticker.emplace([this] { try_to_show(progress(Progress::State::running)); });
    for (; stage_ < pipeline_.plan().stages.size(); ++stage_) {
      const std::vector<size_t>& members = pipeline_.plan().stages[stage_];
      held_out_.clear();
      for (const size_t node : members) hold_out(node);
      graph::Stage stage;
      build(stage, members, *this);
      begin_stage(members, checkpoint.has_value());
      if (checkpoint) persist_stage(*std::exchange(checkpoint, std::nullopt), stage);
      if (!run_stage(stage)) return false;
      for (const auto& entry : held_out_) score(entry.first, *entry.second);
    }
    return true;
  }

  RunResult finish() {
    const double seconds = total_seconds();
    Ledger::Closing closing = ledger_.close(options_.out, seconds);
    Progress last = progress(Progress::State::finished);
    last.summary = closing.summary;
    show(last);
    write_file(options_.out / kSummaryFile, closing.summary);
    return {.finished = true, .seconds = seconds, .warnings = std::move(closing.warnings)};
  }

  void begin_stage(const std::vector<size_t>& members, bool resumed) {
    ledger_.begin_stage(members, resumed);
    const std::scoped_lock lock(mutex_);
    shown_stage_ = stage_;
    stage_begin_ = elapsed();
  }

  Progress progress(Progress::State state) {
    Progress now;
    now.state = state;
    now.seconds = total_seconds();
    now.nodes = ledger_.progress();
    const std::scoped_lock lock(mutex_);
    now.stage = shown_stage_;
    now.stage_seconds = elapsed() - stage_begin_;
    for (size_t node = 0; node < now.nodes.size(); ++node)
      now.nodes[node].dictionary = given_by(node);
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

  double elapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - begin_).count();
  }
  double total_seconds() const { return earlier_seconds_ + elapsed(); }
  bool must_stop() const {
    return elapsed() >= options_.max_seconds || (options_.stop != nullptr && *options_.stop);
  }

  bool pausing() override {
    if (progressed_ && (elapsed() >= next_checkpoint_ || must_stop())) pausing_ = true;
    return pausing_;
  }

  void record(const graph::Mark& mark, const graph::Outcome& outcome) override {
    ledger_.record(mark, outcome);
    progressed_ = true;
    if (!outcome.snapshot) return;
    const std::scoped_lock lock(mutex_);
    learned_[mark.node] = outcome.snapshot;
    if (options_.on_dictionary) options_.on_dictionary(name_of(mark.node), outcome.snapshot);
  }

  void arrive(const graph::End& end) override {
    ledger_.confirm(end.trail);
    const std::scoped_lock lock(mutex_);
    if (end.error && !error_) error_ = end.error;
    if (error_) pausing_ = true;
  }

  /// The dictionary that a node has loaded, or has learned so far.
  const DictionaryPtr& given_by(size_t node) const {
    return loaded_[node] ? loaded_[node] : learned_[node];
  }
  DictionaryPtr dictionary_of(size_t coder) const {
    return given_by(*pipeline_.plan().nodes[coder].dictionary);
  }

  std::unique_ptr<graph::Driver> make_driver(size_t node) {
    const Plan::Links& links = pipeline_.plan().nodes[node];
    const NodeConfig& config = pipeline_.config().nodes[node];
    graph::Coding coding;
    if (links.feeds_dictionary) {
      coding.start_samples =
          dynamic_cast<Learner&>(pipeline_.node(*links.dictionary)).start_samples();
    } else if (links.dictionary) {
      coding.fixed = dictionary_of(node);
    }
    coding.only_reader = links.input && pipeline_.plan().nodes[*links.input].consumers.size() == 1;
    if (held_out_.contains(node)) coding.held_out = held_out_[node];
    return with_context(node_context(config.name), [&] {
      return graph::make_driver(pipeline_.node(node), config.params, links.output != Kind::none,
                                coding, options_.out / config.name);
    });
  }

  /// `tail` is a further consumer of the last member.
  void build(graph::Stage& stage, const std::vector<size_t>& members, graph::Supervisor& supervisor,
             std::optional<size_t> tail = {}) {
    for (const size_t node : members) {
      if (used_[node]) pipeline_.reopen(node);
      used_[node] = true;
      const Plan::Links& links = pipeline_.plan().nodes[node];
      std::vector<size_t> consumers;
      std::ranges::copy_if(links.consumers, std::back_inserter(consumers),
                           [&](size_t other) { return std::ranges::count(members, other) > 0; });
      if (tail && node == members.back()) consumers.push_back(*tail);
      stage.add(node, links.input,
                std::make_unique<graph::Gate>(node, name_of(node), make_driver(node), !links.input,
                                              consumers, options_.window, supervisor),
                pipeline_.waits(node));
    }
  }

  const std::string& name_of(size_t node) const { return pipeline_.config().nodes[node].name; }

  void hold_out(size_t coder) {
    const auto source = pipeline_.plan().nodes[coder].validate;
    if (!source) return;
    HeldOut collector(*this);
    graph::Stage stage;
    build(stage, pipeline_.plan().chain(*source), collector, HeldOut::kNode);
    stage.add(HeldOut::kNode, source,
              std::make_unique<graph::Gate>(HeldOut::kNode, name_of(coder),
                                            graph::make_driver(collector, {}, false, {}, {}), false,
                                            std::vector<size_t>(), options_.window, collector),
              false);
    stage.run();
    held_out_[coder] =
        with_context(node_context(name_of(coder)), [&] { return collector.vectors(); });
  }

  /// The summary gets the held-out figure of the finished dictionary.
  void score(size_t coder, const Vectors& held_out) {
    const Figures figures = with_context(node_context(name_of(coder)), [&] {
      return dynamic_cast<Coder&>(pipeline_.node(coder))
          .bind(dictionary_of(coder))(held_out)
          .figures;
    });
    ledger_.note({.node = coder},
                 {pipeline_.config().nodes[coder].type->figures.back().name, figures.at(0)});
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
      if (open == gates.end()) return true;
      if (!pausing_)
        throw std::logic_error("the graph stalled at " + node_context((*open)->name()));
      // With an error on its way down, the last good checkpoint stays.
      if (std::ranges::any_of(gates, &graph::Gate::troubled)) continue;

      Archive checkpoint;
      persist_run(checkpoint);
      persist_stage(checkpoint, stage);
      checkpoint.write(folder_.checkpoint());
      if (!must_stop()) continue;
      for (const auto& gate : gates) {
        if (!gate->stopped()) gate->driver().write_unfinished();
      }
      return false;
    }
  }

  void persist_run(Archive& archive) {
    double seconds = total_seconds();
    archive("seconds", seconds);
    if (archive.loading()) earlier_seconds_ = seconds;
    archive("stage", stage_);
    archive("ledger", ledger_);
    archive("learned", learned_);
    for (size_t node = 0; node < learned_.size(); ++node) {
      persist_loaded(archive, node);
      if (!archive.since_format(2)) continue;
      Archive kept = archive.child("kept/" + name_of(node));
      with_context(node_context(name_of(node)), [&] { pipeline_.node(node).persist_kept(kept); });
    }
  }

  /// A loaded dictionary is not saved, so it must be the same again.
  void persist_loaded(Archive& archive, size_t node) const {
    if (!loaded_[node]) return;
    const std::string& name = name_of(node);
    const std::uint64_t hash = hash_of(loaded_[node]->atoms);
    std::uint64_t saved = hash;
    archive("loaded/" + name, saved);
    if (saved != hash) {
      throw DataError("{}: the dictionary in {} has changed since the run first read it",
                      node_context(name), pipeline_.output(node).source);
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
  const RunFolder& folder_;
  Ledger ledger_;
  size_t stage_ = 0;
  std::deque<DictionaryPtr> learned_;  ///< Each learner's latest snapshot.
  std::vector<DictionaryPtr> loaded_;
  std::vector<bool> used_;                 ///< Nodes that an earlier stage has run.
  std::map<size_t, VectorsPtr> held_out_;  ///< By coder, for this stage.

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

}  // namespace

RunOptions resolved(RunOptions options) {
  if (options.threads == 0) options.threads = available_threads();
  if (options.window == 0) options.window = options.threads + 2;
  return options;
}

RunResult run(Pipeline& pipeline, const RunOptions& options) {
  const MemoryVerdict memory = judge_memory(estimate_memory(pipeline, options.threads));
  if (!memory.fits) throw DataError("{}", memory.message);
  const RunFolder folder(options.out, pipeline.config(), options.resume);
  RunResult result{.finished = true};
  if (!folder.finished()) {
    const RunOptions all = resolved(options);
    with_threads(all.threads, [&] { result = Runner(pipeline, all, folder).run(); });
  }
  if (result.finished) fs::remove_all(folder.scratch());
  return result;
}

}  // namespace sparseflow
