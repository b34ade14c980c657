// The back end of a build without CUDA.

#include "nodes/subspace/cuda/backend.hpp"
#include "pipeline/error.hpp"

namespace sparseflow::subspace {
namespace {

ConfigError absent() {
  return ConfigError(
      R"("device" is "cuda", but this sparseflow was built without CUDA; put nvcc on the PATH and )"
      "build into a fresh folder");
}

}  // namespace

void require_cuda(size_t /*atoms*/, size_t /*group_size*/) { throw absent(); }

std::unique_ptr<Solver> cuda_solver(const Dictionary& /*dictionary*/,
                                    const SolverOptions& /*options*/, bool /*download*/) {
  throw absent();
}

std::unique_ptr<Statistics> cuda_statistics(size_t /*block*/) { throw absent(); }

}  // namespace sparseflow::subspace
