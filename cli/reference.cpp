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

}  // namespace sparseflow::cli
