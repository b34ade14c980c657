#include "cli/report/plot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cli/describe.hpp"
#include "cli/report/markup.hpp"

namespace sparseflow::cli {
namespace {

constexpr double kLeft = 50;
constexpr double kRight = 302;
constexpr double kTop = 20;
constexpr double kBottom = 170;

/// Whole ticks around the values, mapped to the pixels from `begin` to `end`.
class Axis {
 public:
  Axis(double least, double most, double step, double begin, double end)
      : begin_(begin), end_(end) {
    const double size = std::max(std::abs(least), std::abs(most));
    const double range = std::max(most - least, size > 0 ? size / 100 : 1);
    const double decade = std::pow(10, std::floor(std::log10(range / 5)));
    const double wanted = range / 5 / decade;
    step_ = step > 0 ? step : decade * (wanted <= 1 ? 1 : wanted <= 2 ? 2 : wanted <= 5 ? 5 : 10);
    first_ = std::floor(least / step_);
    ticks_ = std::max(1, static_cast<int>(std::ceil(most / step_ - first_)));
  }

  int ticks() const { return ticks_; }
  double value(int tick) const { return (first_ + tick) * step_; }
  double pixel(double value) const {
    return std::lerp(begin_, end_, (value / step_ - first_) / ticks_);
  }
  std::string label(int tick) const {
    return value(tick) >= 1e4 ? count_text(value(tick)) : fmt::format("{:.4g}", value(tick));
  }

 private:
  double begin_;
  double end_;
  double step_;
  double first_;
  int ticks_;
};

std::string grid(const Axis& x, const Axis& y) {
  std::string svg;
  for (int tick = 0; tick <= x.ticks(); ++tick) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)",
                       x.pixel(x.value(tick)), kBottom + 15, x.label(tick));
  }
  for (int tick = 0; tick <= y.ticks(); ++tick) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text x="{0}" y="{1:.1f}" dx="-5" dy="4" text-anchor="end">{3}</text>)",
        kLeft, y.pixel(y.value(tick)), kRight, y.label(tick));
  }
  return svg;
}

}  // namespace

std::string draw(Plot plot) {
  std::vector<std::array<double, 2>> all;
  for (Plot::Series& series : plot.series) {
    std::erase_if(series.points,
                  [](const auto& point) { return !std::isfinite(point[0] + point[1]); });
    all.insert(all.end(), series.points.begin(), series.points.end());
  }
  if (all.size() < 2) return "";
  all.insert(all.end(), plot.corners.begin(), plot.corners.end());
  const auto axis = [&](size_t i, double step, double begin, double end) {
    const auto range = std::ranges::minmax(all, {}, [i](const auto& point) { return point[i]; });
    return Axis(range.min[i], range.max[i], step, begin, end);
  };
  const Axis x = axis(0, plot.x_step, kLeft, kRight);
  const Axis y = axis(1, 0, kBottom, kTop);

  std::string svg = grid(x, y);
  for (size_t i = 0; i < plot.series.size(); ++i) {
    const char* style = i == 0 ? "first" : "second";
    svg += fmt::format(R"(<text class="{}" x="{}" y="11" text-anchor="{}">{}</text>)", style,
                       i == 0 ? kLeft : kRight, i == 0 ? "start" : "end",
                       escaped(plot.series[i].name));
    std::string marks;
    for (const auto& point : plot.series[i].points) {
      marks += fmt::format(
          fmt::runtime(plot.dots ? R"(<circle cx="{:.1f}" cy="{:.1f}" r="2"/>)" : "{:.1f},{:.1f} "),
          x.pixel(point[0]), y.pixel(point[1]));
    }
    svg += fmt::format(fmt::runtime(plot.dots ? R"(<g class="{}">{}</g>)"
                                              : R"(<polyline class="{}" points="{}"/>)"),
                       style, marks);
  }
  return figure(
      fmt::format(
          R"(<svg viewBox="0 0 320 204" role="img" aria-label="{}">{}<text x="{}" y="200" text-anchor="middle">{}</text></svg>)",
          escaped(plot.caption), svg, (kLeft + kRight) / 2, escaped(plot.x_name)),
      plot.caption);
}

}  // namespace sparseflow::cli
