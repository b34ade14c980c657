#include <algorithm>

#include "cli/report/markup.hpp"
#include "cli/report/plot.hpp"
#include "cli/report/sections.hpp"
#include "nodes/learning/model.hpp"
#include "nodes/learning/mosaic.hpp"
#include "nodes/learning/tuning.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/vectors/pca.hpp"
#include "pipeline/parallel.hpp"

namespace sparseflow::cli {
namespace {

/// A larger dictionary is shown by its first groups, so that the page stays small and quick.
constexpr size_t kMostValues = size_t{1} << 19;

/// The first atoms, as pixels if they stand for any.
Matrix shown_atoms(const Dictionary& dictionary, const Stream& stream) {
  const size_t dimension = dictionary.atoms.shape(1);
  const size_t groups = std::max<size_t>(1, kMostValues / (dimension * dictionary.group_size));
  Matrix atoms =
      uninitialized(std::min(dictionary.atoms.shape(0), groups * dictionary.group_size), dimension);
  std::copy_n(dictionary.atoms.data(), atoms.size(), atoms.data());
  return mapped_back(std::move(atoms), stream.maps, true);
}

Plot::Series series_of(const std::string& name, const Curve& curve, double ranks) {
  Plot::Series series{name};
  for (const Curve::Point& point : curve.points())
    series.points.push_back({ranks * point.samples, point.value});
  return series;
}

/// A plot for each figure that is a level. The held-out one joins the first.
std::string curves(const Pipeline& pipeline, const Progress& progress, size_t node) {
  const std::vector<Figure>& figures = pipeline.config().nodes[node].type->figures;
  const std::deque<Curve>& all = progress.nodes[node].curves;
  const double ranks = pipeline.adds_up(node) ? pipeline.ranks() : 1;
  const bool held_out = pipeline.plan().nodes[node].validate && all.size() == figures.size();
  std::string html;
  for (size_t i = 0; i < all.size() - (held_out ? 1 : 0); ++i) {
    const Figure& shown = figures[i];
    const bool collapse = shown.name == "collapsed";
    if (shown.total == Figure::Total::sum || shown.total == Figure::Total::max ||
        (collapse && pipeline.output(node).group_size == 1))
      continue;
    Plot plot{shown.help, "samples", {series_of(shown.name, all[i], ranks)}};
    if (held_out && i == 0) plot.series.push_back(series_of("held out", all.back(), ranks));
    if (collapse) plot.corners = {{0, 0}, {0, 1}};
    html += draw(plot);
  }
  return html;
}

std::string usage_plot(std::vector<double> usage) {
  std::erase_if(usage, [](double share) { return std::isnan(share); });
  std::ranges::sort(usage, std::greater());
  Plot plot{.caption = "The share of recent codes in which each group is active.",
            .x_name = "groups, from the most used",
            .series = {{"usage"}},
            .corners = {{0, 0}}};
  for (size_t i = 0; i < usage.size(); ++i) plot.series[0].points.push_back({i + 1.0, usage[i]});
  return draw(plot);
}

std::string tuning_plot(const Dictionary& dictionary, const Stream& stream) {
  if (stream.shape.empty()) return "";
  const Matrix atoms = shown_atoms(dictionary, stream);
  Plot plot{.caption = "Each atom's peak frequency against the orientation of its stripes.",
            .x_name = "orientation, degrees",
            .series = {{"cycles a pixel"}},
            .dots = true,
            .corners = {{0, 0}, {180, 0.5}},
            .x_step = 45};
  plot.series[0].points.resize(atoms.shape(0));
  for_blocks(atoms.shape(0), 16, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const Tuning tuning =
          measure_tuning(ConstView(atoms).row_range(i, i + 1), patch_shape(stream)).at(0);
      plot.series[0].points[i] = {tuning.orientation, tuning.frequency};
    }
  });
  return draw(plot);
}

/// Each sample, followed by its reconstruction.
Matrix sample_pairs(const Codes& codes) {
  const Matrix& atoms = codes.dictionary->atoms;
  Matrix pairs = zeros(2 * codes.samples->size(), atoms.shape(1));
  for (size_t i = 0; i < codes.samples->size(); ++i) {
    std::ranges::copy(row(codes.samples->values, i), row(pairs, 2 * i).begin());
    const auto rebuilt = row(pairs, 2 * i + 1);
    subtract_rows(rebuilt, atoms, codes.coefficients.columns_of(i), codes.coefficients.values_of(i),
                  rebuilt);
    scale(-1, rebuilt);
  }
  return pairs;
}

std::string vector_plots(ConstView pairs) {
  constexpr size_t kPlots = 3;
  constexpr size_t kValues = 512;
  std::string html;
  for (size_t i = 0; i < std::min(pairs.rows, 2 * kPlots); i += 2) {
    Plot plot{"A recent input and its reconstruction.", "index", {{"input"}, {"reconstruction"}}};
    for (size_t j = 0; j < std::min(pairs.cols, kValues); ++j) {
      for (const size_t k : {0, 1})
        plot.series[k].points.push_back({static_cast<double>(j), pairs(i + k, j)});
    }
    html += draw(plot);
  }
  return fmt::format(R"(<div class="plots">{}</div>)", html);
}

}  // namespace

std::string mosaic(const Stream& stream, const Progress::Node& node) {
  if (!node.dictionary) return "";
  const Matrix atoms = shown_atoms(*node.dictionary, stream);
  const size_t group_size = node.dictionary->group_size;
  const std::string caption = fmt::format(
      "{} {} atoms, each at its own contrast{}{}.",
      atoms.shape(0) < node.dictionary->atoms.shape(0) ? "The first" : "All", atoms.shape(0),
      group_size > 1 ? ", with each group's together" : "",
      stream.shape.empty() ? "; they are not pictures, so each is folded into a square" : "");
  return figure(image(mosaic_png(atoms, group_size, patch_shape(stream)), "The dictionary"),
                caption);
}

std::string learning_plots(const Pipeline& pipeline, const Progress& progress, size_t learner) {
  const auto coder = pipeline.plan().nodes[learner].input;
  const Progress::Node& now = progress.nodes[learner];
  if (!coder || !now.dictionary) return "";
  return fmt::format(R"(<div class="plots">{}{}{}{}</div>)", curves(pipeline, progress, *coder),
                     curves(pipeline, progress, learner), usage_plot(now.usage),
                     tuning_plot(*now.dictionary, pipeline.output(learner)));
}

std::string examples(const Stream& input, const Progress::Node& coder) {
  if (!coder.examples || coder.examples->samples->size() == 0) return "";
  const Matrix pairs = sample_pairs(*coder.examples);
  if (input.shape.empty()) return vector_plots(pairs);
  if (pairs.size() > kMostValues) return "";
  return figure(image(mosaic_png(mapped_back(pairs, input.maps, true), 2, patch_shape(input),
                                 Contrast::of_group),
                      "Inputs and reconstructions"),
                "Recent inputs, each followed by its reconstruction at the same contrast.");
}

}  // namespace sparseflow::cli
