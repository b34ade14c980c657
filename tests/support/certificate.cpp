#include "tests/support/certificate.hpp"

#include <cmath>
#include <numeric>

#include "nodes/subspace/cuda/backend.hpp"
#include "pipeline/error.hpp"

namespace sparseflow::test {
namespace {

using Vector = std::vector<double>;

double inner(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

void add(Vector& sum, double factor, const Vector& other) {
  for (size_t j = 0; j < sum.size(); ++j) sum[j] += factor * other[j];
}

/// Gram-Schmidt, dropping the atoms that add nothing.
std::vector<Vector> span_of(std::span<const Vector> atoms) {
  std::vector<Vector> basis;
  for (const Vector& atom : atoms) {
    Vector rest = atom;
    for (const Vector& known : basis) add(rest, -inner(rest, known), known);
    if (inner(rest, rest) <= 1e-10 * inner(atom, atom)) continue;
    basis.emplace_back(rest.size());
    add(basis.back(), 1 / std::sqrt(inner(rest, rest)), rest);
  }
  return basis;
}

}  // namespace

const std::vector<std::string>& devices() {
  static const auto found = []() -> std::vector<std::string> {
    try {
      subspace::require_cuda(1, 1);
      return {"cpu", "cuda"};
    } catch (const ConfigError& error) {
      fmt::print(stderr, "Testing on the CPU only: {}\n", error.what());
      return {"cpu"};
    }
  }();
  return found;
}

subspace::Solution solve(const std::string& device, const Dictionary& dictionary,
                         const Matrix& samples, const subspace::SolverOptions& options) {
  const auto solver = device == "cuda" ? subspace::cuda_solver(dictionary, options)
                                       : subspace::coordinate_solver(dictionary, options);
  return solver->solve(samples);
}

Certificate certify(const Dictionary& dictionary, const Matrix& samples, const Matrix& codes,
                    const subspace::SolverOptions& options) {
  const size_t size = dictionary.group_size;
  const bool e2 = options.energy == subspace::Energy::e2;
  std::vector<Vector> atoms;
  for (size_t j = 0; j < dictionary.atoms.shape(0); ++j) {
    atoms.emplace_back(row(dictionary.atoms, j).begin(), row(dictionary.atoms, j).end());
  }
  std::vector<std::vector<Vector>> probes;
  for (size_t first = 0; first < atoms.size(); first += size) {
    const auto group = std::span(atoms).subspan(first, size);
    probes.push_back(e2 ? span_of(group) : std::vector(group.begin(), group.end()));
  }

  Certificate result;
  for (size_t i = 0; i < samples.shape(0); ++i) {
    const Vector x(row(samples, i).begin(), row(samples, i).end());
    Vector residual = x;
    double penalty = 0;
    for (size_t first = 0; first < atoms.size(); first += size) {
      const auto code = row(codes, i).subspan(first, size);
      const Vector s(code.begin(), code.end());
      if (inner(s, s) == 0) continue;
      Vector part(x.size());
      for (size_t m = 0; m < size; ++m) add(part, s[m], atoms[first + m]);
      add(residual, -1, part);
      penalty += std::sqrt(e2 ? inner(part, part) : inner(s, s));
    }
    double worst = options.lambda;
    for (const auto& group : probes) {
      double square = 0;
      for (const Vector& probe : group) square += std::pow(inner(probe, residual), 2);
      worst = std::max(worst, std::sqrt(square));
    }
    const double shrink = options.lambda / worst;
    const double primal = 0.5 * inner(residual, residual) + options.lambda * penalty;
    const double dual =
        shrink * inner(x, residual) - 0.5 * shrink * shrink * inner(residual, residual);
    const double gap = primal == 0 ? 0 : (primal - dual) / primal;
    result.worst_gap = std::isnan(gap) ? INFINITY : std::max(result.worst_gap, gap);
    result.mean_energy += primal / static_cast<double>(samples.shape(0));
  }
  return result;
}

}  // namespace sparseflow::test
