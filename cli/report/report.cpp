#include "cli/report/report.hpp"

#include <chrono>

#include "cli/describe.hpp"
#include "cli/report/markup.hpp"
#include "cli/report/sections.hpp"
#include "pipeline/files.hpp"
#include "pipeline/json.hpp"
#include "pipeline/run_folder.hpp"

namespace sparseflow::cli {
namespace {

constexpr double kLeastGap = 2;
/// The time between two writings, over the time that one takes.
constexpr double kGapOverCost = 100;
constexpr size_t kMostProblems = 10;

std::string problem(std::string_view text) {
  return fmt::format(R"(<p class="problem">{}</p>)", escaped(text));
}

std::string status(const Pipeline& pipeline, const Progress& progress) {
  const std::string spent =
      duration_text(progress.seconds) +
      (pipeline.ranks() > 1 ? fmt::format(" on {} ranks", pipeline.ranks()) : "");
  std::string ahead = outlook(pipeline, progress);
  if (!ahead.empty()) ahead.insert(0, ": ");
  switch (progress.state) {
    case Progress::State::running:
      return fmt::format("<p>Running for {}{}. Reload the page to follow it.</p>", spent, ahead);
    case Progress::State::stopped:
      return fmt::format("<p>Stopped after {}{}. <code>--resume</code> goes on.</p>", spent, ahead);
    case Progress::State::failed:
      return problem(fmt::format("Failed after {}: {}", spent, progress.error));
    case Progress::State::finished:
      break;
  }
  return fmt::format("<p>Finished in {}.</p>", spent);
}

/// A node's entry in the summary, or before that its latest figures.
std::string facts(const NodeConfig& node, const Progress::Node& now, Json entry) {
  if (entry.is_null()) entry = Json::object();
  if (entry.empty()) {
    for (size_t i = 0; i < now.figures.size(); ++i)
      entry[node.type->figures[i].name] = now.figures[i];
  }
  entry.erase("items");
  entry.erase("busy_seconds");
  std::string terms;
  std::string problems;
  for (const auto& item : entry.items()) {
    if (item.value().is_number()) {
      terms += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", escaped(item.key()),
                           item.value().is_number_integer()
                               ? count_text(item.value())
                               : fmt::format("{:.4g}", item.value().get<double>()));
    }
    for (size_t i = 0; item.value().is_array() && i < item.value().size() && i < kMostProblems;
         ++i) {
      const Json& text = item.value()[i];
      problems += problem(item.key() + " " +
                          (text.is_string() ? text.get<std::string>() : json_text(text)));
    }
  }
  if (terms.empty()) return problems;
  return fmt::format("<dl><div><dt>items</dt><dd>{}</dd></div>{}</dl>{}", count_text(now.items),
                     terms, problems);
}

/// A loaded dictionary's atoms are pictures if its coder's vectors are.
const Stream& atoms_like(const Pipeline& pipeline, size_t dictionary) {
  const auto& nodes = pipeline.plan().nodes;
  const auto coder = std::ranges::find(nodes, dictionary, &Plan::Links::dictionary);
  const bool learned = nodes[dictionary].input.has_value();
  return pipeline.output(learned || coder == nodes.end() ? dictionary : coder - nodes.begin());
}

}  // namespace

std::string Report::page(const Progress& progress) const {
  const Config& config = pipeline_.config();
  Json summary = progress.summary.empty() ? Json() : parse_json(progress.summary)["nodes"];
  const bool finished = progress.state == Progress::State::finished;
  // Classifiers come first, then dictionaries, then the rest.
  std::array<std::string, 3> sections;
  for (const size_t i : pipeline_.plan().order) {
    const NodeConfig& node = config.nodes[i];
    const Progress::Node& now = progress.nodes[i];
    const Stream& output = pipeline_.output(i);
    const std::string confusion =
        node.type->name == "svm" ? confusion_matrix(out_ / node.name / "confusion.csv") : "";
    std::string html = facts(node, now, finished ? summary[node.name] : Json()) + confusion;
    if (now.dictionary)
      html += mosaic(atoms_like(pipeline_, i), now) + learning_plots(pipeline_, progress, i);
    if (!now.figures.empty() && output.kind == Kind::codes) {
      html += fmt::format(R"(<p class="note">The figures are those of {}.</p>)",
                          finished ? "the whole run" : "the latest batch");
    }
    html += examples(output, now);
    if (html.empty()) continue;
    sections[!confusion.empty() ? 0
             : now.dictionary   ? 1
                                : 2] +=
        fmt::format("<section><h2>{} <small>{}: {}</small></h2>{}</section>\n", escaped(node.name),
                    escaped(node.type->name), describe(output), html);
  }
  std::string head = status(pipeline_, progress);
  for (const std::string& warning : pipeline_.warnings()) head += problem(warning);
  const std::string title = std::filesystem::path(config.name).filename();
  return document(
      title + " - sparseflow",
      fmt::format("<h1>{}</h1>{}<main><div>{}{}{}</div>\n"
                  "<aside><section><h2>Pipeline</h2>{}</section></aside></main>\n"
                  "<section><details><summary>The config, with every default filled in</summary>"
                  "<pre>{}</pre></details></section>",
                  escaped(title), head, sections[0], sections[1], sections[2],
                  diagram(pipeline_, progress, threads_), escaped(config.text())));
}

std::filesystem::file_time_type Report::modified() const {
  std::error_code missing;
  return std::filesystem::last_write_time(out_ / kReportFile, missing);
}

void Report::update(const Progress& progress) {
  const bool running = progress.state == Progress::State::running;
  if (running && progress.seconds < next_seconds_) return;
  const auto begin = std::chrono::steady_clock::now();
  // Several ranks may fail at once, so each writes a file of its own first.
  const std::filesystem::path own = out_ / kScratchFolder / fmt::format("report.{}", rank_);
  write_file(own, page(progress));
  // A page that another rank has written tells of its failure, and stays.
  if (running && modified() != known_) return;
  std::filesystem::rename(own, out_ / kReportFile);
  known_ = modified();
  const std::chrono::duration<double> cost = std::chrono::steady_clock::now() - begin;
  next_seconds_ = progress.seconds + std::max(kLeastGap, kGapOverCost * cost.count());
}

}  // namespace sparseflow::cli
