#include "pipeline/plan.hpp"

#include <algorithm>

namespace sparseflow {
namespace {

class Planner {
 public:
  explicit Planner(const Config& config) : nodes_(config.nodes) {
    plan_.nodes.resize(nodes_.size());
    for (size_t i = 0; i < nodes_.size(); ++i) in_node(i, [&] { link(i); });
    for (size_t i = 0; i < nodes_.size(); ++i) place(i);
    for (const size_t i : plan_.order) in_node(i, [&] { check_edges(i); });
    for (const size_t i : plan_.order) in_node(i, [&] { check_loop(i); });
    for (const size_t i : plan_.order) in_node(i, [&] { schedule(i); });
    for (auto& stage : plan_.stages) {
      std::vector<size_t> ordered;
      std::ranges::copy_if(plan_.order, std::back_inserter(ordered),
                           [&](size_t i) { return std::ranges::count(stage, i) > 0; });
      stage = ordered;
      for (const size_t i : stage) ++plan_.nodes[i].passes;
    }
  }

  Plan take() { return std::move(plan_); }

 private:
  const std::string& name(size_t i) const { return nodes_[i].name; }
  const NodeType& type(size_t i) const { return *nodes_[i].type; }
  bool is_learner(size_t i) const { return !type(i).learns_from.empty(); }

  void in_node(size_t i, const std::function<void()>& body) const {
    with_context(node_context(name(i)), body);
  }

  std::optional<size_t> named_by(size_t i, const std::string& param) const {
    if (!nodes_[i].params.has(param)) return std::nullopt;
    const std::string& wanted = nodes_[i].params.text(param);
    const auto found = std::ranges::find(nodes_, wanted, &NodeConfig::name);
    if (found == nodes_.end()) {
      throw ConfigError(R"(its {} "{}" is not a node{})", param, wanted,
                        suggestion(wanted, names_of(nodes_)));
    }
    return found - nodes_.begin();
  }

  void link(size_t i) {
    auto& links = plan_.nodes[i];
    links.input = named_by(i, "input");
    links.dictionary = named_by(i, "dictionary");
    links.validate = named_by(i, "validate");
    if (links.input) plan_.nodes[*links.input].consumers.push_back(i);
    if (links.dictionary && is_learner(*links.dictionary)) {
      const Params& learner = nodes_[*links.dictionary].params;
      links.feeds_dictionary = learner.text("input") == name(i);
    }
  }

  /// Puts a node in the order after all that it waits for, and finds its stage.
  void place(size_t i) {
    if (std::ranges::count(plan_.order, i) > 0) return;
    if (const auto again = std::ranges::find(path_, i); again != path_.end()) {
      std::string cycle = name(i);
      for (auto step = path_.end(); step != again;) cycle += " -> " + name(*--step);
      throw ConfigError(
          "{}: it is in a cycle ({}); the only cycle allowed is a learning loop, in which an infer "
          "node directly feeds the update node that it names as its dictionary",
          node_context(name(i)), cycle);
    }
    path_.push_back(i);
    auto& links = plan_.nodes[i];
    if (links.input) {
      place(*links.input);
      links.stage = plan_.nodes[*links.input].stage;
    }
    if (links.validate) {
      place(*links.validate);
      links.stage = std::max(links.stage, plan_.nodes[*links.validate].stage);
    }
    if (links.dictionary && !links.feeds_dictionary) {
      place(*links.dictionary);
      if (is_learner(*links.dictionary)) {
        links.stage = std::max(links.stage, plan_.nodes[*links.dictionary].stage + 1);
      }
    }
    path_.pop_back();
    plan_.order.push_back(i);
  }

  void check_edges(size_t i) {
    auto& links = plan_.nodes[i];
    const Kind given = links.input ? plan_.nodes[*links.input].output : Kind::none;
    if (links.input && std::ranges::count(type(i).inputs, given) == 0) {
      throw ConfigError("{} takes {}, but its input \"{}\" gives {}", type(i).name,
                        accepted_kinds(type(i)), name(*links.input), name_of(given));
    }
    if (links.dictionary && type(*links.dictionary).output != Kind::dictionary) {
      throw ConfigError("its dictionary \"{}\" is a {} node, which gives no dictionary",
                        name(*links.dictionary), type(*links.dictionary).name);
    }
    if (links.validate) check_held_out(*links.validate);
    links.output = type(i).output.value_or(given);
  }

  void check_held_out(size_t node) {
    if (plan_.nodes[node].output != Kind::vectors) {
      throw ConfigError(R"("validate" takes vectors, but "{}" gives {})", name(node),
                        name_of(plan_.nodes[node].output));
    }
    for (const size_t i : plan_.chain(node)) {
      if (plan_.nodes[i].feeds_dictionary) {
        throw ConfigError(
            R"(its "validate" vectors would be replayed through the learning loop of "{}")",
            name(i));
      }
      ++plan_.nodes[i].passes;
    }
  }

  void check_loop(size_t i) const {
    if (!is_learner(i)) return;
    const size_t coder = *plan_.nodes[i].input;
    if (type(coder).name != type(i).learns_from) {
      throw ConfigError("{} must be fed directly by a {} node, but its input \"{}\" is a {} node",
                        type(i).name, type(i).learns_from, name(coder), type(coder).name);
    }
    if (plan_.nodes[coder].dictionary != i) {
      throw ConfigError(R"(its input "{}" must name it as its dictionary, but names "{}")",
                        name(coder), name(*plan_.nodes[coder].dictionary));
    }
  }

  /// A node at the end of a branch brings all the nodes above it into its stage.
  void schedule(size_t end) {
    const auto& links = plan_.nodes[end];
    const bool loaded_dictionary = links.output == Kind::dictionary && !links.input;
    const bool held_out = std::ranges::count(plan_.nodes, end, &Plan::Links::validate) > 0;
    if (!links.consumers.empty() || loaded_dictionary || held_out) return;
    plan_.stages.resize(std::max(plan_.stages.size(), links.stage + 1));
    for (const size_t i : plan_.chain(end)) {
      if (plan_.nodes[i].feeds_dictionary && plan_.nodes[i].stage < links.stage) {
        throw ConfigError(
            "it waits for a finished dictionary, so its input would be replayed through the "
            "learning loop of \"{}\"; feed it from above that loop",
            name(i));
      }
      plan_.stages[links.stage].push_back(i);
    }
  }

  const std::vector<NodeConfig>& nodes_;
  Plan plan_;
  std::vector<size_t> path_;
};

}  // namespace

std::vector<size_t> Plan::chain(size_t node) const {
  std::vector<size_t> chain{node};
  while (const auto input = nodes[chain.front()].input) chain.insert(chain.begin(), *input);
  return chain;
}

Plan make_plan(const Config& config) { return Planner(config).take(); }

}  // namespace sparseflow
