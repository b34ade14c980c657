// Times subspace inference through the C++ API on one thread, setting up the solver included.
// Prints JSON and saves the codes, so that the caller can check them.

#include <chrono>

#include "nodes/files/npy.hpp"
#include "nodes/learning/model.hpp"
#include "nodes/subspace/solver.hpp"
#include "pipeline/parallel.hpp"

int main(int argc, char** argv) try {
  using namespace sparseflow;
  if (argc != 6) throw ConfigError("usage: time_solver DICTIONARY SAMPLES GROUP_SIZE LAMBDA CODES");
  const Dictionary dictionary{.atoms = read_model(argv[1]).atoms,
                              .group_size = std::stoul(argv[3])};
  const NpyVectors file(argv[2], false);
  Matrix samples = uninitialized(file.count(), file.dimension());
  file.read(0, samples);

  subspace::Solution solution;
  const auto begin = std::chrono::steady_clock::now();
  with_threads(1, [&] {
    solution =
        subspace::coordinate_solver(dictionary, {.lambda = std::stod(argv[4])})->solve(samples);
  });
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - begin;
  write_npy(argv[5], solution.coefficients.dense(dictionary.atoms.shape(0)));
  fmt::print("{}\n", seconds.count());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
