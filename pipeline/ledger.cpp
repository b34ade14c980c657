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

void Ledger::record(const graph::Mark& mark, const graph::Outcome& outcome) {
  Account& account = accounts_[mark.node];
  // A replayed batch already has its line.
  const bool fresh = mark.batches > account.line_count;
  if (fresh) {
    Json line{
        {"node", account.node.name}, {"batch", account.line_count++}, {"samples", outcome.items}};
    const std::vector<Figure>& figures = account.node.type->figures;
    for (size_t i = 0; i < outcome.figures.size(); ++i) {
      line[figures.at(i).name] = figure_json(figures[i], outcome.figures[i]);
    }
    account.lines.append(json_text(line) + "\n");
  }
  for (const Finding& finding : outcome.findings) note(mark, finding);
  const auto* codes = outcome.chunk ? std::get_if<CodesPtr>(&*outcome.chunk) : nullptr;
  const CodesPtr examples = fresh && codes != nullptr ? excerpt(**codes, kExamples) : nullptr;

  const std::scoped_lock lock(mutex_);
  Progress::Node& now = account.now;
  now.items = mark.items;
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
    now.curves[i].add({static_cast<double>(mark.items), outcome.figures[i]});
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

Ledger::Closing Ledger::close(const std::filesystem::path& out, double seconds) {
  OutputFile metrics(out / "metrics.jsonl");
  const auto copy_lines = [&metrics](Account& account) {
    account.lines.commit();
    std::ifstream lines(account.path);
    Totals totals(account.node.type->figures);
    std::string line;
    for (std::uint64_t batch = 0; batch < account.used.batches; ++batch) {
      if (!std::getline(lines, line)) throw DataError("cannot read {}", account.path.string());
      totals.add(Json::parse(line));
      metrics.append(line + "\n");
    }
    return totals;
  };
  Json summary{{"seconds", seconds}, {"nodes", Json::object()}};
  std::vector<std::string> warnings;
  for (Account& account : accounts_) {
    Json& entry = summary["nodes"][account.node.name];
    entry = {{"items", account.used.items}, {"busy_seconds", account.now.total.seconds}};
    account.now.items = account.used.items;
    if (account.used.batches > 0) copy_lines(account).report(account.node.name, entry, warnings);
    std::set<std::string> problems;
    for (const Note& note : account.notes) {
      if (note.items > account.used.items) continue;
      const Json value = Json::parse(note.json);
      if (!note.problem) {
        entry[note.key] = value;
      } else if (problems.insert(note.key + note.json).second) {
        entry[note.key].push_back(value);
        warnings.push_back(fmt::format("{}: {} {}", node_context(account.node.name), note.key,
                                       value.is_string() ? value.get<std::string>() : note.json));
      }
    }
  }
  metrics.commit();
  return {json_text(summary, 2), warnings};
}

void Ledger::persist(Archive& archive) {
  for (Account& account : accounts_) {
    Archive part = archive.child(account.node.name);
    part("lines", account.lines);
    part("line_count", account.line_count);
    part("used", account.used);
    part("items_so_far", account.now.items);
    part("busy_seconds", account.now.total.seconds);
    if (archive.since_format(2)) part("notes", account.notes);
    if (!archive.since_format(3)) {
      account.now.total.items = account.now.items;
      continue;
    }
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
