#include "cli/report/markup.hpp"

extern "C" {
#include <libavutil/base64.h>
}

#include <fmt/format.h>

namespace sparseflow::cli {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1d2430; --faint: #5d6778;
  --line: #d5dae2; --first: #1f66c1; --second: #c2500a }
@media (prefers-color-scheme: dark) { :root { --page: #14171c; --card: #1e232b; --ink: #e4e8ee;
  --faint: #9ba5b5; --line: #3a424f; --first: #6fb0ff; --second: #ffa05c } }
body { margin: 0 auto; padding: 16px; max-width: 1500px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 24px } h2 { margin: 0 0 8px; font-size: 18px }
h2 small, figcaption, dt, .note { color: var(--faint); font-size: 13px; font-weight: normal }
main { display: flex; flex-wrap: wrap; gap: 0 16px; align-items: flex-start }
main > div { flex: 999 1 620px; min-width: 0 } main > aside { flex: 1 1 auto; min-width: 0 }
section { margin: 0 0 16px; padding: 16px; background: var(--card); border: 1px solid var(--line);
  border-radius: 8px }
.problem { color: var(--second); white-space: pre-wrap }
figure { margin: 12px 0 0 } img { max-width: 100%; display: block }
dl { display: flex; flex-wrap: wrap; gap: 4px 24px; margin: 0 } dd { margin: 0; font-size: 17px }
pre { white-space: pre-wrap; font-size: 13px } summary { cursor: pointer; font-weight: bold }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(270px, 1fr)); gap: 0 16px }
.scroll { overflow-x: auto } svg { display: block; font-size: 11px; fill: var(--faint) }
.scroll > svg { margin: auto }
.grid, .box { stroke: var(--line); fill: none } .box { fill: var(--card); stroke-width: 1.5 }
.box.slowest { stroke: var(--second) } .name { fill: var(--ink); font-size: 13px; font-weight: bold }
.edge { stroke: var(--faint); fill: none; marker-end: url(#arrow) } .dashed { stroke-dasharray: 4 3 }
.first { color: var(--first); fill: currentColor } .second { color: var(--second); fill: currentColor }
polyline.first, polyline.second { fill: none; stroke: currentColor; stroke-width: 1.5 }
circle { opacity: .55 } .ink { fill: var(--ink) } .on-dark { fill: var(--card) }
)";

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool special = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    result += special ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return result;
}

std::string figure(std::string_view content, std::string_view caption) {
  return fmt::format("<figure>{}<figcaption>{}</figcaption></figure>\n", content, escaped(caption));
}

std::string image(std::string_view png, std::string_view description) {
  std::string text(AV_BASE64_SIZE(png.size()), '\0');
  av_base64_encode(text.data(), static_cast<int>(text.size()),
                   reinterpret_cast<const std::uint8_t*>(png.data()), static_cast<int>(png.size()));
  return fmt::format(R"(<img alt="{}" src="data:image/png;base64,{}">)", escaped(description),
                     text.c_str());
}

std::string document(std::string_view title, std::string_view body) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{}</title><style>{}</style></head>
<body>{}</body></html>
)",
                     escaped(title), kStyle, body);
}

}  // namespace sparseflow::cli
