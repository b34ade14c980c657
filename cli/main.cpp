#include <malloc.h>

#include <CLI/CLI.hpp>

#include "cli/describe.hpp"
#include "cli/launch.hpp"
#include "cli/reference.hpp"
#include "cli/run_command.hpp"
#include "cli/shipped.hpp"
#include "nodes/builtin.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "pipeline/memory.hpp"

namespace sparseflow::cli {
namespace {

constexpr int kBadData = 1;
constexpr int kBadUsage = 2;

constexpr const char* kExamples = R"(Examples:
  sparseflow init movie
  sparseflow check movie.json --set movie.path=film.mp4
  sparseflow run movie.json --set movie.path=film.mp4 --out first --max-time 3600
  sparseflow run movie.json --set movie.path=film.mp4 --out first --resume
  sparseflow graph movie.json | dot -Tpng -o movie.png
  sparseflow nodes subspace_infer)";

struct Arguments {
  std::string command;
  std::string config;
  std::vector<std::string> overrides;
  std::string name;  ///< Of a node type or a shipped pipeline.
  std::string out;
  RunOptions options;
  size_t ranks = 1;
  bool alone = false;
  bool quiet = false;
  bool markdown = false;
};

CLI::App* add_config_command(CLI::App& app, const char* name, const char* help,
                             Arguments& arguments) {
  CLI::App* command = app.add_subcommand(name, help);
  command->add_option("config", arguments.config, "The pipeline's JSON file")->required();
  command->add_option("--set", arguments.overrides, "Changes one parameter; may be repeated")
      ->type_name("NODE.PARAM=VALUE")
      ->allow_extra_args(false);
  return command;
}

void declare(CLI::App& app, Arguments& arguments) {
  app.footer(kExamples);
  app.set_version_flag("--version", [] {
    return fmt::format("sparseflow {} ({}; {})", SPARSEFLOW_VERSION, simd_level(),
                       blas_description());
  });
  app.require_subcommand(0, 1);
  app.add_subcommand("init", "Lists the shipped pipelines, or writes one here")
      ->add_option("name", arguments.name, "A shipped pipeline");

  RunOptions& options = arguments.options;
  CLI::App* run = add_config_command(app, "run", "Runs a pipeline", arguments);
  CLI::App* check = add_config_command(
      app, "check", "Validates a pipeline, opens its sources and estimates its memory", arguments);
  auto* out =
      run->add_option("--out", arguments.out, "An empty or new folder [a new one under runs/]")
          ->type_name("DIR");
  for (CLI::App* command : {run, check}) {
    command->add_option("--threads", options.threads, "Threads to use [one for each CPU]")
        ->check(CLI::Range(1, 1024).description(""))
        ->type_name("N");
  }
  run->add_flag("--resume", options.resume, "Continues the run in --out")->needs(out);
  run->add_option("--max-time", options.max_seconds, "Stops after this long, ready to resume")
      ->check(CLI::Range(0.0, 1e9).description(""))
      ->type_name("SECONDS");
  run->add_flag("-q,--quiet", arguments.quiet, "Prints only warnings and errors");
  run->add_flag("--alone", arguments.alone, "Under mpirun: a separate run for each process");
  check->add_option("--ranks", arguments.ranks, "Checks it for this many MPI ranks")
      ->check(CLI::Range(1, 1 << 20).description(""))
      ->type_name("N");

  add_config_command(app, "graph", "Prints a pipeline as Graphviz DOT", arguments);
  CLI::App* nodes = app.add_subcommand("nodes", "Lists the node types, or one type's parameters");
  nodes->add_flag("--markdown", arguments.markdown, "Prints all types as a page of the manual")
      ->excludes(nodes->add_option("type", arguments.name, "A node type"));
  app.add_subcommand("schema", "Prints a JSON Schema of configs, for editors");
}

std::string check_text(const Pipeline& pipeline, size_t threads) {
  const MemoryEstimate memory = estimate_memory(pipeline, threads);
  warn(check_memory(memory));
  threads = resolved({.out = {}, .threads = threads}).threads;
  return fmt::format("{} is valid.\n{}Peak memory: about {}{} with {} thread{}.\n",
                     pipeline.config().name, describe_nodes(pipeline), bytes_text(memory.peak),
                     pipeline.ranks() > 1 ? " a rank" : "", threads, threads == 1 ? "" : "s");
}

int status_of(const std::exception& error) {
  return dynamic_cast<const ConfigError*>(&error) != nullptr ? kBadUsage : kBadData;
}

int run_on_ranks(Arguments& arguments, const Registry& registry) {
  const auto network = arguments.alone ? std::make_unique<Network>() : join_launch();
  try {
    Pipeline pipeline(read_draft(arguments.config, registry, arguments.overrides), network->size());
    arguments.options.out = arguments.out;
    arguments.options.network = network.get();
    return run_command(pipeline, arguments.options, arguments.quiet);
  } catch (const std::exception& error) {
    if (network->size() == 1) throw;
    if (network->rank() > 0) let_first_rank_speak();
    fmt::print(stderr, "rank {}: {}\n", network->rank(), error.what());
    network->abort(status_of(error));
    throw;
  }
}

int perform(Arguments& arguments) {
  const Registry registry = builtin_nodes();
  if (arguments.command == "run") return run_on_ranks(arguments, registry);
  const std::string& command = arguments.command;
  const std::string& name = arguments.name;
  const auto draft = [&] { return read_draft(arguments.config, registry, arguments.overrides); };
  std::string text;
  if (command == "init") {
    text = name.empty() ? list_shipped()
                        : fmt::format("Wrote {0}. Run it with: sparseflow run {0}\n",
                                      write_shipped(name).string());
  } else if (command == "nodes") {
    text = arguments.markdown ? reference_page(registry)
           : name.empty()     ? node_list(registry)
                              : node_reference(registry.find(name));
  } else if (command == "schema") {
    text = config_schema(registry);
  } else if (command == "graph") {
    text = dot_graph(draft());
  } else {
    const Pipeline pipeline(draft(), arguments.ranks);
    warn(pipeline.warnings());
    text = check_text(pipeline, arguments.options.threads);
  }
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    throw DataError("cannot write to standard output: {}", system_reason());
  return 0;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Learns sparse-coding dictionaries from streams of images and movie frames.",
               "sparseflow");
  Arguments arguments;
  declare(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kBadUsage;
  }
  arguments.command = app.get_subcommands().front()->get_name();
  return perform(arguments);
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
    return sparseflow::cli::status_of(error);
  }
}
