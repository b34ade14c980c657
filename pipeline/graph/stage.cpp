#include "pipeline/graph/stage.hpp"

#include <tbb/concurrent_queue.h>
#include <tbb/flow_graph.h>
#include <tbb/task_arena.h>

#include <thread>

namespace sparseflow::graph {
namespace {

namespace flow = tbb::flow;

enum Port { kDown, kUp };
using GateNode = flow::multifunction_node<Message, std::tuple<Message, Message>>;

// Gates take microseconds and hand out all the work, so they go before any job. So does
// handing a job to an outside thread, which could otherwise not overlap with the next one here.
constexpr flow::node_priority_t kGatePriority = 1;
/// Enough for one job's transfers to overlap with the computing of others.
constexpr size_t kOutsideThreads = 4;

/// Runs all nodes' jobs, oldest first. TBB itself takes the newest task first, so that one busy
/// branch could keep another, and an error on its way down it, waiting for as long as it has input.
class SharedWorker {
 public:
  explicit SharedWorker(flow::graph& graph)
      : node_(graph, flow::unlimited, [this](flow::continue_msg turn) {
          std::pair<Job, GateNode*> next;
          if (jobs_.try_pop(next)) next.second->try_put(Done{next.first.ticket, next.first.task()});
          return turn;
        }) {}

  void put(Job job, GateNode& gate) {
    jobs_.emplace(std::move(job), &gate);
    node_.try_put({});
  }

 private:
  tbb::concurrent_queue<std::pair<Job, GateNode*>> jobs_;
  flow::function_node<flow::continue_msg> node_;
};

/// A worker whose jobs run on threads of its own, where they may block.
class OutsideWorker {
 public:
  using Node = flow::async_node<Job, Message>;

  OutsideWorker(flow::graph& graph, size_t threads)
      : node_(
            graph, flow::unlimited,
            [this](const Job& job, Node::gateway_type& gateway) {
              gateway.reserve_wait();
              jobs_.push(job);
            },
            kGatePriority) {
    const int concurrency = tbb::this_task_arena::max_concurrency();
    try {
      while (threads_.size() < threads)
        threads_.emplace_back([this, concurrency] { serve(concurrency); });
    } catch (...) {
      jobs_.push({});  // The threads that did start are about to be joined.
      throw;
    }
  }
  OutsideWorker(const OutsideWorker&) = delete;
  OutsideWorker& operator=(const OutsideWorker&) = delete;
  ~OutsideWorker() { jobs_.push({}); }

  Node& node() { return node_; }

 private:
  void serve(int concurrency) {
    tbb::task_arena arena(concurrency);  // For the loops inside a job.
    for (Job job; jobs_.pop(job), job.task; job = {}) {
      node_.gateway().try_put(Done{job.ticket, arena.execute(job.task)});
      node_.gateway().release_wait();
    }
    jobs_.push({});  // An empty job ends the next thread too.
  }

  Node node_;
  tbb::concurrent_bounded_queue<Job> jobs_;
  std::vector<std::jthread> threads_;
};

struct Member {
  Member(flow::graph& graph, SharedWorker& worker, Gate& logic, bool waits)
      : gate(
            graph, flow::serial,
            [this, &worker, &logic, waits](const Message& message,
                                           GateNode::output_ports_type& ports) {
              Gate::Outbox outbox = logic.receive(message);
              for (const Message& sent : outbox.up) std::get<kUp>(ports).try_put(sent);
              for (const Message& sent : outbox.down) std::get<kDown>(ports).try_put(sent);
              for (Job& job : outbox.jobs) {
                if (outside && (waits || job.waits)) {
                  outside->node().try_put(job);
                } else {
                  worker.put(std::move(job), gate);
                }
              }
            },
            kGatePriority) {
    if (!waits && !logic.driver().meets()) return;
    flow::make_edge(outside.emplace(graph, logic.driver().serial() ? 1 : kOutsideThreads).node(),
                    gate);
  }

  GateNode gate;
  std::optional<OutsideWorker> outside;
};

}  // namespace

struct Stage::Flow {
  flow::graph graph;
  SharedWorker worker{graph};
  std::map<size_t, Member> members;
};

Stage::Stage() : flow_(std::make_unique<Flow>()) {}

Stage::~Stage() = default;

void Stage::add(size_t node, std::optional<size_t> input, std::unique_ptr<Gate> gate, bool waits) {
  Member& member =
      flow_->members.try_emplace(node, flow_->graph, flow_->worker, *gate, waits).first->second;
  gates_.push_back(std::move(gate));
  if (!input) return;
  GateNode& producer = flow_->members.at(*input).gate;
  flow::make_edge(flow::output_port<kDown>(producer), member.gate);
  flow::make_edge(flow::output_port<kUp>(member.gate), producer);
}

void Stage::run() {
  for (auto& entry : flow_->members) entry.second.gate.try_put(Wake{});
  flow_->graph.wait_for_all();
}

}  // namespace sparseflow::graph
