// Adds a solver from outside the library, and learns a dictionary with it.
// Usage: custom_solver PHOTO_FOLDER OUTPUT_FOLDER

#include "nodes/builtin.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/subspace/optimizer.hpp"
#include "pipeline/run.hpp"

using namespace sparseflow;

/// Twenty cyclic sweeps of proximal steps. The library calls again until the code is certified.
void sweep(const subspace::Basis& basis, const subspace::Attempt& attempt) {
  const size_t size = basis.group_size;
  const std::span<float> u = attempt.coefficients;
  std::vector<float> residual(attempt.sample.begin(), attempt.sample.end());
  for (size_t j = 0; j < u.size(); ++j) add_scaled(-u[j], row(basis.rows, j), residual);

  std::vector<float> target(size);
  for (size_t step = 0; step < 20 * basis.limits.size(); ++step) {
    const size_t group = step % basis.limits.size();
    const size_t first = group * size;
    for (size_t m = 0; m < size; ++m)
      target[m] = u[first + m] + dot(row(basis.rows, first + m), residual);
    scale(std::max(0.0, 1 - basis.limits[group] / std::sqrt(squared_length(target))), target);
    for (size_t m = 0; m < size; ++m) {
      add_scaled(std::exchange(u[first + m], target[m]) - target[m], row(basis.rows, first + m),
                 residual);
    }
  }
}

constexpr const char* kConfig = R"({"nodes": {
  "photos":   {"type": "load_frames", "repeat": 5, "order": "random"},
  "white":    {"type": "whiten", "input": "photos"},
  "patches":  {"type": "sample_patches", "input": "white", "size": 8},
  "standard": {"type": "normalize", "input": "patches"},
  "codes":    {"type": "subspace_infer", "input": "standard", "dictionary": "model", "solver": "cyclic"},
  "model":    {"type": "subspace_update", "input": "codes", "atoms": 64}}})";

int main(int argc, char** argv) try {
  if (argc != 3) throw ConfigError("usage: custom_solver PHOTO_FOLDER OUTPUT_FOLDER");
  const auto prepare = [](const subspace::Basis& basis) {
    return [&basis](const subspace::Attempt& attempt) { sweep(basis, attempt); };
  };
  const Registry registry = builtin_nodes({subspace::solver_from_steps("cyclic", prepare)});
  Pipeline pipeline(parse_config(kConfig, registry, ".", {std::string("photos.path=") + argv[1]}));
  // A code that misses its certificate leaves a warning.
  return run(pipeline, {.out = argv[2]}).warnings.empty() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
