#pragma once

#include <map>

#include "pipeline/graph/drivers.hpp"

namespace sparseflow::graph {

/// What the gates of a run share. Each node's gate calls it from one thread at a time.
class Supervisor {
 public:
  virtual ~Supervisor() = default;

  /// While true, gates start no further jobs.
  virtual bool pausing() = 0;
  /// A node's next job, in stream order, has ended; `mark` includes it.
  virtual void record(const Mark& mark, const Outcome& outcome) = 0;
  /// A branch has ended.
  virtual void arrive(const End& end) = 0;
};

/// One node's traffic control. It starts a job only while every open consumer has room for the
/// result, and passes results on in job order. It never blocks and does no heavy work.
class Gate {
 public:
  /// What a message caused the gate to send.
  struct Outbox {
    std::vector<Job> jobs;
    std::vector<Message> down;
    std::vector<Message> up;
  };

  /// At most `window` chunks are being made for, or wait at, any one consumer.
  Gate(size_t node, std::string name, std::unique_ptr<Driver> driver, bool is_source,
       const std::vector<size_t>& consumers, size_t window, Supervisor& supervisor);

  Outbox receive(const Message& message);

  const std::string& name() const { return name_; }
  bool stopped() const { return stopped_; }
  /// Whether an error is on its way to the end of a branch, which rules out a checkpoint.
  bool troubled() const;
  const Driver& driver() const { return *driver_; }
  void persist(Archive& archive);

 private:
  struct Consumer {
    std::uint64_t node;
    std::uint64_t waiting;  ///< Chunks sent and not yet taken.
    std::uint64_t open;
  };
  struct Running {
    Trail trail;
    std::optional<Outcome> outcome;
  };

  void accept(const Message& message, Outbox& outbox);
  Consumer& consumer(size_t node);
  bool has_room() const;
  void start_jobs(Outbox& outbox);
  void start(Driver::Action action, Outbox& outbox);
  void pass_on_results(Outbox& outbox);
  void stop(Trail trail, const std::exception_ptr& error, Outbox& outbox);

  std::string name_;
  std::unique_ptr<Driver> driver_;
  std::vector<Consumer> consumers_;
  size_t window_;
  Supervisor& supervisor_;
  Inbox inbox_;
  Mark mark_;
  std::map<std::uint64_t, Running> running_;
  std::uint64_t next_ticket_ = 0;
  bool finished_ = false;  ///< The driver has no further job.
  bool stopped_ = false;   ///< The end is sent, or every consumer has closed.
};

}  // namespace sparseflow::graph
