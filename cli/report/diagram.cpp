#include <algorithm>

#include "cli/describe.hpp"
#include "cli/report/markup.hpp"
#include "cli/report/sections.hpp"

namespace sparseflow::cli {
namespace {

constexpr int kWidth = 160;
constexpr int kHeight = 66;
constexpr int kGap = 24;
constexpr size_t kLongestName = 18;

struct Corner {
  int x = kGap;
  int y = 2;
};

/// Each node stands below its input, and each branch has a column of its own.
class Layout {
 public:
  explicit Layout(const Plan& plan) : corners(plan.nodes.size()), plan_(plan) {
    for (const size_t node : plan.order) {
      if (!plan.nodes[node].input) place(node, Corner().y);
    }
  }

  std::vector<Corner> corners;
  Corner end;

 private:
  void place(size_t node, int y) {
    corners[node] = {end.x, y};
    end.y = std::max(end.y, y + kHeight + 2);
    for (const size_t consumer : plan_.nodes[node].consumers) place(consumer, y + kHeight + kGap);
    if (plan_.nodes[node].consumers.empty()) end.x += kWidth + kGap;
  }

  const Plan& plan_;
};

std::string data_edge(Corner from, Corner to) {
  return fmt::format(R"(<path class="edge" d="M{} {}v{}H{}V{}"/>)", from.x + kWidth / 2,
                     from.y + kHeight, kGap / 3, to.x + kWidth / 2, to.y);
}

/// From side to side, along the gaps between the boxes.
std::string side_edge(Corner from, Corner to) {
  const int lane = kGap * 2 / 3;
  const std::string across =
      from.x == to.x ? "" : fmt::format("V{}H{}", to.y + kHeight + kGap * 2 / 3, to.x - lane);
  return fmt::format(R"(<path class="edge dashed" d="M{} {}h-{}{}V{}H{}"/>)", from.x,
                     from.y + kHeight / 2, lane, across, to.y + kHeight / 2, to.x);
}

std::string box(const Pipeline& pipeline, size_t node, const Progress::Work& work, double share,
                bool slowest) {
  const NodeConfig& config = pipeline.config().nodes[node];
  const std::string name = config.name.size() > kLongestName
                               ? config.name.substr(0, kLongestName - 1) + "…"
                               : config.name;
  std::string svg =
      fmt::format(R"(<title>{}: {}</title><rect class="box{}" width="{}" height="{}" rx="6"/>)"
                  R"(<text class="name" x="8" y="17">{}</text><text x="8" y="32">{}</text>)",
                  escaped(config.name), describe(pipeline.output(node)), slowest ? " slowest" : "",
                  kWidth, kHeight, escaped(name), escaped(config.type->name));
  if (work.items == 0 || work.seconds == 0) return svg;
  const char* style = slowest ? "second" : "first";
  return svg +
         fmt::format(R"(<text class="ink" x="8" y="48">{0}/s</text>)"
                     R"(<text class="{1}" x="{2}" y="48" text-anchor="end">{3}{4:.0f}%</text>)"
                     R"(<rect class="{1}" x="8" y="55" width="{5:.1f}" height="4"/>)",
                     count_text(work.items / work.seconds), style, kWidth - 8,
                     slowest ? "bottleneck " : "", 100 * share, (kWidth - 16) * share);
}

}  // namespace

std::string diagram(const Pipeline& pipeline, const Progress& progress, size_t threads) {
  const Plan& plan = pipeline.plan();
  const Layout layout(plan);
  double total = 0;
  for (const Progress::Node& node : progress.nodes) total += node.total.seconds;
  // The bottleneck would take longest if it had all the threads that it can use.
  const size_t slowest = std::ranges::max(plan.order, {}, [&](size_t node) {
    return progress.nodes[node].total.seconds / (pipeline.serial(node) ? 1 : threads);
  });

  std::string svg;
  for (const size_t node : plan.order) {
    const Plan::Links& links = plan.nodes[node];
    const Corner at = layout.corners[node];
    if (links.input) svg += data_edge(layout.corners[*links.input], at);
    for (const auto& other : {links.dictionary, links.validate}) {
      if (other) svg += side_edge(layout.corners[*other], at);
    }
    const Progress::Work& work = progress.nodes[node].total;
    svg +=
        fmt::format("<g transform=\"translate({} {})\">{}</g>\n", at.x, at.y,
                    box(pipeline, node, work, work.seconds / total, total > 0 && node == slowest));
  }
  // On a narrow screen it shrinks a little, and then scrolls.
  return fmt::format(
      R"(<div class="scroll"><svg viewBox="0 0 {0} {1}" style="width: {0}px; max-width: 100%; min-width: {2}px" role="img" aria-label="The pipeline">)"
      R"(<marker id="arrow" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="6" markerHeight="6" orient="auto"><path d="M0 0L6 3L0 6z"/></marker>)"
      R"({3}</svg></div><p class="note" style="max-width: {0}px">Items for each second of a node's own work, and its share of all nodes' time. Dashed lines carry dictionaries and held-out vectors.</p>)",
      layout.end.x, layout.end.y + kGap, layout.end.x * 3 / 4, svg);
}

}  // namespace sparseflow::cli
