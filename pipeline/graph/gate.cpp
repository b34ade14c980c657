#include "pipeline/graph/gate.hpp"

#include <algorithm>
#include <chrono>

namespace sparseflow::graph {
namespace {

/// Runs a task, turning what it throws into an error that names the node.
Outcome run_guarded(const std::string& name, const Task& task) {
  const auto begin = std::chrono::steady_clock::now();
  Outcome outcome;
  try {
    outcome = with_context(node_context(name), task);
  } catch (...) {
    outcome.error = std::current_exception();
  }
  outcome.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count();
  return outcome;
}

}  // namespace

Gate::Gate(size_t node, std::string name, std::unique_ptr<Driver> driver, bool is_source,
           const std::vector<size_t>& consumers, size_t window, Supervisor& supervisor)
    : name_(std::move(name)),
      driver_(std::move(driver)),
      window_(window),
      supervisor_(supervisor),
      mark_{.node = node} {
  for (const size_t other : consumers) consumers_.push_back({other, 0, 1});
  if (is_source) inbox_.put(End{});
}

Gate::Outbox Gate::receive(const Message& message) {
  Outbox outbox;
  if (stopped_) return outbox;
  accept(message, outbox);
  pass_on_results(outbox);
  start_jobs(outbox);
  if (!stopped_ && finished_ && running_.empty()) stop(inbox_.trail(), inbox_.error(), outbox);
  outbox.up.insert(outbox.up.end(), inbox_.collect_credits(), Credit{mark_.node});
  return outbox;
}

void Gate::accept(const Message& message, Outbox& outbox) {
  if (const auto* data = std::get_if<Data>(&message)) inbox_.put(*data);
  if (const auto* end = std::get_if<End>(&message)) inbox_.put(*end);
  if (const auto* start = std::get_if<Start>(&message)) driver_->on_start(*start);
  if (const auto* snapshot = std::get_if<Snapshot>(&message)) driver_->on_snapshot(*snapshot);
  if (const auto* done = std::get_if<Done>(&message)) {
    running_.at(done->ticket).outcome = done->outcome;
  }
  if (const auto* credit = std::get_if<Credit>(&message)) --consumer(credit->consumer).waiting;
  if (const auto* close = std::get_if<Close>(&message)) {
    consumer(close->consumer).open = 0;
    if (std::ranges::none_of(consumers_, &Consumer::open)) stop({}, nullptr, outbox);
  }
}

Gate::Consumer& Gate::consumer(size_t node) {
  return *std::ranges::find(consumers_, node, &Consumer::node);
}

bool Gate::has_room() const {
  if (running_.size() >= (driver_->serial() ? 1 : window_)) return false;
  return std::ranges::all_of(consumers_, [&](const Consumer& other) {
    return other.open == 0 || other.waiting + running_.size() < window_;
  });
}

void Gate::start_jobs(Outbox& outbox) {
  if (supervisor_.pausing() && !driver_->drains()) return;
  while (!stopped_ && !finished_ && has_room()) {
    Driver::Action action;
    try {
      action = driver_->next(inbox_);
    } catch (...) {
      // Raised again as a job, the error takes its place in the stream.
      action.task = [error = std::current_exception()]() -> Outcome {
        std::rethrow_exception(error);
      };
      action.finished = true;
    }
    finished_ = action.finished;
    if (action.start) {
      outbox.down.emplace_back(std::move(*action.start));
    } else if (action.task) {
      start(std::move(action), outbox);
    } else {
      return;
    }
  }
}

void Gate::start(Driver::Action action, Outbox& outbox) {
  running_[next_ticket_].trail = inbox_.trail();
  auto job = [this, task = std::move(action.task), waits = action.waits] {
    Outcome outcome = run_guarded(name_, task);
    if (waits) outcome.seconds = 0;
    return outcome;
  };
  outbox.jobs.push_back({next_ticket_++, std::move(job), action.waits});
}

void Gate::pass_on_results(Outbox& outbox) {
  while (!running_.empty() && running_.begin()->second.outcome) {
    Running job = std::move(running_.extract(running_.begin()).mapped());
    Outcome& outcome = *job.outcome;
    if (outcome.error) return stop(std::move(job.trail), outcome.error, outbox);
    mark_.items += outcome.items;
    mark_.batches += outcome.figures.empty() ? 0 : 1;
    supervisor_.record(mark_, outcome);
    if (outcome.snapshot) outbox.up.emplace_back(Snapshot{outcome.snapshot});
    if (outcome.chunk && outcome.items > 0) {
      job.trail.push_back(mark_);
      outbox.down.emplace_back(Data{std::move(*outcome.chunk), std::move(job.trail)});
      for (Consumer& other : consumers_) ++other.waiting;
    }
  }
}

void Gate::stop(Trail trail, const std::exception_ptr& error, Outbox& outbox) {
  stopped_ = true;
  running_.clear();
  inbox_.clear();
  trail.push_back(mark_);
  End end{std::move(trail), error};
  if (consumers_.empty()) supervisor_.arrive(end);
  outbox.down.emplace_back(std::move(end));
  outbox.up.emplace_back(Close{mark_.node});
}

bool Gate::troubled() const { return !stopped_ && inbox_.holds_error(); }

void Gate::persist(Archive& archive) {
  archive("stopped", stopped_);
  if (stopped_) return;
  archive("consumers", consumers_);
  archive("inbox", inbox_);
  archive("mark", mark_);
  archive("driver", *driver_);
}

}  // namespace sparseflow::graph
