#include "pipeline/team/gathering.hpp"

#include "pipeline/files.hpp"
#include "pipeline/team/parcel.hpp"

namespace sparseflow {
namespace {

namespace fs = std::filesystem;

/// Stands before each run of items of one turn.
struct Header {
  std::uint64_t turn = 0;
  std::uint64_t size = 0;
};

class Spooler final : public Stateful {
 public:
  explicit Spooler(const fs::path& file) : file_(file) {}

  void push(const Chunk& input) override {
    const std::span<const Origin> origins = origins_of(input);
    for (size_t begin = 0, end = 0; begin < origins.size(); begin = end) {
      while (end < origins.size() && origins[end].turn == origins[begin].turn) ++end;
      const std::string bytes = pack(items_between(input, begin, end));
      const Header header{origins[begin].turn, bytes.size()};
      file_.append(bytes_of(&header, 1));
      file_.append(bytes);
    }
  }
  void finish() override { file_.commit(); }
  void persist(Archive& archive) override { file_.persist(archive); }

 private:
  OutputFile file_;
};

class Merger final : public Stateful {
 public:
  Merger(Stateful& sink, const std::vector<fs::path>& files) : sink_(sink), offsets_(files.size()) {
    for (const fs::path& file : files) files_.emplace_back(file);
  }

  void begin(const fs::path& folder) override { sink_.begin(folder); }

  std::optional<Chunk> pull() override {
    // The next header of each file that has one, by turn.
    std::multimap<std::uint64_t, std::pair<size_t, std::uint64_t>> heads;
    const auto look = [&](size_t rank) {
      if (offsets_[rank] == files_[rank].size()) return;
      Header header;
      files_[rank].read_at(offsets_[rank], {reinterpret_cast<char*>(&header), sizeof header});
      heads.emplace(header.turn, std::pair(rank, header.size));
    };
    for (size_t rank = 0; rank < files_.size(); ++rank) look(rank);
    constexpr size_t kBytesPerCall = size_t{1} << 22;
    for (size_t passed = 0; !heads.empty() && passed < kBytesPerCall;) {
      const auto next = heads.extract(heads.begin()).mapped();
      std::string bytes(next.second, '\0');
      files_[next.first].read_at(offsets_[next.first] + sizeof(Header), bytes);
      sink_.push(unpack(bytes));
      offsets_[next.first] += sizeof(Header) + bytes.size();
      passed += bytes.size();
      look(next.first);
    }
    if (!heads.empty()) return Chunk();
    sink_.finish();
    return std::nullopt;
  }

  std::vector<Finding> take_findings() override { return sink_.take_findings(); }

  void persist(Archive& archive) override {
    archive("offsets", offsets_);
    archive("sink", sink_);
  }

 private:
  Stateful& sink_;
  std::deque<File> files_;
  std::vector<std::uint64_t> offsets_;
};

}  // namespace

std::unique_ptr<Stateful> make_spooler(const fs::path& file) {
  return std::make_unique<Spooler>(file);
}

std::unique_ptr<Stateful> make_merger(Stateful& sink, const std::vector<fs::path>& files) {
  return std::make_unique<Merger>(sink, files);
}

}  // namespace sparseflow
