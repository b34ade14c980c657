#include "cli/reference.hpp"
#include "pipeline/plan.hpp"

namespace sparseflow::cli {
namespace {

/// Graphviz reads backslashes and HTML entities in a label.
std::string escaped(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c == '&' ? "&amp;" : std::string(1, c < ' ' ? ' ' : c);
  }
  return result;
}

std::string label_of(const NodeConfig& node) {
  std::string label = fmt::format("{}\\n{}", node.name, escaped(node.type->name));
  if (!node.params.has("path")) return label;
  const auto* list = std::get_if<std::vector<std::string>>(&node.params.values().at("path"));
  std::filesystem::path path = list != nullptr ? list->front() : node.params.text("path");
  if (!path.has_filename()) path = path.parent_path();
  return fmt::format("{}\\n{}{}", label, escaped(path.filename().string()),
                     list != nullptr && list->size() > 1 ? ", ..." : "");
}

}  // namespace

std::string dot_graph(const Config& config) {
  const Plan plan = make_plan(config);
  std::string text = "digraph pipeline {\n  node [shape=box, style=rounded];\n";
  for (const size_t i : plan.order) {
    const NodeConfig& node = config.nodes[i];
    const Plan::Links& links = plan.nodes[i];
    text += fmt::format("  \"{}\" [label=\"{}\"];\n", node.name, label_of(node));
    const auto edge = [&](size_t from, std::string_view label, std::string_view style) {
      text += fmt::format("  \"{}\" -> \"{}\" [label=\" {}\"{}];\n", config.nodes[from].name,
                          node.name, label, style);
    };
    if (links.input) edge(*links.input, name_of(plan.nodes[*links.input].output), "");
    if (links.validate) edge(*links.validate, "held out", ", style=dotted");
    if (links.dictionary) {
      edge(*links.dictionary, "dictionary",
           links.feeds_dictionary ? ", style=dashed, constraint=false" : ", style=dashed");
    }
  }
  return text + "}\n";
}

}  // namespace sparseflow::cli
