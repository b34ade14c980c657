#include "cli/describe.hpp"

#include <fmt/ranges.h>

#include <set>

#include "cli/report/report.hpp"
#include "nodes/learning/model.hpp"
#include "pipeline/files.hpp"
#include "pipeline/json.hpp"

namespace sparseflow::cli {

namespace fs = std::filesystem;

std::string count_text(double count) {
  if (count < 10'000)
    return fmt::format("{:.{}f}", count, count < 10 && count != std::floor(count) ? 1 : 0);
  for (const char* unit : {"k", "M", "G", "T"}) {
    if ((count /= 1000) < 999.5) return fmt::format("{:.3g}{}", count, unit);
  }
  return fmt::format("{:.3g}", count * 1e12);
}

std::string duration_text(double seconds) {
  if (seconds < 100) return fmt::format("{:.1f} s", seconds);
  const auto part = [&](double unit, double most) {
    return std::floor(std::fmod(seconds / unit, most));
  };
  if (seconds < 3600) return fmt::format("{:.0f} min {:.0f} s", part(60, 60), part(1, 60));
  if (seconds < 48 * 3600) return fmt::format("{:.0f} h {:.0f} min", part(3600, 48), part(60, 60));
  return fmt::format("{:.3g} days", seconds / (24 * 3600));
}

std::string describe(const Stream& stream) {
  switch (stream.kind) {
    case Kind::frames:
      return fmt::format("{} frames{}", stream.shape.at(2) == 1 ? "grey" : "colour",
                         stream.shape[0] == 0 ? ""
                                              : fmt::format(", the first {} x {}", stream.shape[1],
                                                            stream.shape[0]));
    case Kind::vectors:
      return fmt::format(
          "vectors of {} values{}", stream.dimension,
          values_in(stream.shape) * stream.depth == stream.dimension && stream.dimension > 1
              ? fmt::format(" ({})", fmt::join(patch_shape(stream), " x "))
              : "");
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

std::string describe_nodes(const Pipeline& pipeline) {
  const std::vector<NodeConfig>& nodes = pipeline.config().nodes;
  size_t width = 0;
  for (const NodeConfig& node : nodes) width = std::max(width, node.name.size());
  std::string text;
  for (const size_t i : pipeline.plan().order) {
    const Stream& output = pipeline.output(i);
    const auto input = pipeline.plan().nodes[i].input;
    const bool counted =
        output.kind != Kind::dictionary && output.kind != Kind::none && output.items >= 0;
    text +=
        fmt::format("  {:>{}} {:2} {:<{}}  {:<17}{}{}\n", input ? nodes[*input].name : "", width,
                    input ? "->" : "", nodes[i].name, width, nodes[i].type->name, describe(output),
                    counted ? "; about " + count_text(std::ceil(output.items)) : "");
  }
  return text;
}

std::string outlook(const Pipeline& pipeline, const Progress& progress) {
  const Forecast ahead = forecast(pipeline, progress);
  const size_t stages = pipeline.plan().stages.size();
  std::vector<std::string> parts;
  if (stages > 1) parts.push_back(fmt::format("stage {} of {}", progress.stage + 1, stages));
  // Once all that flows is done, a buffer or a sink may still have work of unknown length.
  if (progress.phase != Progress::Phase::main) {
    parts.emplace_back(progress.phase == Progress::Phase::survey ? "surveying the input"
                                                                 : "replaying");
  } else if (ahead.share_done >= 1) {
    parts.emplace_back("input done");
  } else if (ahead.share_done >= 0) {
    parts.push_back(fmt::format("{:.0f}%", std::floor(100 * ahead.share_done)));
    if (std::isfinite(ahead.seconds_left))
      parts.push_back(duration_text(ahead.seconds_left) + " left");
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string headline_figures(const Pipeline& pipeline, const fs::path& out) {
  std::string text;
  Json nodes = parse_json(read_file(out / kSummaryFile))["nodes"];
  for (size_t i = 0; i < pipeline.config().nodes.size(); ++i) {
    const NodeConfig& node = pipeline.config().nodes[i];
    Json& summary = nodes[node.name];
    const auto show = [&](const std::string& label, const Json& value) {
      if (value.is_number())
        text += fmt::format("{}: {} {:.4g}\n", node.name, label, value.get<double>());
    };
    const std::vector<Figure>& figures = node.type->figures;
    if (pipeline.plan().nodes[i].validate) {
      show(figures.back().name, summary[figures.back().name]);
    } else if (pipeline.plan().nodes[i].feeds_dictionary && !figures.empty()) {
      show("last batch's " + figures[0].name, summary["last_batch"][figures[0].name]);
    }
    for (const char* key : {"neighbor_error", "noise", "accuracy"}) show(key, summary[key]);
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
  for (const char* name : {kSummaryFile, kReportFile}) {
    if (fs::exists(out / name)) text += (out / name).string() + "\n";
  }
  return text;
}

}  // namespace sparseflow::cli
