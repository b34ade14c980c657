#include "nodes/numeric/kernels.hpp"
#include "nodes/subspace/update_rule.hpp"
#include "tests/support/certificate.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

using subspace::Energy;

TEST_CASE("gradient rule: the gradient agrees with finite differences") {
  const size_t size = GENERATE(1, 2, 3);
  const subspace::SolverOptions options{.lambda = 0.4, .energy = GENERATE(Energy::e2, Energy::e1)};
  CAPTURE(size, options.energy);
  const Dictionary dictionary{scaled(random_matrix(4 * size, 7, 1), 0.5F), size};
  const Matrix samples = random_matrix(12, 7, 2);
  const SparseRows codes = solve("cpu", dictionary, samples, options).coefficients;
  REQUIRE(codes.values.size() > 6);
  const Matrix gradient = subspace::energy_gradient(dictionary.atoms, size, options.energy,
                                                    options.lambda, samples, codes);
  const auto energy = [&](size_t entry, float step) {
    Dictionary moved = dictionary;
    moved.atoms.data()[entry] += step;
    return 12 * certify(moved, samples, codes.dense(4 * size), options).mean_energy;
  };
  constexpr float kStep = 1.0F / 1024;
  for (size_t i = 0; i < gradient.size(); ++i) {
    CHECK(gradient.data()[i] ==
          Approx((energy(i, kStep) - energy(i, -kStep)) / (2 * kStep)).margin(1e-3));
  }
}

TEST_CASE_METHOD(Workspace, "gradient rule: a hand-worked step, and the rate that follows it") {
  // The atom (1, 0) codes (3, 4) as 2 and leaves (1, 4). E1's gradient is -2 (1, 4), and E2's has
  // (2, 0) more.
  put("x.npy", Matrix{{3, 4}});
  put("d.npy", Matrix{{1, 0}});
  const std::string nodes = R"("x": {"type": "load_vectors", "path": "x.npy"},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model", "lambda": 1, "tolerance": 0.001},
      "model": {"type": "subspace_update", "input": "codes", "init": "d.npy", "group_size": 1, "rule": "gradient"})";
  const Output small = run(nodes, {"codes.energy=E1"});
  CHECK(largest_difference(small.dictionary("model"), unit_rows(Matrix{{1.02F, 0.08F}})) < 1e-3);
  CHECK(small.json("model/model.json")["rate"] == Approx(0.0101));
  put("d.npy", Matrix{{1}, {0}});
  check_mentions(failure<DataError>(nodes), {"atoms_in"});
  standing_overrides = {"model.atoms_in=columns"};
  const Output large = run(nodes, {"model.rate=0.1"});
  CHECK(largest_difference(large.dictionary("model"), unit_rows(Matrix{{1, 0.8F}})) < 1e-3);
  CHECK(large.json("model/model.json")["rate"] == Approx(0.099));
  const Output more = run(nodes, {"model.init=" + (large.folder / "model").string()});
  CHECK(more.json("config.json")["nodes"]["model"]["rate"] == Approx(0.099));
  check_mentions(failure<ConfigError>(nodes, {"model.rule=online", "model.rate=1"}),
                 {"rate", "gradient rule"});
}

TEST_CASE_METHOD(Workspace, "gradient rule: E1's pairs collapse and E2's do not") {
  const std::string seed = GENERATE("seed=1", "seed=2", "seed=3");
  Pipeline pipeline(read_config(SPARSEFLOW_SOURCE_DIR "/configs/collapse.json", registry, {seed}));
  const Output out{*this / "run"};
  sparseflow::run(pipeline, {.out = out.folder});
  const auto collapsed = [&](const std::string& learner) {
    const Matrix atoms = unit_rows(out.dictionary(learner));
    double share = 0;
    for (size_t i = 0; i < 128; i += 2) {
      const double cosine = std::abs(dot(row(atoms, i), row(atoms, i + 1)));
      share += (1 - cosine) / (1 + cosine) < 0.01 ? 1.0 / 64 : 0;
    }
    CHECK(out.summary(learner)["collapsed"] == Approx(share));
    return share;
  };
  CHECK(collapsed("e1") >= 0.9);
  CHECK(collapsed("e2") <= 0.01);
}

}  // namespace
}  // namespace sparseflow::test
