#include "pipeline/stage_builder.hpp"

#include <algorithm>

#include "pipeline/held_out.hpp"
#include "pipeline/team/gathering.hpp"

namespace sparseflow {

StageBuilder::StageBuilder(Pipeline& pipeline, const RunFolder& folder, Team& team, size_t window,
                           const std::deque<DictionaryPtr>& dictionaries,
                           graph::Supervisor& supervisor)
    : pipeline_(pipeline),
      folder_(folder),
      team_(team),
      window_(window),
      dictionaries_(dictionaries),
      supervisor_(supervisor),
      used_(pipeline.plan().nodes.size()),
      held_out_(used_.size()) {}

std::vector<size_t> StageBuilder::validating(size_t stage) const {
  std::vector<size_t> coders = pipeline_.plan().stages[stage];
  std::erase_if(coders, [this](size_t node) { return !pipeline_.plan().nodes[node].validate; });
  return coders;
}

void StageBuilder::build(graph::Stage& graph, size_t stage, size_t step) {
  divided_.clear();
  if (step < main_step(stage)) return add_holding_out(graph, validating(stage)[step]);
  if (team_.size() > 1) divided_ = pipeline_.plan().divided[stage];
  if (step == main_step(stage)) return add(graph, pipeline_.plan().stages[stage]);
  if (team_.rank() == 0) add_gathering(graph);
}

/// Every rank runs it, since it may fit a transform that the main step then uses.
void StageBuilder::add_holding_out(graph::Stage& graph, size_t coder) {
  const std::optional<size_t> source = pipeline_.plan().nodes[coder].validate;
  add(graph, pipeline_.plan().chain(source.value_or(0)), HeldOut::kNode);
  const auto& collector = stand_ins_[HeldOut::kNode] = std::make_unique<HeldOut>(held_out_[coder]);
  add_gate(graph, HeldOut::kNode, coder, source, *collector, {}, {});
}

void StageBuilder::add_gathering(graph::Stage& graph) {
  for (const size_t node : divided_) {
    if (!gathers(node)) continue;
    std::vector<std::filesystem::path> files;
    for (size_t rank = 0; rank < team_.size(); ++rank) files.push_back(spool(node, rank));
    stand_ins_[node] = make_merger(dynamic_cast<Stateful&>(pipeline_.node(node)), files);
    add_gate(graph, node, node, {}, *stand_ins_[node], {}, {});
  }
}

void StageBuilder::add(graph::Stage& graph, const std::vector<size_t>& members,
                       std::optional<size_t> tail) {
  for (const size_t node : members) {
    if (used_[node]) pipeline_.reopen(node);
    used_[node] = true;
    const Plan::Links& links = pipeline_.plan().nodes[node];
    std::vector<size_t> consumers;
    std::ranges::copy_if(links.consumers, std::back_inserter(consumers),
                         [&](size_t other) { return std::ranges::count(members, other) > 0; });
    if (tail && node == members.back()) consumers.push_back(*tail);
    if (gathers(node)) stand_ins_[node] = make_spooler(spool(node, team_.rank()));
    add_gate(graph, node, node, links.input,
             gathers(node) ? *stand_ins_[node] : pipeline_.node(node), context_of(node), consumers);
  }
}

/// The gate has the number `id`, and the name and parameters of the node `named`.
void StageBuilder::add_gate(graph::Stage& graph, size_t id, size_t named,
                            std::optional<size_t> input, Node& node, const graph::Context& context,
                            const std::vector<size_t>& consumers) const {
  const NodeConfig& config = pipeline_.config().nodes[named];
  const bool own = id == named;
  auto driver = with_context(node_context(config.name), [&] {
    return graph::make_driver(node, config.params, own && pipeline_.output(id).kind != Kind::none,
                              context, folder_.path() / config.name);
  });
  graph.add(id, input,
            std::make_unique<graph::Gate>(id, config.name, std::move(driver), !input, consumers,
                                          window_, supervisor_),
            own && pipeline_.waits(id));
}

graph::Context StageBuilder::context_of(size_t node) const {
  const Plan& plan = pipeline_.plan();
  const Plan::Links& links = plan.nodes[node];
  graph::Context context;
  if (links.dictionary && links.feeds_dictionary) {
    context.start_samples =
        dynamic_cast<Learner&>(pipeline_.node(*links.dictionary)).start_samples();
  } else if (links.dictionary) {
    context.fixed = dictionaries_[*links.dictionary];
  }
  context.only_reader = links.input && plan.nodes[*links.input].consumers.size() == 1;
  if (team_.rank() == 0) context.held_out = held_out_[node];
  if (divided_.contains(node)) context.team = &team_;
  return context;
}

std::filesystem::path StageBuilder::spool(size_t node, size_t rank) const {
  return folder_.scratch(rank) / (pipeline_.config().nodes[node].name + ".items");
}

}  // namespace sparseflow
