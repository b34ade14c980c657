#include "pipeline/memory.hpp"

#include <algorithm>
#include <numeric>

#include "pipeline/machine.hpp"
#include "pipeline/run.hpp"

namespace sparseflow {
namespace {

/// The program and its libraries.
constexpr double kProgram = 70 << 20;

struct NodeMemory {
  double least = 0;
  double saved = 0;  ///< At its most; a checkpoint copies this.
  double unsaved = 0;
  double job = 0;  ///< For each thread that is in it.
  double most_jobs = 1;
};

double dictionary_bytes(const Stream& stream) {
  return sizeof(float) * static_cast<double>(stream.atoms) * stream.dimension;
}

double chunk_bytes(const Pipeline& pipeline, size_t node) {
  const Stream& stream = pipeline.output(node);
  const Params& params = pipeline.config().nodes[node].params;
  if (stream.kind == Kind::frames) return stream.item_bytes();
  if (stream.kind == Kind::vectors) {
    return stream.item_bytes() * std::fmin(stream.items, vectors_per_chunk(stream.dimension));
  }
  if (!pipeline.plan().nodes[node].dictionary) return 0;
  // A code seldom uses more atoms than half its vector's length.
  const double code = (sizeof(float) + sizeof(std::uint32_t)) *
                      std::min<double>(stream.atoms, stream.dimension / 2.0);
  return (stream.item_bytes() + code) * std::fmin(stream.items, params.integer("batch"));
}

NodeMemory memory_of(const Pipeline& pipeline, size_t node, double window) {
  const Footprint& own = pipeline.footprint(node);
  const Plan::Links& links = pipeline.plan().nodes[node];
  const double chunk = chunk_bytes(pipeline, node);
  NodeMemory memory{.least = own.state + own.fixed + own.job + own.bound + chunk,
                    .saved = own.state + window * chunk,
                    .unsaved = own.fixed + own.bound,
                    .job = own.job,
                    .most_jobs = pipeline.serial(node) ? 1 : window};
  if (links.input) {
    const Stream& input = pipeline.output(*links.input);
    const auto* learner = dynamic_cast<const Learner*>(&pipeline.node(node));
    const double wanted = learner != nullptr ? learner->start_samples() : own.buffered;
    const double buffer = input.item_bytes() * std::fmin(wanted, input.items);
    // A learner gets a copy of the samples that wait at its coder.
    const double copy = learner != nullptr ? buffer : 0;
    memory.saved += buffer;
    memory.unsaved += copy;
    if (!std::isnan(input.items)) memory.least += buffer + copy;
    const ReplayMemory& replay = pipeline.setup(node).replay;
    const double remembered = std::fmin(input.items, replay.capacity);
    memory.saved += input.item_bytes() * remembered / pipeline.ranks();
    memory.unsaved += input.item_bytes() * std::fmin(remembered, replay.reviewed);
  }
  if (links.feeds_dictionary) {
    // Each batch in flight has a snapshot of its own.
    const double lag = pipeline.config().nodes[node].params.integer_or("lag", 0);
    memory.most_jobs = std::min(window, lag + 1);
    memory.saved = own.state + memory.most_jobs * chunk +
                   (lag + 2) * dictionary_bytes(pipeline.output(*links.dictionary));
    memory.unsaved -= own.bound;
    memory.job += own.bound;
  }
  return memory;
}

}  // namespace

MemoryEstimate estimate_memory(const Pipeline& pipeline, size_t threads) {
  const RunOptions options = resolved({.out = {}, .threads = threads});
  const Plan& plan = pipeline.plan();
  std::vector<NodeMemory> nodes;
  for (size_t node = 0; node < plan.nodes.size(); ++node) {
    nodes.push_back(memory_of(pipeline, node, options.window));
  }
  const auto largest = std::ranges::max_element(
      nodes, {}, [](const NodeMemory& node) { return node.saved + node.unsaved + node.job; });
  MemoryEstimate estimate{.largest = pipeline.config().nodes[largest - nodes.begin()].name};

  double dictionaries = 0;
  for (size_t node = 0; node < nodes.size(); ++node) {
    const Stream& output = pipeline.output(node);
    if (output.kind == Kind::dictionary) dictionaries += dictionary_bytes(output);
  }
  // A node keeps its state after its stage has ended.
  std::vector<bool> ran(nodes.size());
  for (const std::vector<size_t>& stage : plan.stages) {
    double least = 0;
    double saved = 0;
    double held = kProgram + dictionaries;
    std::vector<double> jobs;
    for (size_t node = 0; node < nodes.size(); ++node) {
      const NodeMemory& memory = nodes[node];
      if (std::ranges::count(stage, node) == 0) {
        held += ran[node] ? pipeline.footprint(node).state : 0;
        continue;
      }
      ran[node] = true;
      least += memory.least;
      saved += memory.saved;
      held += memory.saved + memory.unsaved;
      jobs.insert(jobs.end(), memory.most_jobs, memory.job);
    }
    std::ranges::sort(jobs, std::greater());
    jobs.resize(options.threads);
    const double running = std::reduce(jobs.begin(), jobs.end());
    estimate.least = std::max(estimate.least, kProgram + least);
    // No job runs during a checkpoint.
    estimate.peak = std::max({estimate.peak, estimate.least, held + std::max(running, saved)});
  }
  return estimate;
}

std::vector<std::string> check_memory(const MemoryEstimate& estimate, size_t ranks) {
  const double available = available_memory();
  const auto text = [&](std::string_view need, double bytes) {
    return fmt::format(R"({} {} of memory, most of it for node "{}", but may use {})", need,
                       bytes_text(bytes), estimate.largest, bytes_text(available));
  };
  if (estimate.least > available)
    throw DataError("{}", text("the run needs at least", estimate.least));
  if (estimate.peak * ranks <= available) return {};
  return {text(ranks > 1 ? "this machine's ranks may need up to" : "the run may need up to",
               estimate.peak * ranks)};
}

std::string bytes_text(double bytes) {
  const double mebibytes = bytes / (1 << 20);
  return mebibytes < 1000 ? fmt::format("{:.0f} MiB", mebibytes)
                          : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

}  // namespace sparseflow
