// Times subspace inference through the C++ API with one thread. Prints the seconds for everything
// from the dictionary to the codes, then those in the solver alone, which on a GPU leave out the
// transfers. Saves the codes, so that the caller can check them.

#include <hwy/targets.h>

#include <chrono>
#include <numeric>

#include "nodes/files/npy.hpp"
#include "nodes/learning/model.hpp"
#include "nodes/subspace/cuda/backend.hpp"
#include "nodes/subspace/cuda/device.hpp"
#include "pipeline/parallel.hpp"

int main(int argc, char** argv) try {
  using namespace sparseflow;
  if (argc != 8)
    throw ConfigError(
        "usage: time_solver DICTIONARY SAMPLES GROUP_SIZE LAMBDA CODES cpu|avx2|cuda ENERGY");
  const Dictionary dictionary{.atoms = read_model(argv[1]).atoms,
                              .group_size = std::stoul(argv[3])};
  const subspace::SolverOptions options{.lambda = std::stod(argv[4]),
                                        .energy = subspace::energy_named(argv[7])};
  const bool cuda = std::string_view(argv[6]) == "cuda";
  if (std::string_view(argv[6]) == "avx2") hwy::DisableTargets(HWY_AVX2 - 1);  // The wider ones.
  const Matrix samples = VectorFile(argv[2], {}).read_all();

  subspace::Solution solution;
  std::vector<double> whole;
  std::vector<double> solving;
  while (whole.size() < 5 && (cuda || std::reduce(whole.begin(), whole.end()) < 1)) {
    solution = {};
    const auto begin = std::chrono::steady_clock::now();
    with_threads(1, [&] {
      const auto solver = cuda ? subspace::cuda_solver(dictionary, options)
                               : subspace::coordinate_solver(dictionary, options);
      solution = solver->solve(samples);
    });
    whole.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count());
    const auto* batch = static_cast<const subspace::cuda::Batch*>(solution.on_device.get());
    solving.push_back(cuda ? batch->seconds : whole.back());
  }
  write_npy(argv[5], solution.coefficients.dense(dictionary.atoms.shape(0)));
  std::ranges::sort(whole);
  std::ranges::sort(solving);
  fmt::print("{} {}\n", whole[whole.size() / 2], solving[whole.size() / 2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
