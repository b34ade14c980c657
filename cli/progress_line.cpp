#include "cli/progress_line.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "cli/describe.hpp"

namespace sparseflow::cli {
namespace {

/// Plain lines start this far apart, and thin out as a run grows long.
constexpr double kLeastGap = 5;
constexpr double kMostGap = 300;

std::string bar(double share, size_t width) {
  if (std::isnan(share)) return "";
  const auto filled = static_cast<size_t>(share * static_cast<double>(width));
  return fmt::format("[{:<{}}] ", std::string(filled, '#'), width);
}

}  // namespace

/// The rate of the busiest node, then each learning loop's first figure.
std::string ProgressLine::figures(const Progress& progress) const {
  const Plan& plan = pipeline_.plan();
  const std::vector<size_t>& members = plan.stages[progress.stage];
  const size_t busiest =
      std::ranges::max(members, {}, [&](size_t i) { return progress.nodes[i].recent.seconds; });
  std::string text;
  if (const std::uint64_t items = progress.nodes[busiest].recent.items; items > 0) {
    text = fmt::format(" | {} {}/s", pipeline_.config().nodes[busiest].name,
                       count_text(items / progress.stage_seconds));
  }
  for (const size_t i : members) {
    const Figures& latest = progress.nodes[i].figures;
    const auto learner = plan.nodes[i].dictionary;
    if (!learner || !plan.nodes[i].feeds_dictionary || latest.empty()) continue;
    text += fmt::format(" | {} {} {:.4g}", pipeline_.config().nodes[*learner].name,
                        pipeline_.config().nodes[i].type->figures[0].name, latest[0]);
  }
  return text;
}

void ProgressLine::show(const Progress& progress) {
  const bool running = progress.state == Progress::State::running;
  const std::string ahead = outlook(pipeline_, progress);
  const std::string spent = duration_text(progress.seconds);
  winsize window{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0) {
    // The last column stays free, or some terminals would wrap. The bar takes what is left.
    const size_t columns = window.ws_col > 0 ? window.ws_col - 1 : 79;
    std::string line = (ahead.empty() ? spent : ahead) + figures(progress);
    const size_t room = columns - std::min(columns, line.size() + 3);
    if (room >= 5)
      line.insert(
          0, bar(forecast(pipeline_, progress).share_done, std::min<size_t>(30, room / 5 * 5)));
    fmt::print(stderr, "\r\033[K{}", running ? line.substr(0, columns) : "");
    return;
  }
  if (!first_seconds_) first_seconds_ = progress.seconds;
  const double here = progress.seconds - *first_seconds_;
  if (!running || here < std::max(kLeastGap, next_line_)) return;
  next_line_ = here + std::clamp(here / 10, kLeastGap, kMostGap);
  fmt::print(stderr, "{}{}{}{}\n", spent, ahead.empty() ? "" : ": ", ahead, figures(progress));
}

}  // namespace sparseflow::cli
