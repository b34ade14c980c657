#include "pipeline/ledger.hpp"

#include <fstream>
#include <set>

#include "pipeline/json.hpp"

namespace sparseflow {
namespace {

constexpr size_t kExamples = 15;

/// Counts are written as whole numbers.
Json figure_json(const Figure& figure, double value) {
  const bool whole = figure.total == Figure::Total::sum && value == std::floor(value);
  return whole ? Json(static_cast<std::int64_t>(value)) : Json(value);
}

/// Combines a node's metrics lines into its figures for the whole run.
class Totals {
 public:
  explicit Totals(const std::vector<Figure>& figures)
      : figures_(figures), totals_(figures.size()), weights_(figures.size()) {}

  void add(const Json& line) {
    const double samples = line["samples"];
    for (size_t i = 0; i < figures_.size(); ++i) {
      if (!line.contains(figures_[i].name)) continue;
      const Json& json = line[figures_[i].name];
      const double value = json.is_number() ? json.get<double>() : NAN;
      const Figure::Total rule = figures_[i].total;
      weights_[i] += samples;
      if (rule == Figure::Total::mean) totals_[i] += (value - totals_[i]) * samples / weights_[i];
      if (rule == Figure::Total::last) totals_[i] = value;
      if (rule == Figure::Total::sum) totals_[i] += value;
      if (rule == Figure::Total::max) totals_[i] = std::max(totals_[i], value);
      last_[figures_[i].name] = json;
    }
  }

  void report(const std::string& node, Json& summary, std::vector<std::string>& warnings) const {
    for (size_t i = 0; i < figures_.size(); ++i) {
      if (weights_[i] == 0) continue;
      summary[figures_[i].name] = figure_json(figures_[i], totals_[i]);
      if (!figures_[i].warning.empty() && totals_[i] != 0) {
        warnings.push_back(
            fmt::format("{}: {} {}", node_context(node), totals_[i], figures_[i].warning));
      }
    }
    summary["last_batch"] = last_;
  }

 private:
  const std::vector<Figure>& figures_;
  std::vector<double> totals_;
  std::vector<double> weights_;
  Json last_;
};

}  // namespace

Ledger::Ledger(const Config& config, const std::filesystem::path& scratch) {
  for (const NodeConfig& node : config.nodes) {
    accounts_.emplace_back(node, scratch / (node.name + ".jsonl"));
  }
}

void Ledger::record(const graph::Mark& mark, const graph::Outcome& outcome, bool replayed) {
  Account& account = accounts_[mark.node];
  // A batch that a later stage codes again already has its line.
  const bool fresh = replayed ? !outcome.figures.empty() : mark.batches > account.line_count;
  if (fresh) {
    Json line{
        {"node", account.node.name}, {"batch", account.line_count++}, {"samples", outcome.items}};
    const std::vector<Figure>& figures = account.node.type->figures;
    for (size_t i = 0; i < outcome.figures.size(); ++i) {
      line[figures.at(i).name] = figure_json(figures[i], outcome.figures[i]);
    }
    if (replayed) line["replayed"] = true;
    account.lines.append(json_text(line) + "\n");
  }
  for (const Finding& finding : outcome.findings) note(replayed ? account.used : mark, finding);
  const auto* codes = outcome.chunk ? std::get_if<CodesPtr>(&*outcome.chunk) : nullptr;
  const CodesPtr examples = fresh && codes != nullptr ? excerpt(**codes, kExamples) : nullptr;

  const std::scoped_lock lock(mutex_);
  Progress::Node& now = account.now;
  if (replayed) {
    now.replayed += outcome.items;
    account.used.batches += fresh ? 1 : 0;
  } else {
    now.items = mark.items;
  }
  for (Progress::Work* work : {&now.total, &now.recent}) {
    work->items += outcome.items;
    work->seconds += outcome.seconds;
  }
  if (!outcome.figures.empty()) now.figures = outcome.figures;
  if (!fresh) return;
  now.examples = examples;
  now.usage = outcome.usage;
  now.curves.resize(std::max(now.curves.size(), outcome.figures.size()));
  for (size_t i = 0; i < outcome.figures.size(); ++i) {
    now.curves[i].add({static_cast<double>(now.items + now.replayed), outcome.figures[i]});
  }
}

void Ledger::begin_stage(const std::vector<size_t>& nodes, bool resumed) {
  const std::scoped_lock lock(mutex_);
  for (const size_t node : nodes) {
    accounts_[node].now.recent = {};
    if (!resumed) accounts_[node].now.items = 0;
  }
}

void Ledger::note(const graph::Mark& mark, const Finding& finding) {
  accounts_[mark.node].notes.push_back(
      {mark.items, finding.key, json_text(json_of(finding.value)), finding.problem});
}

void Ledger::confirm(const graph::Trail& trail) {
  const std::scoped_lock lock(mutex_);
  for (const graph::Mark& mark : trail) {
    graph::Mark& used = accounts_[mark.node].used;
    if (mark.items > used.items) used = mark;
  }
}

std::vector<Progress::Node> Ledger::progress() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Progress::Node> nodes;
  for (const Account& account : accounts_) nodes.push_back(account.now);
  return nodes;
}

void Ledger::seal() {
  for (Account& account : accounts_) {
    if (account.used.batches > 0) account.lines.commit();
  }
}

void Ledger::add_lines(const Parts& parts, OutputFile& metrics, Json& entry, Closing& closing) {
  const NodeConfig& node = parts.front()->node;
  Totals totals(node.type->figures);
  std::vector<std::ifstream> files;
  std::uint64_t batches = 0;
  for (const Account* part : parts) {
    files.emplace_back(part->path);
    batches = std::max(batches, part->used.batches);
  }
  std::string line;
  for (std::uint64_t batch = 0; batch < batches; ++batch) {
    for (size_t rank = 0; rank < parts.size(); ++rank) {
      if (batch >= parts[rank]->used.batches) continue;
      if (!std::getline(files[rank], line))
        throw DataError("cannot read {}", parts[rank]->path.string());
      Json json = Json::parse(line);
      totals.add(json);
      json["rank"] = rank;
      metrics.append((parts.size() > 1 ? json_text(json) : line) + "\n");
    }
  }
  if (batches > 0) totals.report(node.name, entry, closing.warnings);
}

void Ledger::add_notes(const Parts& parts, Json& entry, Closing& closing) {
  std::set<std::string> problems;
  for (const Account* part : parts) {
    for (const Note& note : part->notes) {
      if (note.items > part->used.items) continue;
      const Json value = Json::parse(note.json);
      if (!note.problem) {
        entry[note.key] = value;
      } else if (problems.insert(note.key + note.json).second) {
        entry[note.key].push_back(value);
        closing.warnings.push_back(
            fmt::format("{}: {} {}", node_context(part->node.name), note.key,
                        value.is_string() ? value.get<std::string>() : note.json));
      }
    }
  }
}

Ledger::Closing Ledger::close(const std::filesystem::path& out, double seconds,
                              const std::deque<Ledger>& others, const std::vector<bool>& divided) {
  OutputFile metrics(out / "metrics.jsonl");
  Closing closing;
  Json summary{{"seconds", seconds}, {"nodes", Json::object()}};
  if (!others.empty()) summary["ranks"] = others.size() + 1;
  for (size_t node = 0; node < accounts_.size(); ++node) {
    Account& own = accounts_[node];
    Parts parts{&own};
    own.now.items = own.used.items;
    for (size_t i = 0; divided[node] && i < others.size(); ++i) {
      const Account& part = *parts.emplace_back(&others[i].accounts_[node]);
      own.now.items += part.used.items;
      own.now.replayed += part.now.replayed;
      own.now.total.items += part.now.total.items;
      own.now.total.seconds += part.now.total.seconds;
    }
    Json& entry = summary["nodes"][own.node.name];
    entry = {{"items", own.now.items}, {"busy_seconds", own.now.total.seconds}};
    if (own.now.replayed > 0) entry["replayed"] = own.now.replayed;
    add_lines(parts, metrics, entry, closing);
    add_notes(parts, entry, closing);
  }
  metrics.commit();
  closing.summary = json_text(summary, 2);
  return closing;
}

void Ledger::persist(Archive& archive) {
  for (Account& account : accounts_) {
    Archive part = archive.child(account.node.name);
    part("lines", account.lines);
    part("line_count", account.line_count);
    part("used", account.used);
    part("items_so_far", account.now.items);
    part("busy_seconds", account.now.total.seconds);
    part("notes", account.notes);
    if (archive.since_format(4)) part("replayed", account.now.replayed);
    part("all_items", account.now.total.items);
    part("curves", account.now.curves);
    part("usage", account.now.usage);
    part("examples", account.now.examples);
  }
}

void Ledger::Note::persist(Archive& archive) {
  archive("items", items);
  archive("key", key);
  archive("json", json);
  archive("problem", problem);
}

}  // namespace sparseflow
