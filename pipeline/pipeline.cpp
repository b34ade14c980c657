#include "pipeline/pipeline.hpp"

#include "pipeline/json.hpp"
#include "pipeline/team/division.hpp"

namespace sparseflow {
namespace {

/// Gives each inherited parameter that the user left out the value that `model` had, if that was a
/// node of the same type, or else its default.
void inherit(const NodeType& type, const Step& model, Params& params) {
  for (const Param& param : type.params) {
    if (!param.from_model || params.has(param.name)) continue;
    const bool known = model.type == type.name && model.params.has(param.name);
    params.set(param.name,
               known ? read_value(param, json_of(model.params.values().at(param.name)), {})
                     : param.fallback);
  }
}

}  // namespace

Pipeline::Pipeline(Config config, size_t ranks)
    : ranks_(ranks),
      config_(std::move(config)),
      plan_(make_plan(config_, config_.faults)),
      setups_(config_.nodes.size()),
      nodes_(config_.nodes.size()),
      serial_(config_.nodes.size()) {
  for (const size_t node : plan_.order) {
    if (!can_open(node)) continue;
    const bool opened = config_.faults.attempt("", [&] {
      if (!nodes_[node]) open(node);
      check_read_once(node);
    });
    if (!opened) nodes_[node].reset();
  }
  config_.faults.raise();
  if (ranks_ > 1) divide(plan_, setups_);
}

bool Pipeline::can_open(size_t node) const {
  const Plan::Links& links = plan_.nodes[node];
  const auto ready = [this](std::optional<size_t> other) { return !other || nodes_[*other]; };
  return !links.faulty && ready(links.input) && ready(links.validate) &&
         (links.feeds_dictionary ? !plan_.nodes[*links.dictionary].faulty
                                 : ready(links.dictionary));
}

void Pipeline::check_read_once(size_t node) const {
  const Setup& setup = setups_[node];
  if (setup.reads_once.empty()) return;
  const bool shared = std::ranges::count(setups_, setup.reads_once, &Setup::reads_once) > 1;
  if (!shared && plan_.nodes[node].passes <= 1) return;
  throw ConfigError("{}: {} can be read only once, but {}; save it to a file first",
                    node_context(setup.step.name), setup.reads_once,
                    shared ? "another node reads it too"
                           : "it would be replayed for a later stage or for \"validate\"");
}

std::vector<std::string> Pipeline::warnings() const {
  std::vector<std::string> all;
  for (const Setup& setup : setups_) {
    for (const std::string& text : setup.warnings) {
      all.push_back(fmt::format("{}: {}", node_context(setup.step.name), text));
    }
  }
  return all;
}

Setup Pipeline::prepare(size_t node) const {
  const NodeConfig& config = config_.nodes[node];
  Setup setup;
  setup.step = {config.name, config.type->name, config.params};
  setup.random = Random(config_.settings.integer_or("seed", 0)).fork(config.name);
  if (const auto input = plan_.nodes[node].input) {
    setup.input = setups_[*input].output;
    setup.upstream = setups_[*input].upstream;
    setup.upstream.push_back(setups_[*input].step);
  }
  setup.output = setup.input;
  setup.output.kind = plan_.nodes[node].output;
  return setup;
}

void Pipeline::open(size_t node) {
  const Plan::Links& links = plan_.nodes[node];
  const NodeType& type = *config_.nodes[node].type;
  Setup setup = prepare(node);
  if (links.feeds_dictionary) {
    // The learner opens first, on the loop's input, since it decides the dictionary's size.
    setups_[node] = setup;
    setups_[node].output.kind = Kind::vectors;
    const size_t learner = *links.dictionary;
    const auto open_learner = [&](const Step& model) {
      Setup its = prepare(learner);
      inherit(type, model, its.upstream.back().params);
      create(learner, std::move(its));
    };
    open_learner({});
    // One that continues a saved model has named that model's coder, whose settings then hold.
    if (const Step model = output(learner).coder; model.type == type.name) open_learner(model);
    setups_[learner].output.coder = setups_[learner].upstream.back();
  }
  if (links.dictionary) {
    const Stream& dictionary = setup.dictionary = output(*links.dictionary);
    if (dictionary.dimension != setup.input.dimension) {
      const std::string where = dictionary.source.empty()
                                    ? fmt::format("\"{}\"", setup.params().text("dictionary"))
                                    : "in " + dictionary.source;
      throw DataError(
          "{}: \"{}\" gives vectors of {} values, but the dictionary {} has atoms of {}",
          node_context(setup.step.name), setup.params().text("input"), setup.input.dimension, where,
          dictionary.dimension);
    }
    if (links.validate && output(*links.validate).dimension != setup.input.dimension) {
      throw DataError(R"({}: "{}" gives vectors of {} values, but "{}" gives vectors of {})",
                      node_context(setup.step.name), setup.params().text("input"),
                      setup.input.dimension, setup.params().text("validate"),
                      output(*links.validate).dimension);
    }
    if (!links.feeds_dictionary) setup.step.dictionary = share(setups_[*links.dictionary].step);
    if (links.validate) {
      setup.held_out = output(*links.validate);
      for (const size_t i : plan_.chain(*links.validate))
        setup.held_out_steps.push_back(setups_[i].step);
    }
    setup.learner_reads = links.feeds_dictionary;
    setup.others_read = links.consumers.size() > (links.feeds_dictionary ? 1U : 0U);
    setup.output.atoms = dictionary.atoms;
    setup.output.group_size = dictionary.group_size;
  }
  inherit(type, setup.dictionary.coder, setup.params());
  create(node, std::move(setup));
}

std::unique_ptr<Node> Pipeline::construct(size_t node, Setup& setup) const {
  return with_context(node_context(setup.step.name),
                      [&] { return config_.nodes[node].type->create(setup); });
}

void Pipeline::create(size_t node, Setup setup) {
  nodes_[node] = construct(node, setup);
  serial_[node] = dynamic_cast<const Transform*>(nodes_[node].get()) == nullptr &&
                  dynamic_cast<const Coder*>(nodes_[node].get()) == nullptr;
  const bool has_state = dynamic_cast<const Stateful*>(nodes_[node].get()) != nullptr;
  if (!setup.spread) setup.spread = has_state ? Spread::none : Spread::local;
  config_.nodes[node].params = setup.step.params;
  setups_[node] = std::move(setup);
}

void Pipeline::reopen(size_t node) {
  // Other threads may be reading the first description, which stays as it is.
  Setup setup = setups_[node];
  nodes_[node] = construct(node, setup);
}

}  // namespace sparseflow
