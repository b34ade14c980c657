#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "nodes/subspace/optimizer.hpp"
#include "nodes/subspace/splitting.hpp"
#include "tests/support/certificate.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

using subspace::Energy;
using subspace::SolverOptions;

/// Checks the solver's codes, and its account of them, against the independent certificate.
Certificate check_certified(const Dictionary& dictionary, const Matrix& samples,
                            const SolverOptions& options) {
  Certificate truth;
  const auto check = [&](const std::string& device) {
    INFO(device);
    const subspace::Solution solution = solve(device, dictionary, samples, options);
    truth = certify(dictionary, samples, solution.coefficients.dense(dictionary.atoms.shape(0)),
                    options);
    CHECK(truth.worst_gap <= options.tolerance);
    CHECK(std::ranges::all_of(solution.reports, &subspace::SampleReport::certified));
    double energy = 0;
    for (const auto& report : solution.reports) energy += report.energy / samples.shape(0);
    CHECK(energy == Approx(truth.mean_energy).epsilon(1e-4));
  };
  for_each_simd_level([&] { check("cpu"); });
  if (devices().size() > 1) check("cuda");
  return truth;
}

TEST_CASE("solver: hand-worked codes") {
  const std::string device = GENERATE(from_range(devices()));
  const auto slanted = solve(device, {Matrix{{2, 0, 0}, {1, 1, 0}}, 2}, Matrix{{3, 4, 12}}, {});
  CHECK(largest_difference(slanted.coefficients.dense(2), Matrix{{-0.4F, 3.2F}}) < 1e-3);
  CHECK(slanted.reports[0].energy == Approx(76.5));
  const auto upright =
      solve(device, {Matrix{{1, 0, 0, 0}, {0, 1, 0, 0}}, 2}, Matrix{{3, 4, 0, 0}}, {});
  CHECK(largest_difference(upright.coefficients.dense(2), Matrix{{2.4F, 3.2F}}) < 1e-3);
  // Under E1, minimising (10 - 2 s)² / 2 + s gives s = 4.75.
  const auto lasso = solve(device, {Matrix{{2, 0}}, 1}, Matrix{{10, 1}}, {.energy = Energy::e1});
  CHECK(lasso.coefficients.dense(1)(0, 0) == Approx(4.75).margin(1e-3));
}

TEST_CASE("solver: codes are certified for any group size, shape and energy") {
  const size_t size = GENERATE(1, 2, 3, 4, 7, 8);
  const size_t groups = GENERATE(3, 37, 70);
  const Energy energy = GENERATE(Energy::e2, Energy::e1);
  CAPTURE(size, groups, energy);
  check_certified({unit_rows(random_matrix(groups * size, 45, groups)), size},
                  random_matrix(19, 45, size), {.lambda = 0.7, .energy = energy});
}

TEST_CASE("solver: the splitting alone comes near the optimum, in both of its forms") {
  const size_t size = GENERATE(1, 3);
  const Dictionary dictionary{unit_rows(random_matrix(48 * size, 49, 1)), size};
  const Matrix samples = scaled(random_matrix(9, 49, 2), 4);
  const subspace::PackedBasis packed(subspace::Basis(dictionary, Energy::e2));
  Matrix correlations = uninitialized(9, packed.width);
  multiply(samples, transposed(packed.rows), correlations);
  const auto exact = solve("cpu", dictionary, samples, {.tolerance = 1e-4}).reports;
  for_each_simd_level([&] {
    Matrix u = random_matrix(9, packed.width, 3);
    std::vector<subspace::Descent> work;
    for (size_t i = 0; i < 9; ++i)
      work.push_back({&correlations(i, 0), nullptr, &u(i, 0),
                      static_cast<float>(squared_length(row(samples, i)))});
    const float rho = subspace::Splitting::rho_for(packed, work);
    CHECK(rho == 0.25F);
    subspace::Splitting(packed, rho).approach(work, 1e-3F);
    Matrix residuals = samples;
    multiply(u, packed.rows, residuals, -1, 1);
    for (size_t i = 0; i < 9; ++i) {
      work[i].correlations = &correlations(i, 0);
      CHECK(squared_length(row(residuals, i)) / 2 + subspace::gap_terms(packed, work[i]).penalty ==
            Approx(exact[i].energy).epsilon(2e-4));
    }
  });
}

TEST_CASE("solver: rounding does not move the point at which the splitting comes to rest") {
  const Dictionary dictionary{unit_rows(random_matrix(128, 64, 1)), 2};
  const subspace::PackedBasis packed(subspace::Basis(dictionary, Energy::e2));
  const Matrix sample = scaled(random_matrix(1, 64, 2), 20);
  Matrix start = uninitialized(1, packed.width);
  multiply(sample, transposed(packed.rows), start);
  for_each_simd_level([&] {
    Matrix u = zeros(1, packed.width);
    const std::array work{subspace::Descent{start.data(), nullptr, u.data(), 0}};
    subspace::Splitting(packed, 0.0625F).approach(work, 1e-4F);
    Matrix residual = sample;
    multiply(u, packed.rows, residual, -1, 1);
    Matrix correlations = uninitialized(1, packed.width);
    multiply(residual, transposed(packed.rows), correlations);
    // At the optimum the largest correlation is λ. Rounding the first changes would add 0.4 to it.
    const float worst =
        subspace::gap_terms(packed, {start.data(), correlations.data(), u.data(), 0}).worst;
    CHECK(std::sqrt(worst) == Approx(1).margin(0.01));
  });
}

TEST_CASE("solver: a code that is not a number is not certified") {
  const subspace::Standard standard{1, 1e-3F, 1};
  CHECK(subspace::judge({.penalty = 2, .alignment = 2, .worst = 1}, 1, 9, 1, standard).certified);
  CHECK(
      !subspace::judge({.penalty = 2, .alignment = NAN, .worst = 1}, 1, 9, 1, standard).certified);
}

TEST_CASE("solver: L-BFGS gives sparse, certified codes of the same energy") {
  const size_t size = GENERATE(1, 2, 3);
  const SolverOptions options{
      .lambda = 0.7, .energy = GENERATE(Energy::e2, Energy::e1), .tolerance = GENERATE(1e-3, 1e-4)};
  CAPTURE(size, options.energy, options.tolerance);
  Dictionary dictionary{scaled(random_matrix(30 * size, 25, size), 0.2F, 0.05F), size};
  std::ranges::copy(row(dictionary.atoms, 0), row(dictionary.atoms, 1).begin());
  std::ranges::fill(row(dictionary.atoms, 5), 0);
  Matrix samples = random_matrix(12, 25, 9);
  std::ranges::fill(row(samples, 3), 0);
  const auto smoothed = subspace::lbfgs_solver().make(dictionary, options)->solve(samples);
  const auto greedy = solve("cpu", dictionary, samples, options);
  const Certificate truth =
      certify(dictionary, samples, smoothed.coefficients.dense(30 * size), options);
  CHECK(truth.worst_gap <= options.tolerance);
  CHECK(std::ranges::all_of(smoothed.reports, &subspace::SampleReport::certified));
  CHECK(truth.mean_energy ==
        Approx(
            certify(dictionary, samples, greedy.coefficients.dense(30 * size), options).mean_energy)
            .epsilon(options.tolerance));
  CHECK(smoothed.coefficients.values.size() ==
        Approx(greedy.coefficients.values.size()).epsilon(0.1));
}

TEST_CASE_METHOD(Workspace, "solver: a user's own is chosen by name, and its codes are judged") {
  const auto idle = [](const subspace::Basis& /*basis*/) {
    return [](const subspace::Attempt& /*attempt*/) {};
  };
  registry = builtin_nodes({subspace::solver_from_steps("idle", idle)});
  put("x.npy", Matrix{{3, 4}, {0.1F, 0}});
  put("d.npy", Matrix{{1, 0}, {0, 1}});
  const std::string nodes =
      R"("x": {"type": "load_vectors", "path": "x.npy"}, "d": {"type": "load_dictionary", "path": "d.npy"},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "d", "solver": "idle"})";
  CHECK(run(nodes).summary("codes")["unconverged"] == 1);
  check_mentions(failure<ConfigError>(nodes, {"codes.solver=other"}),
                 {"coordinate or lbfgs or idle"});
}

TEST_CASE("solver: wide dictionaries and the largest groups are certified") {
  const size_t size = GENERATE(1, 2, 64);
  check_certified({random_matrix(2304, 130, 1), size}, random_matrix(3, 130, 2), {.lambda = 1.5});
}

TEST_CASE("solver: awkward dictionaries and samples are certified") {
  const size_t size = GENERATE(1, 2, 3);
  const Energy energy = GENERATE(Energy::e2, Energy::e1);
  CAPTURE(size, energy);
  Dictionary dictionary{unit_rows(random_matrix(60, 24, 5)), size};
  Matrix& atoms = dictionary.atoms;
  Matrix samples = random_matrix(12, 24, 6);
  const auto blend = [&](size_t to, size_t from, float keep, float take) {
    for (size_t j = 0; j < 24; ++j) atoms(to, j) = keep * atoms(to, j) + take * atoms(from, j);
  };
  SECTION("duplicate and zero atoms, zero samples and a sample that is an atom") {
    blend(1, 0, 0, -2);
    for (size_t i = 6; i < 12; ++i) blend(i + 6, i, 0, 1);
    for (size_t i = 24; i < 31; ++i) blend(i, 0, 0, 0);
    std::ranges::fill(row(samples, 0), 0);
    for (size_t j = 0; j < 24; ++j) samples(1, j) = 9 * atoms(6, j);
  }
  SECTION("nearly parallel atoms of very different lengths") {
    for (size_t i = 1; i < 60; i += 2) blend(i, i - 1, 0.02F, 1);
    for (size_t i = 0; i < 60; ++i) blend(i, i, 0, std::pow(3.0F, static_cast<float>(i % 5) - 2));
  }
  SECTION("atoms and samples that share a large mean") {
    atoms = unit_rows(scaled(atoms, 1, 0.4F));
    samples = scaled(samples, 1, 3);
  }
  check_certified(dictionary, samples, {.lambda = 0.5, .energy = energy});
}

TEST_CASE("solver: any scale, a small lambda and a tight tolerance are certified") {
  const Dictionary dictionary{random_matrix(64, 32, 1), 2};
  const Matrix samples = random_matrix(300, 32, 2);
  const float unit = GENERATE(1e-20F, 1e20F);
  check_certified(dictionary, scaled(samples, unit), {.lambda = unit});
  check_certified(dictionary, rows_of(samples, 0, 5), {.lambda = 0.02});
  check_certified(dictionary, rows_of(samples, 0, 20), {.tolerance = 2e-5});
}

TEST_CASE("solver: what float32 cannot certify is not called certified") {
  const std::string device = GENERATE(from_range(devices()));
  const Dictionary dictionary{random_matrix(32, 16, 1), 2};
  const Matrix samples = random_matrix(4, 16, 2);
  const auto reports = solve(device, dictionary, samples, {.lambda = 1e-7}).reports;
  CHECK(std::ranges::none_of(reports, &subspace::SampleReport::certified));
  check_mentions(
      message_of<DataError>([&] { solve(device, dictionary, scaled(samples, 1e20F), {}); }),
      {"normalize"});
}

TEST_CASE("solver: the reference workload is certified") {
  const auto folder = public_data("reference");
  if (!folder) return;
  const Matrix samples = read_matrix(*folder / "patches_held_out.npy");
  const Matrix atoms = read_matrix(*folder / "dictionary_groups_of_2.npy");
  CHECK(check_certified({atoms, 2}, samples, {}).mean_energy == Approx(64.01).margin(0.01));
  for (const size_t size : {1, 3, 4}) {
    check_certified({rows_of(atoms, 0, 504), size}, rows_of(samples, 0, 200), {});
  }
}

}  // namespace
}  // namespace sparseflow::test
