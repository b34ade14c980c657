#pragma once

#include <deque>
#include <mutex>

#include "pipeline/config.hpp"
#include "pipeline/files.hpp"
#include "pipeline/graph/messages.hpp"
#include "pipeline/json.hpp"
#include "pipeline/progress.hpp"

namespace sparseflow {

/// A run's counts and measurements, which end as `metrics.jsonl` and `summary.json`.
class Ledger {
 public:
  /// Each node's lines collect in a file of its own in `scratch`, so that their final order does
  /// not depend on timing.
  Ledger(const Config& config, const std::filesystem::path& scratch);

  /// A `replayed` job continues its node's lines, but is counted apart from the node's items.
  void record(const graph::Mark& mark, const graph::Outcome& outcome, bool replayed);
  /// Adds to the summary, unless the node had run ahead of all that its consumers took.
  void note(const graph::Mark& mark, const Finding& finding);
  /// Counts the work on this trail as used.
  void confirm(const graph::Trail& trail);

  /// Starts these nodes' counts of recent work, and unless `resumed` those of their pass.
  void begin_stage(const std::vector<size_t>& nodes, bool resumed);

  /// Without their dictionaries.
  std::vector<Progress::Node> progress() const;

  struct Closing {
    std::string summary;
    std::vector<std::string> warnings;  ///< Those that the figures call for.
  };
  /// Ends the files of lines.
  void seal();
  /// Writes `metrics.jsonl`, once sealed. The nodes that are `divided` add up their counts and
  /// lines with those of the `others`, which are the further ranks' ledgers.
  Closing close(const std::filesystem::path& out, double seconds, const std::deque<Ledger>& others,
                const std::vector<bool>& divided);
  void persist(Archive& archive);

 private:
  struct Note {
    std::uint64_t items = 0;
    std::string key;
    std::string json;
    bool problem = false;

    void persist(Archive& archive);
  };

  struct Account {
    Account(const NodeConfig& node, std::filesystem::path path)
        : node(node), path(std::move(path)), lines(this->path) {}

    const NodeConfig& node;
    std::filesystem::path path;
    OutputFile lines;
    std::uint64_t line_count = 0;
    graph::Mark used;
    Progress::Node now;
    std::deque<Note> notes;
  };

  using Parts = std::vector<const Account*>;
  static void add_lines(const Parts& parts, OutputFile& metrics, Json& entry, Closing& closing);
  static void add_notes(const Parts& parts, Json& entry, Closing& closing);

  mutable std::mutex mutex_;
  std::deque<Account> accounts_;
};

}  // namespace sparseflow
