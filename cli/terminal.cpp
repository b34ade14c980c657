#include "cli/terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <set>

#include "pipeline/files.hpp"
#include "pipeline/json.hpp"

namespace sparseflow::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kClearLine = "\r\033[K";

std::string short_count(std::uint64_t count) {
  const auto value = static_cast<double>(count);
  if (count >= 1'000'000) return fmt::format("{:.2f}M", value / 1e6);
  return count >= 10'000 ? fmt::format("{:.0f}k", value / 1e3) : std::to_string(count);
}

std::string describe(const Stream& stream) {
  switch (stream.kind) {
    case Kind::frames:
      return fmt::format("{} frames{}", stream.shape.at(2) == 1 ? "grey" : "colour",
                         stream.shape[0] == 0 ? ""
                                              : fmt::format(", the first {} x {}", stream.shape[1],
                                                            stream.shape[0]));
    case Kind::vectors:
      return fmt::format("vectors of {} values", stream.dimension);
    case Kind::codes:
      return fmt::format("codes of {} coefficients", stream.atoms);
    case Kind::dictionary:
      return fmt::format(
          "{} atoms of {} values{}", stream.atoms, stream.dimension,
          stream.group_size > 1 ? fmt::format(", in groups of {}", stream.group_size) : "");
    case Kind::none:
      break;
  }
  return "writes files";
}

}  // namespace

ProgressLine::~ProgressLine() {
  if (drawn_) std::fputs(kClearLine, stderr);
}

void ProgressLine::show(const Progress& progress) {
  winsize window{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0) return;
  const Plan& plan = pipeline_.plan();
  std::string line = fmt::format("{:.1f} s", progress.seconds);
  if (plan.stages.size() > 1)
    line += fmt::format(" | stage {}/{}", progress.stage + 1, plan.stages.size());
  for (const size_t i : plan.stages[progress.stage]) {
    const NodeConfig& node = pipeline_.config().nodes[i];
    if (plan.nodes[i].input && !plan.nodes[i].dictionary) continue;
    line += fmt::format(" | {} {}", node.name, short_count(progress.nodes[i].items));
    if (const Figures& figures = progress.nodes[i].figures; !figures.empty()) {
      line += fmt::format(", {} {:.4g}", node.type->figures[0].name, figures[0]);
    }
  }
  fmt::print(stderr, "{}{}", kClearLine,
             line.substr(0, window.ws_col > 0 ? window.ws_col - 1 : 79));
  drawn_ = true;
}

std::string describe_nodes(const Pipeline& pipeline) {
  std::string text;
  for (const size_t i : pipeline.plan().order) {
    const NodeConfig& node = pipeline.config().nodes[i];
    text += fmt::format("  {:<12} {:<16} {}\n", node.name, node.type->name,
                        describe(pipeline.output(i)));
  }
  return text;
}

std::string headline_figures(const fs::path& out) {
  std::string text;
  const Json nodes = parse_json(read_file(out / kSummaryFile))["nodes"];
  for (const auto& node : nodes.items()) {
    for (const auto& figure : node.value().items()) {
      const bool shown = figure.key() == "accuracy" || figure.key().starts_with("held_out");
      if (shown && figure.value().is_number())
        text +=
            fmt::format("{}: {} {:.4g}\n", node.key(), figure.key(), figure.value().get<double>());
    }
  }
  return text;
}

std::string list_results(const Pipeline& pipeline, const fs::path& out) {
  std::string text;
  for (const NodeConfig& node : pipeline.config().nodes) {
    if (!fs::is_directory(out / node.name)) continue;
    const std::set<fs::path> files(fs::directory_iterator(out / node.name), {});
    constexpr size_t kMostListed = 12;
    if (files.size() > kMostListed) text += (out / node.name / "").string() + "\n";
    for (const fs::path& file : files) {
      if (files.size() <= kMostListed && file.extension() != ".partial")
        text += file.string() + "\n";
    }
  }
  if (fs::exists(out / kSummaryFile)) text += (out / kSummaryFile).string() + "\n";
  return text;
}

}  // namespace sparseflow::cli
