#pragma once

#include <deque>
#include <exception>

#include "pipeline/node.hpp"
#include "pipeline/vector_queue.hpp"

namespace sparseflow::graph {

/// How far one node had come.
struct Mark {
  std::uint64_t node = 0;
  std::uint64_t items = 0;
  std::uint64_t batches = 0;
};

/// The marks of the nodes that a chunk passed through. Nodes above a `limit` run ahead by an amount
/// that depends on timing, so a run's counts come from the trails that reach the ends of branches.
using Trail = std::vector<Mark>;

/// What a job gives back.
struct Outcome {
  std::optional<Chunk> chunk;
  DictionaryPtr snapshot;
  std::vector<double> usage;
  size_t items = 0;
  Figures figures;
  std::vector<Finding> findings;
  std::exception_ptr error;
  double seconds = 0;
};
using Task = std::function<Outcome()>;

// Down an edge.
struct Data {
  Chunk chunk;
  Trail trail;

  void persist(Archive& archive) {
    archive("chunk", chunk);
    archive("trail", trail);
  }
};
struct End {
  Trail trail;
  std::exception_ptr error;  ///< Travels in stream order, so that one past a `limit` is dropped.
};
/// A coder's first samples, for its learner to start from.
struct Start {
  VectorQueue::Run samples;
};

// Up an edge.
struct Credit {
  size_t consumer;
};
struct Close {
  size_t consumer;
};
struct Snapshot {
  DictionaryPtr dictionary;
};

// Between a gate and its worker.
struct Job {
  std::uint64_t ticket = 0;
  Task task;
  bool waits = false;
};
struct Done {
  std::uint64_t ticket;
  Outcome outcome;
};

struct Wake {};

using Message = std::variant<Wake, Data, End, Start, Credit, Close, Snapshot, Done>;

/// The chunks that have reached a node and that it has not yet taken.
class Inbox {
 public:
  void put(Data data) { waiting_.push_back(std::move(data)); }
  void put(End end) {
    ended_ = true;
    end_ = std::move(end);
  }
  void clear() { waiting_.clear(); }

  std::optional<Chunk> take() {
    if (waiting_.empty()) return std::nullopt;
    Data data = std::move(waiting_.front());
    waiting_.pop_front();
    trail_ = std::move(data.trail);
    ++credits_;
    return std::move(data.chunk);
  }

  /// Whether a chunk or the end is there.
  bool heard() const { return ended_ || !waiting_.empty(); }

  /// Whether nothing more will come. Ask only when more input is wanted: the answer counts as
  /// having read to the end.
  bool exhausted() {
    if (!ended_ || !waiting_.empty()) return false;
    trail_ = end_.trail;
    reached_end_ = true;
    return true;
  }

  /// The error that ended the input, once the end is reached.
  std::exception_ptr error() const { return reached_end_ ? end_.error : nullptr; }
  bool holds_error() const { return end_.error != nullptr; }
  const Trail& trail() const { return trail_; }
  /// How many chunks were taken since the last call.
  size_t collect_credits() { return std::exchange(credits_, 0); }

  void persist(Archive& archive) {
    archive("waiting", waiting_);
    archive("trail", trail_);
    archive("ended", ended_);
    archive("end_trail", end_.trail);
  }

 private:
  std::deque<Data> waiting_;
  Trail trail_;
  End end_;
  bool ended_ = false;
  bool reached_end_ = false;
  size_t credits_ = 0;
};

}  // namespace sparseflow::graph
