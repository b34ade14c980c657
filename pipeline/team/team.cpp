#include "pipeline/team/team.hpp"

#include <algorithm>
#include <numeric>

#include "pipeline/files.hpp"
#include "pipeline/team/parcel.hpp"

namespace sparseflow {
namespace {

VectorsPtr by_turn(const Vectors& vectors) {
  std::vector<size_t> order(vectors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return vectors.origins[i].turn; });
  Vectors sorted(vectors.size(), vectors.values.shape(1));
  for (size_t i = 0; i < order.size(); ++i) sorted.copy_from(vectors, order[i], i);
  return share(std::move(sorted));
}

}  // namespace

std::uint64_t Team::share_of(std::uint64_t count, double per_turn) const {
  const auto turn = static_cast<std::uint64_t>(std::clamp(std::round(per_turn), 1.0, 0x1p40));
  const std::uint64_t rest = count % (turn * size());
  return (count - rest) / size() + std::min(turn, rest - std::min(rest, turn * rank()));
}

std::uint64_t Team::part_of(std::uint64_t count, const std::vector<Numbers>& all) const {
  long double before = 0;
  long double total = 0;
  for (size_t other = 0; other < size(); ++other) {
    if (other == rank()) before = total;
    total += all[other][0];
  }
  const auto up_to = [&](long double sum) { return std::llround(sum * count / total); };
  return total > 0 ? up_to(before + all[rank()][0]) - up_to(before) : 0;
}

std::vector<Team::Word> Team::exchange(Word own) {
  std::vector<Word> words;
  for (const std::string& bytes : network_.gather(bytes_of(&own, 1)))
    bytes.copy(reinterpret_cast<char*>(&words.emplace_back()), sizeof own);
  if (std::ranges::count(words, Call::work, &Word::call) > 0 &&
      std::ranges::count(words, Call::end, &Word::call) > 0) {
    throw std::logic_error("one rank has ended a stage in which another waits for it");
  }
  return words;
}

std::optional<std::vector<Team::Numbers>> Team::meet(Numbers own) {
  if (interrupted_) return std::nullopt;
  std::vector<Numbers> all;
  for (const Word& word : exchange({Call::work, own})) {
    if (word.call != Call::work) interrupted_ = true;
    all.push_back(word.numbers);
  }
  if (interrupted_) return std::nullopt;
  return all;
}

std::optional<VectorsPtr> Team::pool(const VectorQueue& own, size_t wanted) {
  const auto held = meet({own.size()});
  if (!held) return std::nullopt;
  // From the poorest rank up, each gives an even part of what is still wanted, or all that it has.
  std::vector<std::pair<size_t, size_t>> ranks;
  for (size_t i = 0; i < size(); ++i) ranks.emplace_back((*held)[i][0], i);
  std::ranges::sort(ranks);
  size_t given = 0;
  for (size_t i = 0; i < size(); ++i) {
    const size_t part = std::min(ranks[i].first, wanted / (size() - i));
    wanted -= part;
    if (ranks[i].second == rank()) given = part;
  }
  if (size() == 1) return given > 0 ? by_turn(*own.peek(given).joined()) : nullptr;
  VectorQueue all;
  for (const std::string& bytes :
       network_.gather(given > 0 ? pack(own.peek(given).joined()) : "")) {
    if (!bytes.empty()) all.push(std::get<VectorsPtr>(unpack(bytes)));
  }
  return all.size() > 0 ? by_turn(*all.peek(all.size()).joined()) : nullptr;
}

Team::Halt Team::muster(Halt own) {
  while (true) {
    const std::vector<Word> words = exchange(
        {own.ended ? Call::end : Call::pause, {own.stop ? 1U : 0U, own.troubled ? 1U : 0U}});
    if (std::ranges::count(words, Call::work, &Word::call) > 0) continue;
    interrupted_ = false;
    const auto any = [&](size_t i) {
      return std::ranges::any_of(words, [i](const Word& word) { return word.numbers[i] != 0; });
    };
    return {std::ranges::count(words, Call::pause, &Word::call) == 0, any(0), any(1)};
  }
}

}  // namespace sparseflow
