#include "pipeline/team/division.hpp"

#include <algorithm>
#include <set>

namespace sparseflow {
namespace {

/// The lowest node of a branch that deals, and the lowest from there down that meets.
using Key = std::pair<size_t, std::optional<size_t>>;

Key key_of(const std::vector<size_t>& chain, const Plan& plan, const std::vector<Setup>& setups,
           std::map<size_t, std::string>& refusals) {
  size_t first = 0;
  for (size_t i = 0; i < chain.size(); ++i) {
    if (setups[chain[i]].spread == Spread::deals) first = i;
  }
  Key key{chain[first], std::nullopt};
  std::optional<size_t> loop;
  for (size_t i = 0; i < chain.size(); ++i) {
    const size_t node = chain[i];
    const Setup& setup = setups[node];
    const bool learns = plan.nodes[node].feeds_dictionary;
    const bool meets = learns || (setup.spread == Spread::meets && i >= first);
    const bool measures = setup.survey > 0 && setup.output.kind == Kind::codes;
    if (loop && (meets || measures || setup.spread == Spread::deals)) {
      refusals[node] = fmt::format(
          R"(on several ranks it cannot stand below the learning loop of "{}"; feed it from codes of the finished dictionary)",
          setups[*loop].step.name);
    }
    if (setup.spread == Spread::none || (i == 0 && setup.spread != Spread::deals)) {
      refusals[node] =
          fmt::format("{} cannot be divided among ranks; run this config as one process",
                      setup.undivided.empty() ? setup.step.type : setup.undivided);
    }
    if (meets) key.second = node;
    if (learns) loop = node;
  }
  return key;
}

}  // namespace

void divide(Plan& plan, const std::vector<Setup>& setups) {
  std::map<size_t, std::string> refusals;
  std::vector<std::vector<size_t>> stages;
  for (const std::vector<size_t>& stage : plan.stages) {
    std::map<Key, std::set<size_t>> groups;
    for (const size_t end : stage) {
      if (!plan.nodes[end].consumers.empty()) continue;
      const std::vector<size_t> chain = plan.chain(end);
      groups[key_of(chain, plan, setups, refusals)].insert(chain.begin(), chain.end());
    }
    for (const auto& group : groups) {
      std::ranges::copy_if(stage, std::back_inserter(stages.emplace_back()),
                           [&](size_t node) { return group.second.contains(node); });
      // The nodes above the one that deals see the whole stream, on every rank.
      std::set<size_t>& divided = plan.divided.emplace_back(group.second);
      for (const size_t node : plan.chain(group.first.first)) divided.erase(node);
      divided.insert(group.first.first);
    }
  }
  plan.stages = std::move(stages);
  Faults faults;
  for (const auto& refusal : refusals) {
    faults.attempt(node_context(setups[refusal.first].step.name),
                   [&] { throw ConfigError("{}", refusal.second); });
  }
  faults.raise();
}

}  // namespace sparseflow
