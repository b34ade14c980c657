#include <sstream>

#include "nodes/learning/tuning.hpp"
#include "nodes/subspace/tally.hpp"
#include "tests/support/certificate.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

TEST_CASE("tuning: a drifting Gabor pair gives back its parameters") {
  const double degrees = GENERATE(3, 30, 90, 125, 170);
  const double phase = GENERATE(40, 90, 150);
  const size_t channels = GENERATE(1, 3);
  CAPTURE(degrees, phase, channels);
  const double turn = 2 * std::numbers::pi;
  const double angle = degrees * turn / 360;
  Matrix pair = zeros(2, 3 * 19 * 23 * channels);
  for (size_t i = 0; i < pair.size() / channels; ++i) {
    const size_t line = i / 23;
    const size_t frame = line / 19 % 3;
    const double right = static_cast<double>(i % 23) - 12.3;
    const double up = 8.6 - static_cast<double>(line % 19);
    const double across = up * std::cos(angle) - right * std::sin(angle);
    pair.data()[i * channels + channels - 1] =
        std::exp(-(right * right + up * up) / 18) *
        std::cos(turn * (0.2 * across - 0.1 * frame + (line < 3 * 19 ? 0 : phase / 360)));
  }
  // A Gaussian envelope of width 3 halves the amplitude this far from the peak.
  const double half = std::sqrt(2 * std::log(2)) / (turn * 3);
  for (const Tuning& tuning : measure_tuning(pair, {3, 19, 23, channels})) {
    CHECK(tuning.row == Approx(8.6).margin(0.1));
    CHECK(tuning.column == Approx(12.3).margin(0.1));
    CHECK(tuning.orientation == Approx(degrees).margin(1));
    CHECK(tuning.frequency == Approx(0.2).margin(0.004));
    CHECK(tuning.bandwidth == Approx(std::log2((0.2 + half) / (0.2 - half))).margin(0.06));
    CHECK(tuning.temporal_frequency == Approx(0.1).margin(0.002));
    CHECK(tuning.phase_difference == Approx(phase).margin(1));
  }
}

TEST_CASE("tuning: what an atom lacks is left out") {
  const std::vector<Tuning> tunings = measure_tuning(Matrix{{1, 1, 1, 1}, {0, 0, 0, 0}}, {2, 2, 1});
  CHECK(tunings[0].row == 0.5);
  CHECK(tunings[0].frequency == 0);
  CHECK(std::isnan(tunings[0].orientation));
  CHECK(std::isnan(tunings[0].phase_difference));
  CHECK(std::isnan(tunings[1].row));
}

TEST_CASE("tally: usage and the histogram weigh old codes less") {
  subspace::Tally tally(2, 1);
  tally.reset(64);
  const auto add = [&](const SparseRows& codes, double keep) {
    std::vector<float> counts(tally.counts_size());
    tally.count(codes, 64, counts);
    tally.add(counts, keep);
  };
  add({{0, 1}, {0}, {-1.5F}}, 1);
  CHECK(tally.histogram_csv() == "from,to,share\n-2,-1,0.5\n-1,0,0\n0,0,0.5\n0,1,0\n1,2,0\n");
  add({{0, 1, 1}, {1}, {201}}, 0.5);
  CHECK(tally.usage() == std::vector{0.2, 0.4});
  check_mentions(tally.histogram_csv(), {"\n-2,0,0.1\n0,0,0.7\n", "\n200,202,0.2\n"});
  add({{0, 1}, {0}, {-1.5F}}, 0);
  CHECK(tally.histogram_csv() == "from,to,share\n-2,0,0.5\n0,0,0.5\n0,2,0\n");
}

struct Learning : Workspace {
  Learning() {
    put("x.npy", random_matrix(2000, 12, 1));
    put("y.npy", held_out);
  }

  const Matrix held_out = random_matrix(2100, 12, 2);
  const std::string nodes =
      R"("x": {"type": "load_vectors", "path": "x.npy"}, "y": {"type": "load_vectors", "path": "y.npy", "repeat": 1000000},
      "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model", "batch": 100, "validate": "y", "validate_every": 600},
      "model": {"type": "subspace_update", "input": "codes", "atoms": 16, "replay": 0})";
};

TEST_CASE_METHOD(Learning,
                 "validate: the first 2048 vectors are scored along the way and at the end") {
  const std::string device = GENERATE(from_range(devices()));
  standing_overrides = {"codes.device=" + device};
  const Output out = run(nodes);
  std::istringstream lines(read_file(out.folder / "metrics.jsonl"));
  std::vector<int> scored;
  for (std::string text; std::getline(lines, text);) {
    if (const Json line = parse_json(text); line.contains("held_out_energy"))
      scored.push_back(line["batch"]);
  }
  CHECK(scored == std::vector{0, 1, 2, 4, 6, 12, 18});
  const Dictionary dictionary{out.dictionary("model"), 2};
  const Matrix first = rows_of(held_out, 0, 2048);
  const Matrix codes = solve("cpu", dictionary, first, {}).coefficients.dense(16);
  CHECK(out.summary("codes")["held_out_energy"] ==
        Approx(certify(dictionary, first, codes, {}).mean_energy).epsilon(2e-4));
  int stops = 0;
  CHECK(run_in_pieces(nodes, {}, stops).results() == out.results());

  std::istringstream table(read_file(out.folder / "model/atoms.csv"));
  double usage = 0;
  for (std::string text; std::getline(table, text);) {
    double share = 0;
    usage += std::sscanf(text.c_str(), "%*d,%*d,%lf", &share) == 1 ? share / 2 : 0;
  }
  CHECK(usage ==
        Approx(out.summary("codes")["last_batch"]["active_groups"].get<double>()).epsilon(0.08));
}

TEST_CASE_METHOD(Learning, "validate: what cannot be held out is refused") {
  check_mentions(failure<ConfigError>(nodes, {"codes.validate=model"}), {"cycle"});
  put("y.npy", zeros(3, 5));
  check_mentions(failure<DataError>(nodes), {"12 values", "\"y\" gives vectors of 5"});
  put("y.npy", zeros(0, 12));
  check_mentions(failure<DataError>(nodes), {"\"codes\"", "no vectors"});
  put("y.npy", scaled(zeros(1, 12), 0, NAN));
  check_mentions(failure<DataError>(nodes), {"y.npy", "NaN"});
}

TEST_CASE_METHOD(Learning, "learning: a lambda that is too large names the largest that works") {
  const std::string energy = GENERATE("codes.energy=E2", "codes.energy=E1");
  const std::string message = failure<DataError>(nodes, {energy, "codes.lambda=100"});
  const double largest = std::stod(message.substr(message.find("about ") + 6));
  CHECK_NOTHROW(run(nodes, {energy, fmt::format("codes.lambda={}", largest)}));
  check_mentions(failure<DataError>(nodes, {energy, fmt::format("codes.lambda={}", 1.1 * largest)}),
                 {"nothing is learned"});
}

}  // namespace
}  // namespace sparseflow::test
