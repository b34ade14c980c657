// A module of its own, so that only a run under mpirun loads MPI. MPI's own errors end all ranks.

#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <stdexcept>
#include <thread>

#include "pipeline/team/network.hpp"

namespace sparseflow {
namespace {

using std::size_t;

/// MPI counts in `int`, so bytes go in blocks and sums in pieces.
constexpr size_t kBlock = 256;
constexpr size_t kPiece = size_t{1} << 26;

constexpr size_t kHeadBytes = 56;
/// What is exchanged first. For short messages it is all.
struct Head {
  std::uint64_t size;
  std::array<char, kHeadBytes> start{};
};

/// MPI's own waiting spins, which would take a core from the inference that goes on meanwhile.
void wait_for(MPI_Request request) {
  constexpr int kTestsBetweenNaps = 20;
  for (int tests = 1, done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0; ++tests) {
    if (tests % kTestsBetweenNaps == 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

class MpiNetwork final : public Network {
 public:
  MpiNetwork() {
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    if (level < MPI_THREAD_SERIALIZED)
      throw std::runtime_error("this MPI was built without threads");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm machine{};
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &neighbors_);
    MPI_Comm_free(&machine);
    MPI_Type_contiguous(kBlock, MPI_BYTE, &block_);
    MPI_Type_commit(&block_);
  }

  ~MpiNetwork() override {
    // A launcher kills the rest as soon as one rank exits with a status.
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Type_free(&block_);
    MPI_Finalize();
  }

  size_t rank() const override { return rank_; }
  size_t size() const override { return size_; }
  size_t neighbors() const override { return neighbors_; }

  std::vector<std::string> gather(std::string_view own) override {
    MPI_Request request{};
    std::vector<Head> heads(size_, {own.size()});
    own.copy(heads[rank_].start.data(), kHeadBytes);
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, heads.data(), sizeof(Head), MPI_BYTE,
                   MPI_COMM_WORLD, &request);
    wait_for(request);
    std::vector<std::string> parts;
    parts.reserve(size_);
    if (std::ranges::max(heads, {}, &Head::size).size <= kHeadBytes) {
      for (const Head& head : heads) parts.emplace_back(head.start.data(), head.size);
      return parts;
    }
    std::vector<int> counts;
    std::vector<int> starts{0};
    for (const Head& head : heads) {
      counts.push_back(static_cast<int>((head.size + kBlock - 1) / kBlock));
      starts.push_back(starts.back() + counts.back());
    }
    std::string all(starts.back() * kBlock, '\0');
    own.copy(all.data() + starts[rank_] * kBlock, own.size());
    MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all.data(), counts.data(), starts.data(),
                    block_, MPI_COMM_WORLD, &request);
    wait_for(request);
    for (int i = 0; i < size_; ++i) parts.push_back(all.substr(starts[i] * kBlock, heads[i].size));
    return parts;
  }

  void sum(std::span<float> values) override {
    for (size_t first = 0; first < values.size(); first += kPiece) {
      MPI_Request request{};
      MPI_Iallreduce(MPI_IN_PLACE, &values[first],
                     static_cast<int>(std::min(kPiece, values.size() - first)), MPI_FLOAT, MPI_SUM,
                     MPI_COMM_WORLD, &request);
      wait_for(request);
    }
  }

  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }

 private:
  int rank_ = 0;
  int size_ = 1;
  int neighbors_ = 1;
  MPI_Datatype block_{};
};

}  // namespace
}  // namespace sparseflow

sparseflow::Network* sparseflow_start_mpi() { return new sparseflow::MpiNetwork(); }
