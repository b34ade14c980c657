#include "cli/launch.hpp"

#include <dlfcn.h>

#include <thread>

#include "pipeline/error.hpp"

namespace sparseflow::cli {
namespace {

namespace fs = std::filesystem;

/// Open MPI's launcher, those of MPICH's family, and srun each have their own variable.
size_t launched_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* value = std::getenv(name);
    // Without PMIx, the tasks of srun are not ranks.
    if (value != nullptr && (name[0] != 'S' || std::getenv("PMIX_RANK") != nullptr))
      return std::strtoull(value, nullptr, 10);
  }
  return 1;
}

}  // namespace

fs::path installed(const fs::path& relative) {
  const fs::path here = fs::canonical("/proc/self/exe").parent_path();
  return (fs::exists(here / relative) ? here : here.parent_path()) / relative;
}

std::unique_ptr<Network> join_launch() {
  const size_t ranks = launched_ranks();
  if (ranks <= 1) return std::make_unique<Network>();
  // MPI's own plug-ins need its symbols to be global.
  void* module = ::dlopen(installed("lib/sparseflow/mpi.so").c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* start = module != nullptr ? ::dlsym(module, "sparseflow_start_mpi") : nullptr;
  if (start == nullptr) {
    throw ConfigError(
        "this is one of {} ranks, but sparseflow's MPI module cannot be loaded ({}); build it "
        "where MPI is installed, or add --alone for separate runs",
        ranks, ::dlerror());
  }
  std::unique_ptr<Network> network(reinterpret_cast<decltype(&sparseflow_start_mpi)>(start)());
  if (network->size() == ranks) return network;
  throw ConfigError(
      "the launcher started {} ranks, but MPI sees {}; use the mpirun of the MPI that sparseflow "
      "was built with",
      ranks, network->size());
}

void let_first_rank_speak() {
  static bool waited = false;
  if (!std::exchange(waited, true)) std::this_thread::sleep_for(std::chrono::seconds(2));
}

}  // namespace sparseflow::cli
