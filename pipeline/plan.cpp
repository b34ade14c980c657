#include "pipeline/plan.hpp"

#include <algorithm>

namespace sparseflow {
namespace {

class Planner {
 public:
  Planner(const Config& config, Faults& faults)
      : config_(config), nodes_(config.nodes), faults_(faults), known_(nodes_.size()) {
    plan_.nodes.resize(nodes_.size());
    for (size_t i = 0; i < nodes_.size(); ++i) link(i);
    for (size_t i = 0; i < nodes_.size(); ++i) place(i);
    for (const size_t i : plan_.order) check_edges(i);
    for (const size_t i : plan_.order) in_node(i, [&] { check_loop(i); });
    if (!faults_.empty()) return;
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
  bool typed(size_t i) const { return nodes_[i].type != nullptr; }
  bool is_learner(size_t i) const { return typed(i) && !type(i).learns_from.empty(); }

  bool in_node(size_t i, const std::function<void()>& body) {
    const bool good = faults_.attempt(config_.context(i), body);
    plan_.nodes[i].faulty |= !good;
    return good;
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
    links.faulty = nodes_[i].faulty;
    in_node(i, [&] { links.input = named_by(i, "input"); });
    in_node(i, [&] { links.dictionary = named_by(i, "dictionary"); });
    in_node(i, [&] { links.validate = named_by(i, "validate"); });
    if (links.input) plan_.nodes[*links.input].consumers.push_back(i);
    if (links.dictionary && is_learner(*links.dictionary)) {
      const Params& learner = nodes_[*links.dictionary].params;
      links.feeds_dictionary = learner.text_or("input", "") == name(i);
    }
  }

  /// Puts a node in the order after all that it waits for, and finds its stage.
  void place(size_t i) {
    if (std::ranges::count(plan_.order, i) > 0) return;
    path_.push_back(i);
    auto& links = plan_.nodes[i];
    wait_for(i, links.input, false);
    wait_for(i, links.validate, false);
    // A learner that names no node as its input may have meant this one, and has its own message.
    const bool unsure =
        links.dictionary && is_learner(*links.dictionary) && !plan_.nodes[*links.dictionary].input;
    if (!links.feeds_dictionary && !unsure)
      wait_for(i, links.dictionary, links.dictionary && is_learner(*links.dictionary));
    path_.pop_back();
    plan_.order.push_back(i);
  }

  /// A link that closes a cycle is cut.
  void wait_for(size_t i, std::optional<size_t>& other, bool to_finish) {
    if (!other) return;
    if (const auto again = std::ranges::find(path_, *other); again != path_.end()) {
      in_node(*other, [&] {
        std::string cycle = name(*other);
        for (auto step = path_.end(); step != again;) cycle += " -> " + name(*--step);
        throw ConfigError(
            "it is in a cycle ({}); the only cycle allowed is a learning loop, in which an infer "
            "node directly feeds the update node that it names as its dictionary",
            cycle);
      });
      plan_.nodes[i].faulty = true;
      return other.reset();
    }
    place(*other);
    plan_.nodes[i].stage =
        std::max(plan_.nodes[i].stage, plan_.nodes[*other].stage + (to_finish ? 1 : 0));
  }

  void check_edges(size_t i) {
    if (!typed(i)) return;
    auto& links = plan_.nodes[i];
    const bool fed = links.input && known_[*links.input];
    const Kind given = fed ? plan_.nodes[*links.input].output : Kind::none;
    const bool fits = in_node(i, [&] {
      if (!fed || std::ranges::count(type(i).inputs, given) > 0) return;
      throw ConfigError("{} takes {}, but its input \"{}\" gives {}", type(i).name,
                        accepted_kinds(type(i)), name(*links.input), name_of(given));
    });
    in_node(i, [&] {
      if (!links.dictionary || !typed(*links.dictionary) ||
          type(*links.dictionary).output == Kind::dictionary)
        return;
      throw ConfigError("its dictionary \"{}\" is a {} node, which gives no dictionary",
                        name(*links.dictionary), type(*links.dictionary).name);
    });
    if (links.validate && known_[*links.validate])
      in_node(i, [&] { check_held_out(*links.validate); });
    links.output = type(i).output.value_or(given);
    known_[i] = type(i).output || (fed && fits);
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
    if (!is_learner(i) || plan_.nodes[i].faulty) return;
    const size_t coder = *plan_.nodes[i].input;
    if (!typed(coder)) return;
    if (type(coder).name != type(i).learns_from) {
      throw ConfigError("{} must be fed directly by a {} node, but its input \"{}\" is a {} node",
                        type(i).name, type(i).learns_from, name(coder), type(coder).name);
    }
    if (!plan_.nodes[coder].faulty && plan_.nodes[coder].dictionary != i) {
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

  const Config& config_;
  const std::vector<NodeConfig>& nodes_;
  Faults& faults_;
  std::vector<bool> known_;  ///< Whether the kind of a node's output is.
  Plan plan_;
  std::vector<size_t> path_;
};

}  // namespace

bool Plan::ever_divided(size_t node) const {
  return std::ranges::any_of(divided, [&](const auto& stage) { return stage.contains(node); });
}

std::vector<size_t> Plan::chain(size_t node) const {
  std::vector<size_t> chain{node};
  while (const auto input = nodes[chain.front()].input) chain.insert(chain.begin(), *input);
  return chain;
}

Plan make_plan(const Config& config, Faults& faults) { return Planner(config, faults).take(); }

Plan make_plan(const Config& config) {
  Faults faults = config.faults;
  Plan plan = make_plan(config, faults);
  faults.raise();
  return plan;
}

}  // namespace sparseflow
