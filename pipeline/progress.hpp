#pragma once

#include "pipeline/pipeline.hpp"

namespace sparseflow {

/// A figure over a run of any length, in a bounded number of points. Each is a mean over batches.
class Curve {
 public:
  struct Point {
    double samples;
    double value;
  };

  void add(Point point);
  const std::vector<Point>& points() const { return points_; }
  void persist(Archive& archive);

 private:
  std::vector<Point> points_;
  std::uint64_t per_point_ = 1;
  std::uint64_t in_last_ = 1;
};

/// A run as it stands.
struct Progress {
  enum class State { running, stopped, failed, finished };

  /// A stage may begin with surveys of its input, and end with its learners' replay.
  enum class Phase { survey, main, replay };

  struct Work {
    std::uint64_t items = 0;
    double seconds = 0;
  };

  struct Node {
    std::uint64_t items = 0;     ///< In its latest pass.
    std::uint64_t replayed = 0;  ///< Beside those, by a learning loop from its memory.
    Figures figures;             ///< Of its latest batch, if it has any.
    Work total;                  ///< In all passes.
    Work recent;                 ///< Since this stage began, or was resumed.
    std::deque<Curve> curves;    ///< One for each figure that it has given.
    DictionaryPtr dictionary;    ///< The one that it loaded, or has learned so far.
    std::vector<double> usage;   ///< See `Learner::usage`.
    CodesPtr examples;           ///< A few of a coder's latest codes.
  };

  double seconds = 0;
  size_t stage = 0;
  std::vector<Node> nodes;  ///< In the config's order.
  State state = State::running;
  Phase phase = Phase::main;
  double stage_seconds = 0;  ///< Since this stage began, or was resumed.
  std::string error;         ///< Why it failed.
  std::string summary;       ///< Once finished: the text of `summary.json`.
};

/// How far the current stage has come. Both are NaN while that cannot be told.
struct Forecast {
  double share_done;
  double seconds_left;
};

/// Takes each node to go on at its recent cost for an item, until it has given as many as its
/// `Stream` expects or all its consumers have.
Forecast forecast(const Pipeline& pipeline, const Progress& progress);

}  // namespace sparseflow
