#include <fmt/chrono.h>
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "cli/reference.hpp"
#include "cli/terminal.hpp"
#include "nodes/builtin.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"

namespace sparseflow::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kBadData = 1;
constexpr int kBadUsage = 2;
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

struct Arguments {
  std::string config;
  std::vector<std::string> overrides;
  std::string type;
  RunOptions options;
};

fs::path new_run_folder(const fs::path& config) {
  const std::string name = fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", config.stem().string(),
                                       fmt::localtime(std::time(nullptr)));
  fs::create_directories("runs");
  fs::path folder = name;
  for (int n = 2; !fs::create_directory(folder); ++n) folder = fmt::format("{}-{}", name, n);
  return folder;
}

void warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) fmt::print(stderr, "warning: {}\n", warning);
}

int run_command(Pipeline& pipeline, Arguments& arguments) {
  RunOptions& options = arguments.options;
  if (options.out.empty()) options.out = new_run_folder(arguments.config);
  options.stop = &stop_requested;
  std::signal(SIGINT, request_stop);
  std::signal(SIGTERM, request_stop);
  RunResult result;
  {
    ProgressLine line(pipeline);
    options.on_progress = [&](const Progress& progress) { line.show(progress); };
    result = run(pipeline, options);
  }
  warn(result.warnings);
  if (!result.finished) {
    fmt::print(stderr,
               "Stopped after {:.1f} s. To go on, repeat the command with --out {} --resume\n",
               result.seconds, options.out.string());
  } else if (result.seconds > 0) {
    fmt::print(stderr, "Finished in {:.1f} s.\n{}", result.seconds, headline_figures(options.out));
  } else {
    fmt::print(stderr, "This run had already finished.\n");
  }
  fmt::print("{}", list_results(pipeline, options.out));
  if (result.finished) return 0;
  return stop_signal != 0 ? kSignalBase + stop_signal : kOutOfTime;
}

CLI::App* add_config_command(CLI::App& app, const char* name, const char* help,
                             Arguments& arguments) {
  CLI::App* command = app.add_subcommand(name, help);
  command->add_option("config", arguments.config, "The pipeline's JSON file")->required();
  command->add_option("--set", arguments.overrides, "Changes one parameter; may be repeated")
      ->type_name("NODE.PARAM=VALUE")
      ->allow_extra_args(false);
  return command;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Learns sparse-coding dictionaries from streams of images and movie frames.",
               "sparseflow");
  app.set_version_flag("--version", [] {
    return fmt::format("sparseflow {} ({}; {})", SPARSEFLOW_VERSION, simd_level(),
                       blas_description());
  });
  app.require_subcommand(0, 1);
  Arguments arguments;
  RunOptions& options = arguments.options;
  CLI::App* run = add_config_command(app, "run", "Runs a pipeline", arguments);
  std::string out;
  auto* out_option = run->add_option("--out", out, "An empty or new folder [a new one under runs/]")
                         ->type_name("DIR");
  run->add_option("--threads", options.threads, "Threads to use [one for each CPU]")
      ->check(CLI::Range(1, 1024));
  run->add_flag("--resume", options.resume, "Continues the run in --out")->needs(out_option);
  run->add_option("--max-time", options.max_seconds,
                  "Stops after this many seconds, ready to resume")
      ->check(CLI::Range(0.0, 1e9));
  const CLI::App* check =
      add_config_command(app, "check", "Validates a pipeline and opens its sources", arguments);
  CLI::App* nodes = app.add_subcommand("nodes", "Lists the node types, or one type's parameters");
  nodes->add_option("type", arguments.type, "A node type");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  options.out = out;

  const Registry registry = builtin_nodes();
  if (nodes->parsed()) {
    fmt::print("{}", arguments.type.empty() ? node_list(registry)
                                            : node_reference(registry.find(arguments.type)));
    return 0;
  }
  if (!run->parsed() && !check->parsed()) {
    fmt::print(stderr, "{}", app.help());
    return kBadUsage;
  }
  Pipeline pipeline(read_config(arguments.config, registry, arguments.overrides));
  warn(pipeline.warnings());
  if (run->parsed()) return run_command(pipeline, arguments);
  fmt::print("{} is valid.\n{}", arguments.config, describe_nodes(pipeline));
  return 0;
}

}  // namespace
}  // namespace sparseflow::cli

int main(int argc, char** argv) {
  // Every batch allocates the same few megabytes. Handing them back to the system each time would
  // cost a page fault for every 4 KiB.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  try {
    return sparseflow::cli::dispatch(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    const bool usage = dynamic_cast<const sparseflow::ConfigError*>(&error) != nullptr;
    return usage ? sparseflow::cli::kBadUsage : sparseflow::cli::kBadData;
  }
}
