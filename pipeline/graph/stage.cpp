#include "pipeline/graph/stage.hpp"

#include <tbb/flow_graph.h>

namespace sparseflow::graph {
namespace {

namespace flow = tbb::flow;

enum Port { kJobs, kDown, kUp };
using GateNode = flow::multifunction_node<Message, std::tuple<Job, Message, Message>>;
using WorkerNode = flow::function_node<Job, Message>;

// Gates take microseconds and hand out all the work, so they go before any job.
constexpr flow::node_priority_t kGatePriority = 1;

struct Pair {
  Pair(flow::graph& graph, Gate& logic)
      : gate(
            graph, flow::serial,
            [&logic](const Message& message, GateNode::output_ports_type& ports) {
              const Gate::Outbox outbox = logic.receive(message);
              for (const Message& sent : outbox.up) std::get<kUp>(ports).try_put(sent);
              for (const Message& sent : outbox.down) std::get<kDown>(ports).try_put(sent);
              for (const Job& job : outbox.jobs) std::get<kJobs>(ports).try_put(job);
            },
            kGatePriority),
        worker(graph, flow::unlimited, [](const Job& job) -> Message {
          return Done{job.ticket, job.task()};
        }) {
    flow::make_edge(flow::output_port<kJobs>(gate), worker);
    flow::make_edge(worker, gate);
  }

  GateNode gate;
  WorkerNode worker;
};

}  // namespace

struct Stage::Flow {
  flow::graph graph;
  std::map<size_t, Pair> pairs;
};

Stage::Stage() : flow_(std::make_unique<Flow>()) {}

Stage::~Stage() = default;

void Stage::add(size_t node, std::optional<size_t> input, std::unique_ptr<Gate> gate) {
  Pair& pair = flow_->pairs.try_emplace(node, flow_->graph, *gate).first->second;
  gates_.push_back(std::move(gate));
  if (!input) return;
  GateNode& producer = flow_->pairs.at(*input).gate;
  flow::make_edge(flow::output_port<kDown>(producer), pair.gate);
  flow::make_edge(flow::output_port<kUp>(pair.gate), producer);
}

void Stage::run() {
  for (auto& entry : flow_->pairs) entry.second.gate.try_put(Wake{});
  flow_->graph.wait_for_all();
}

}  // namespace sparseflow::graph
