#include "cli/run_command.hpp"

#include <fmt/chrono.h>

#include <csignal>

#include "cli/describe.hpp"
#include "cli/launch.hpp"
#include "cli/progress_line.hpp"
#include "cli/report/report.hpp"
#include "pipeline/memory.hpp"

namespace sparseflow::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kOutOfTime = 124;
constexpr int kSignalBase = 128;

std::atomic<bool> stop_requested = false;
std::atomic<int> stop_signal = 0;

/// The first signal asks for a clean stop, and a later one ends the process at once. `timeout` and
/// job schedulers send theirs twice in quick succession, which counts as one.
void request_stop(int signal) {
  static std::atomic<std::chrono::steady_clock::time_point> first{};
  const auto now = std::chrono::steady_clock::now();
  auto never = std::chrono::steady_clock::time_point();
  if (!first.compare_exchange_strong(never, now) &&
      now - first.load() > std::chrono::milliseconds(250)) {
    std::_Exit(kSignalBase + signal);
  }
  stop_signal = signal;
  stop_requested = true;
}

fs::path new_run_folder(const fs::path& config) {
  const std::time_t now = std::time(nullptr);
  const std::string name =
      fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", config.stem().string(), *std::localtime(&now));
  std::error_code error;
  fs::create_directories("runs", error);
  fs::path folder = name;
  for (int n = 2; !error && !fs::create_directory(folder, error); ++n)
    folder = fmt::format("{}-{}", name, n);
  if (error)
    throw DataError("cannot create the folder {}: {}; choose another with --out", name,
                    error.message());
  return folder;
}

/// The first rank's folder, which the others may not name otherwise.
fs::path shared_folder(const fs::path& own, Network& network) {
  const std::vector<std::string> all = network.gather(own.string());
  for (const std::string& other : all) {
    if (other.empty() || other == all.front()) continue;
    throw ConfigError("the ranks write to both {} and {}; for separate runs, add --alone",
                      all.front(), other);
  }
  return all.front();
}

}  // namespace

void warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) fmt::print(stderr, "warning: {}\n", warning);
}

int run_command(Pipeline& pipeline, RunOptions options, bool quiet) {
  options = resolved(options);
  const bool first = options.network->rank() == 0;
  const std::vector<std::string> tight =
      check_memory(estimate_memory(pipeline, options.threads), options.network->neighbors());
  if (first) warn(pipeline.warnings());
  if (first) warn(tight);
  if (first && options.out.empty()) options.out = new_run_folder(pipeline.config().name);
  if (options.network->size() > 1) options.out = shared_folder(options.out, *options.network);
  options.stop = &stop_requested;
  std::signal(SIGINT, request_stop);
  std::signal(SIGTERM, request_stop);
  // A file past `ulimit -f` is then a failed write like any other.
  std::signal(SIGXFSZ, SIG_IGN);
  ProgressLine line(pipeline);
  Report report(pipeline, options.out, options.threads * options.network->size(),
                options.network->rank());
  options.on_progress = [&](const Progress& progress) {
    if (first && !quiet) line.show(progress);
    if (!first && progress.state != Progress::State::failed) return;
    if (!first) let_first_rank_speak();
    report.update(progress);
  };
  const RunResult result = run(pipeline, options);
  const int stopped = stop_signal != 0 ? kSignalBase + stop_signal : kOutOfTime;
  if (!first) return result.finished ? 0 : stopped;
  warn(result.warnings);
  if (!result.finished) {
    fmt::print(stderr, "Stopped after {}. To go on, repeat the command with --out {} --resume\n",
               duration_text(result.seconds), options.out.string());
  } else if (!quiet && result.seconds > 0) {
    fmt::print(stderr, "Finished in {}.\n{}", duration_text(result.seconds),
               headline_figures(pipeline, options.out));
  } else if (!quiet) {
    fmt::print(stderr, "This run had already finished.\n");
  }
  if (!quiet) fmt::print("{}", list_results(pipeline, options.out));
  return result.finished ? 0 : stopped;
}

}  // namespace sparseflow::cli
