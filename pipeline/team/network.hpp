#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sparseflow {

/// The processes that share a run, which are called ranks. All of them make the same calls in the
/// same order, one at a time but from any thread. This base is a process on its own.
class Network {
 public:
  Network() = default;
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  virtual ~Network() = default;

  virtual std::size_t rank() const { return 0; }
  virtual std::size_t size() const { return 1; }
  /// The ranks on this machine, with this one.
  virtual std::size_t neighbors() const { return 1; }
  /// Every rank's bytes, by rank.
  virtual std::vector<std::string> gather(std::string_view own) { return {std::string(own)}; }
  /// Replaces the values by their sums over the ranks, which are the same on all and in a repeat.
  virtual void sum(std::span<float> /*values*/) {}
  /// Ends all ranks at once, whatever they are doing. Only one needs to call it.
  virtual void abort(int /*status*/) {}
};

}  // namespace sparseflow

/// The one function of the MPI module: starts MPI, which ends with the result.
extern "C" sparseflow::Network* sparseflow_start_mpi();
