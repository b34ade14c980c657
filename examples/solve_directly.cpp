// Calls both coders on xtensor arrays, without a pipeline. Rows are atoms and samples.

#include <cstdio>

#include "nodes/llc/local_coder.hpp"
#include "nodes/subspace/solver.hpp"

using namespace sparseflow;

int main() try {
  const Dictionary pair{.atoms = {{2, 0, 0}, {1, 1, 0}}, .group_size = 2};
  const xt::xtensor<float, 2> samples{{3, 4, 12}};
  const auto solver = subspace::coordinate_solver(pair, {.lambda = 1, .tolerance = 1e-5});
  const subspace::Solution solution = solver->solve(samples);
  const xt::xtensor<float, 2> codes = solution.coefficients.dense(2);
  std::printf("subspace code %.3f %.3f, energy %.3f, %s\n", codes(0, 0), codes(0, 1),
              solution.reports[0].energy, solution.reports[0].certified ? "certified" : "unsure");

  const xt::xtensor<float, 2> words{{0, 0}, {4, 0}, {0, 9}};
  const xt::xtensor<float, 2> points{{1, 0}};
  const llc::NeighborSearch search(words);
  const xt::xtensor<float, 2> weights =
      llc::neighbor_codes(words, search, points, 2, 1e-4).dense(3);
  std::printf("LLC code %.3f %.3f %.3f\n", weights(0, 0), weights(0, 1), weights(0, 2));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
