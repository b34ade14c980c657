#include "cli/reference.hpp"

#include "pipeline/json.hpp"

namespace sparseflow::cli {
namespace {

std::string edges(const NodeType& type) {
  const std::string from = type.inputs.size() > 2 ? "any" : accepted_kinds(type);
  const std::string_view to = type.output ? name_of(*type.output) : "the same";
  return from.empty() ? fmt::format("gives {}", to) : fmt::format("{} -> {}", from, to);
}

std::string default_of(const Param& param) {
  if (param.required) return "; required";
  if (std::holds_alternative<std::monostate>(param.fallback)) return "";
  return fmt::format("; default {}{}", param.from_model ? "the dictionary's own, else " : "",
                     json_text(json_of(param.fallback)));
}

/// Text for a cell of a Markdown table.
std::string cell(const std::string& text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view("|*<>").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string param_table(const std::vector<Param>& params) {
  std::string text = "\n| Parameter | Meaning | Value |\n|---|---|---|\n";
  for (const Param& param : params) {
    text += fmt::format("| `{}` | {} | {} |\n", param.name, cell(param.help),
                        cell(param.rule() + default_of(param)));
  }
  return text;
}

}  // namespace

std::string node_list(const Registry& registry) {
  std::string text;
  for (const NodeType& type : registry.types()) {
    text += fmt::format("{:<17}{:<23}{}\n", type.name, edges(type), type.help);
  }
  return text + "\n\"sparseflow nodes TYPE\" shows a type's parameters.\n";
}

std::string node_reference(const NodeType& type) {
  std::string text = fmt::format("{}: {}\n{}\n\nParameters\n", type.name, edges(type), type.help);
  for (const Param& param : type.params) {
    text += fmt::format("  {:<17}{}\n  {:<17}({}{})\n", param.name, param.help, "", param.rule(),
                        default_of(param));
  }
  if (!type.figures.empty()) text += "\nFigures in metrics.jsonl and summary.json\n";
  for (const Figure& figure : type.figures)
    text += fmt::format("  {:<17}{}\n", figure.name, figure.help);
  return text;
}

std::string reference_page(const Registry& registry) {
  std::string text =
      "# Node reference\n\n`sparseflow nodes --markdown` writes this page from the nodes' own "
      "declarations.\n\n## Top-level keys\n" +
      param_table(setting_params());
  for (const NodeType& type : registry.types()) {
    text += fmt::format("\n## {}\n\n{} ({})\n{}", type.name, cell(type.help), edges(type),
                        param_table(type.params));
    if (!type.figures.empty()) text += "\n| Figure | Meaning |\n|---|---|\n";
    for (const Figure& figure : type.figures)
      text += fmt::format("| `{}` | {} |\n", figure.name, cell(figure.help));
  }
  return text;
}

}  // namespace sparseflow::cli
