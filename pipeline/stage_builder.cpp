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
      used_(pipeline.plan().nodes.size()) {}

void StageBuilder::hold_out(size_t stage) {
  held_out_.clear();
  divided_.clear();
  for (const size_t coder : pipeline_.plan().stages[stage]) {
    const auto source = pipeline_.plan().nodes[coder].validate;
    if (!source) continue;
    // Every rank runs it, since it may fit a transform that the stage then uses.
    HeldOut collector(supervisor_);
    graph::Stage graph;
    add(graph, pipeline_.plan().chain(*source), collector, HeldOut::kNode);
    add_gate(graph, HeldOut::kNode, coder, source, collector, {}, {}, collector);
    graph.run();
    const VectorsPtr vectors = with_context(node_context(pipeline_.config().nodes[coder].name),
                                            [&] { return collector.vectors(); });
    if (team_.rank() == 0) held_out_[coder] = vectors;
  }
}

void StageBuilder::build(graph::Stage& graph, size_t stage) {
  if (team_.size() > 1) divided_ = pipeline_.plan().divided[stage];
  add(graph, pipeline_.plan().stages[stage], supervisor_);
}

void StageBuilder::build_gathering(graph::Stage& graph, size_t stage) {
  if (team_.size() == 1 || team_.rank() > 0) return;
  divided_ = pipeline_.plan().divided[stage];
  for (const size_t node : divided_) {
    if (!gathers(node)) continue;
    std::vector<std::filesystem::path> files;
    for (size_t rank = 0; rank < team_.size(); ++rank) files.push_back(spool(node, rank));
    stand_ins_[node] = make_merger(dynamic_cast<Stateful&>(pipeline_.node(node)), files);
    add_gate(graph, node, node, {}, *stand_ins_[node], {}, {}, supervisor_);
  }
}

void StageBuilder::add(graph::Stage& graph, const std::vector<size_t>& members,
                       graph::Supervisor& supervisor, std::optional<size_t> tail) {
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
             gathers(node) ? *stand_ins_[node] : pipeline_.node(node), context_of(node), consumers,
             supervisor);
  }
}

/// The gate has the number `id`, and the name and parameters of the node `named`.
void StageBuilder::add_gate(graph::Stage& graph, size_t id, size_t named,
                            std::optional<size_t> input, Node& node, const graph::Context& context,
                            const std::vector<size_t>& consumers,
                            graph::Supervisor& supervisor) const {
  const NodeConfig& config = pipeline_.config().nodes[named];
  const bool own = id == named;
  auto driver = with_context(node_context(config.name), [&] {
    return graph::make_driver(node, config.params, own && pipeline_.output(id).kind != Kind::none,
                              context, folder_.path() / config.name);
  });
  graph.add(id, input,
            std::make_unique<graph::Gate>(id, config.name, std::move(driver), !input, consumers,
                                          window_, supervisor),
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
  if (held_out_.contains(node)) context.held_out = held_out_.at(node);
  if (divided_.contains(node)) context.team = &team_;
  return context;
}

std::filesystem::path StageBuilder::spool(size_t node, size_t rank) const {
  return folder_.scratch(rank) / (pipeline_.config().nodes[node].name + ".items");
}

}  // namespace sparseflow
