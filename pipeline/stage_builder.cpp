#include "pipeline/stage_builder.hpp"

#include <algorithm>

#include "pipeline/held_out.hpp"
#include "pipeline/replay.hpp"
#include "pipeline/team/gathering.hpp"

namespace sparseflow {
namespace {

/// The gates of a step's `Sink`s are numbered down from here. Checkpoints store the numbers.
constexpr size_t kFirstSink = SIZE_MAX;

}  // namespace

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
      held_out_(used_.size()),
      loops_(used_.size()) {
  for (size_t node = 0; node < used_.size(); ++node) {
    if (pipeline.setup(node).replay.capacity > 0)
      memories_.emplace(node, make_memory(pipeline.setup(node), team));
  }
}

std::vector<size_t> StageBuilder::validating(size_t stage) const {
  std::vector<size_t> coders = pipeline_.plan().stages[stage];
  std::erase_if(coders, [this](size_t node) { return !pipeline_.plan().nodes[node].validate; });
  return coders;
}

bool StageBuilder::build_survey(graph::Stage& graph, size_t stage) {
  const std::optional<Survey> survey = next_survey(pipeline_, stage, surveyed_);
  if (!survey || began_online_) return false;
  phase_ = Progress::Phase::survey;
  surveying_ = survey->nodes;
  // Every rank runs the whole of a survey, so that all come to the same sample.
  divided_.clear();
  stand_ins_.clear();
  const Plan& plan = pipeline_.plan();
  std::set<size_t> above;
  std::vector<Sink> sinks;
  for (const size_t node : surveying_) {
    const size_t input = surveyed_input(plan, node);
    for (const size_t member : plan.chain(input)) above.insert(member);
    sinks.push_back(
        {input, name_of(node), make_surveyor(pipeline_, *survey, node, loops_[node].started)});
  }
  std::vector<size_t> members = plan.order;
  std::erase_if(members, [&](size_t node) { return !above.contains(node); });
  prepare(members);
  if (survey->turns > 0)
    dynamic_cast<Stateful&>(pipeline_.node(survey->source)).thin(survey->turns);
  add(graph, members, std::move(sinks));
  return true;
}

void StageBuilder::end_survey() {
  surveyed_.insert(surveyed_.end(), surveying_.begin(), surveying_.end());
}

void StageBuilder::build(graph::Stage& graph, size_t stage, size_t step) {
  phase_ = step == replay_step(stage) ? Progress::Phase::replay : Progress::Phase::main;
  divided_.clear();
  stand_ins_.clear();
  if (step < main_step(stage)) {
    // Every rank collects held-out vectors, since that may fit a transform for the main step.
    const size_t coder = validating(stage)[step];
    const size_t input = pipeline_.plan().nodes[coder].validate.value_or(0);
    std::vector<Sink> sinks;
    sinks.push_back({input, name_of(coder), std::make_unique<HeldOut>(held_out_[coder])});
    prepare(pipeline_.plan().chain(input));
    return add(graph, pipeline_.plan().chain(input), std::move(sinks));
  }
  if (team_.size() > 1) divided_ = pipeline_.plan().divided[stage];
  if (step == main_step(stage)) return add_main(graph, stage);
  if (step == replay_step(stage)) return add_replay(graph, stage);
  if (team_.rank() == 0) add_gathering(graph);
}

void StageBuilder::end_stage() {
  std::erase_if(memories_, [this](const auto& memory) { return loops_[memory.first].finished; });
}

void StageBuilder::add_main(graph::Stage& graph, size_t stage) {
  const std::vector<size_t>& members = pipeline_.plan().stages[stage];
  std::vector<Sink> sinks;
  for (const size_t node : members) {
    if (!memories_.contains(node)) continue;
    sinks.push_back({surveyed_input(pipeline_.plan(), node), name_of(node) + " (memory)",
                     make_recorder(memories_.at(node), pipeline_.setup(node).replay)});
  }
  prepare(members);
  add(graph, members, std::move(sinks));
}

void StageBuilder::add_gathering(graph::Stage& graph) {
  for (const size_t node : divided_) {
    if (!gathers(node)) continue;
    std::vector<std::filesystem::path> files;
    for (size_t rank = 0; rank < team_.size(); ++rank) files.push_back(spool(node, rank));
    keep(make_merger(dynamic_cast<Stateful&>(pipeline_.node(node)), files));
    add_gate(graph, node, name_of(node), {}, *stand_ins_.back(), {}, {});
  }
}

void StageBuilder::add_replay(graph::Stage& graph, size_t stage) {
  for (const size_t node : pipeline_.plan().stages[stage]) {
    if (!memories_.contains(node)) continue;
    const size_t coder = pipeline_.plan().nodes[node].input.value_or(0);
    const size_t source =
        keep(make_replayer(learner(node), pipeline_.setup(node), memories_.at(node), team_));
    add_gate(graph, source, name_of(node) + " (memory)", {}, *stand_ins_.back(), {}, {coder});
    add_gate(graph, coder, name_of(coder), source, pipeline_.node(coder), context_of(coder),
             {node});
    add_gate(graph, node, name_of(node), coder, learner(node), context_of(node), {});
  }
}

void StageBuilder::prepare(const std::vector<size_t>& members) {
  const Plan& plan = pipeline_.plan();
  for (const size_t node : members) {
    if (used_[node]) pipeline_.reopen(node);
    used_[node] = true;
  }
  for (const size_t node : plan.order) {
    const size_t frames = pipeline_.setup(node).consecutive;
    const size_t source = plan.chain(node).front();
    if (frames > 1 && std::ranges::count(members, source) > 0)
      dynamic_cast<Stateful&>(pipeline_.node(source)).keep_consecutive(frames);
  }
}

void StageBuilder::add(graph::Stage& graph, const std::vector<size_t>& members,
                       std::vector<Sink> sinks) {
  for (const size_t node : members) {
    const Plan::Links& links = pipeline_.plan().nodes[node];
    std::vector<size_t> consumers;
    std::ranges::copy_if(links.consumers, std::back_inserter(consumers),
                         [&](size_t other) { return std::ranges::count(members, other) > 0; });
    for (size_t k = 0; k < sinks.size(); ++k) {
      if (sinks[k].input == node) consumers.push_back(kFirstSink - k);
    }
    if (gathers(node)) keep(make_spooler(spool(node, team_.rank())));
    add_gate(graph, node, name_of(node), links.input,
             gathers(node) ? *stand_ins_.back() : pipeline_.node(node), context_of(node),
             consumers);
  }
  for (size_t k = 0; k < sinks.size(); ++k) {
    keep(std::move(sinks[k].node));
    graph::Context context;
    if (divided_.contains(sinks[k].input)) context.team = &team_;
    add_gate(graph, kFirstSink - k, sinks[k].name, sinks[k].input, *stand_ins_.back(), context, {});
  }
}

void StageBuilder::add_gate(graph::Stage& graph, size_t id, const std::string& name,
                            std::optional<size_t> input, Node& node, const graph::Context& context,
                            const std::vector<size_t>& consumers) const {
  const bool own = id < used_.size();
  auto driver = with_context(node_context(name), [&] {
    return graph::make_driver(node, own ? pipeline_.config().nodes[id].params : Params(),
                              own ? pipeline_.output(id).kind != Kind::none : !input, context,
                              folder_.path() / name);
  });
  graph.add(id, input,
            std::make_unique<graph::Gate>(id, name, std::move(driver), !input, consumers, window_,
                                          supervisor_),
            own && pipeline_.waits(id));
}

size_t StageBuilder::keep(std::unique_ptr<Stateful> stand_in) {
  stand_ins_.push_back(std::move(stand_in));
  return used_.size() + stand_ins_.size();
}

graph::Context StageBuilder::context_of(size_t node) {
  const Plan& plan = pipeline_.plan();
  const Plan::Links& links = plan.nodes[node];
  graph::Context context;
  if (links.dictionary && links.feeds_dictionary) {
    context.learner = &learner(*links.dictionary);
    context.start_samples =
        loops_[*links.dictionary].started ? 1 : context.learner->start_samples();
  } else if (links.dictionary) {
    context.fixed = dictionaries_[*links.dictionary];
    context.start_samples = pipeline_.setup(node).survey;
  }
  context.loop = &loops_[node];
  context.replay_follows = memories_.contains(node) && phase_ != Progress::Phase::replay;
  // A replay never ends early, since the learner must first have had its review.
  context.only_reader = phase_ != Progress::Phase::replay && links.input &&
                        plan.nodes[*links.input].consumers.size() == 1;
  if (team_.rank() == 0) context.held_out = held_out_[node];
  if (divided_.contains(node)) context.team = &team_;
  return context;
}

void StageBuilder::write_unfinished() const {
  for (size_t node = 0; team_.rank() == 0 && node < loops_.size(); ++node) {
    const auto* unfinished = dynamic_cast<const Learner*>(&pipeline_.node(node));
    if (unfinished != nullptr && loops_[node].started && !loops_[node].finished)
      unfinished->write(folder_.path() / name_of(node));
  }
}

void StageBuilder::persist(Archive& archive) {
  archive("held_out", held_out_);
  began_online_ = began_online_ || !archive.since_format(4);
  if (archive.since_format(4)) archive("began_online", began_online_);
  if (began_online_) memories_.clear();
  if (!archive.since_format(4)) return;
  archive("surveyed", surveyed_);
  for (size_t node = 0; node < loops_.size(); ++node) {
    auto* own = dynamic_cast<Learner*>(&pipeline_.node(node));
    if (own == nullptr) continue;
    Archive part = archive.child("loops/" + name_of(node));
    with_context(node_context(name_of(node)), [&] { loops_[node].persist_with(*own, part); });
    if (memories_.contains(node) && !loops_[node].finished) part("memory", memories_.at(node));
  }
}

std::filesystem::path StageBuilder::spool(size_t node, size_t rank) const {
  return folder_.scratch(rank) / (pipeline_.config().nodes[node].name + ".items");
}

}  // namespace sparseflow
