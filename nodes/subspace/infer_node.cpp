#include <algorithm>

#include "nodes/builtin.hpp"
#include "nodes/learning/preprocessing.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/subspace/cuda/backend.hpp"
#include "nodes/subspace/lambda.hpp"
#include "nodes/subspace/solver.hpp"

namespace sparseflow {
namespace {

constexpr size_t kSurveySamples = 4096;

double tolerance_of(Setup& setup) {
  if (!setup.params().has("tolerance"))
    setup.params().set("tolerance",
                       setup.learner_reads ? subspace::kRoughTolerance : kExactTolerance);
  return setup.params().number("tolerance");
}

Coder::Result summarize(subspace::Solution solution, const Matrix& samples) {
  if (solution.reports.size() != samples.shape(0))
    throw DataError("its solver did not report on every vector");
  Coder::Result result;
  double energy = 0;
  double active = 0;
  double worst_gap = 0;
  double unconverged = 0;
  double noise = 0;
  for (const subspace::SampleReport& report : solution.reports) {
    energy += report.energy;
    noise += std::pow(double{report.error}, 2);
    active += report.active_groups;
    worst_gap = std::max<double>(worst_gap, report.gap);
    unconverged += report.certified ? 0 : 1;
    result.codes.errors.push_back(report.error);
  }
  const auto count = static_cast<double>(solution.reports.size());
  const double snr =
      noise > 0 ? 10 * std::log10(squared_length({samples.data(), samples.size()}) / noise) : 0;
  result.figures = {energy / count, snr, active / count, worst_gap, unconverged};
  result.codes.coefficients = std::move(solution.coefficients);
  result.codes.residuals = std::move(solution.residuals);
  result.codes.on_device = std::move(solution.on_device);
  return result;
}

class SubspaceInfer final : public Coder {
 public:
  SubspaceInfer(Setup& setup, subspace::SolverType solver)
      : options_{.energy = subspace::energy_named(setup.params().text("energy")),
                 .tolerance = tolerance_of(setup),
                 .expected_samples = setup.learner_reads ? 0 : setup.input.items,
                 .residuals = setup.learner_reads},
        lambda_(setup.keep(
            [&] { return setup.params().has("lambda") ? setup.params().number("lambda") : 0; })),
        // A learner with this kind of coder has measured a left-out λ; a saved one has recorded it.
        from_learner_(*lambda_ == 0 && setup.dictionary.coder.type == setup.step.type),
        solver_(std::move(solver)),
        cuda_(setup.params().text("device") == "cuda"),
        download_(setup.others_read),
        keep_on_device_(setup.learner_reads) {
    if (options_.tolerance < 1e-5 || options_.tolerance >= 1) {
      throw ConfigError(
          "\"tolerance\" is {}, but must be below 1 and at least 1e-5, which is what float32 can "
          "certify",
          options_.tolerance);
    }
    if (cuda_ && solver_.name != "coordinate")
      throw ConfigError(R"(the solver {} runs only with "device": "cpu")", solver_.name);
    if (cuda_) subspace::require_cuda(setup.dictionary.atoms, setup.dictionary.group_size);
    setup.waits = cuda_;
    if (cuda_) {
      setup.spread = Spread::none;
      setup.undivided = "work on a GPU";
    }
    const double atoms = setup.dictionary.atoms;
    const double dimension = setup.dictionary.dimension;
    // Two copies of the atoms, and on a CPU a third and a 16-bit Gram matrix; then a block of
    // samples' vectors.
    setup.memory.bound = atoms * (8 * dimension + (cuda_ ? 0 : 4 * dimension + 2 * atoms));
    setup.memory.job = 256 * sizeof(float) * (3 * atoms + 2 * dimension);
    if (*lambda_ == 0 && !from_learner_) setup.survey = kSurveySamples;
    compare_preprocessing(setup);
  }

  bool calibrated() const override { return *lambda_ > 0 || from_learner_; }

  bool survey(const Vectors& sample) override {
    if (!calibrated()) *lambda_ = subspace::lambda_for(sample).value_or(0);
    return calibrated();
  }

  void persist_kept(Archive& archive) override {
    if (archive.since_format(4)) {
      archive("lambda", *lambda_);
    } else if (!calibrated()) {
      *lambda_ = 1;
    }
  }

  Encode bind(const DictionaryPtr& dictionary) const override {
    return bind_with(*dictionary, options_.tolerance);
  }

  Encode bind_exactly(const DictionaryPtr& dictionary) const override {
    return bind_with(*dictionary, std::min(options_.tolerance, kExactTolerance));
  }

 private:
  Encode bind_with(const Dictionary& dictionary, double tolerance) const {
    subspace::SolverOptions options = options_;
    options.tolerance = tolerance;
    options.lambda = *lambda_ > 0 ? *lambda_ : dictionary.scale;
    const std::shared_ptr solver = cuda_ ? subspace::cuda_solver(dictionary, options, download_)
                                         : solver_.make(dictionary, options);
    return [this, solver](const Vectors& batch) {
      subspace::Solution solution = solver->solve(batch.values);
      if (!keep_on_device_) solution.on_device.reset();
      return summarize(std::move(solution), batch.values);
    };
  }

  subspace::SolverOptions options_;
  std::shared_ptr<double> lambda_;  ///< As given or measured, or 0 until then.
  bool from_learner_;
  subspace::SolverType solver_;
  bool cuda_;
  bool download_;
  bool keep_on_device_;
};

}  // namespace

NodeType subspace_infer_type(const std::vector<subspace::SolverType>& more_solvers) {
  std::vector<subspace::SolverType> solvers{{"coordinate", subspace::coordinate_solver},
                                            subspace::lbfgs_solver()};
  for (const subspace::SolverType& solver : more_solvers) {
    if (std::ranges::count(solvers, solver.name, &subspace::SolverType::name) > 0) {
      throw ConfigError("the solver \"{}\" is already registered", solver.name);
    }
    solvers.push_back(solver);
  }
  return {
      .name = "subspace_infer",
      .help = "Finds each vector's group-sparse code, certified by the duality gap.",
      .inputs = {Kind::vectors},
      .output = Kind::codes,
      .needs_dictionary = true,
      .params =
          {Param::positive(
               "lambda",
               "The weight of the sparsity penalty. Default: the dictionary's own, else the "
               "typical standard deviation of a vector's values, which is 1 for standardised ones.")
               .optional()
               .formerly(1.0)
               .inherited(),
           Param::choice("energy", {"E2", "E1"},
                         "E2 penalises each group's part of the reconstruction, E1 its "
                         "coefficients.")
               .with_default("E2")
               .inherited(),
           Param::choice("solver", names_of(solvers),
                         "The optimiser. lbfgs is the original model's, and much slower.")
               .with_default("coordinate"),
           Param::positive("tolerance",
                           fmt::format("The relative duality gap that every vector must reach. "
                                       "Default: {} in a learning loop, else {}.",
                                       subspace::kRoughTolerance, kExactTolerance))
               .optional()
               .changeable(),
           batch_param(), lag_param(), validate_param(), validate_every_param(),
           Param::choice("device", {"cpu", "cuda"},
                         "Where it runs, and with it the learner that it feeds. A GPU wants "
                         "batches of thousands.")
               .with_default("cpu")},
      .figures =
          {{"energy", Figure::Total::mean, "The mean energy."},
           {"snr", Figure::Total::mean, "The vectors' power over the residuals', in decibels."},
           {"active_groups", Figure::Total::mean, "The mean number of groups in a code."},
           {"worst_gap", Figure::Total::max, "The largest relative duality gap."},
           {"unconverged", Figure::Total::sum, "Vectors that missed the tolerance.",
            "codes missed the tolerance; whiten or normalize the vectors, or raise lambda or "
            "tolerance"},
           {"held_out_energy", Figure::Total::last,
            "With validate: the mean energy of its vectors."}},
      .create = [solvers](Setup& setup) {
        const std::string& name = setup.params().text("solver");
        return std::make_unique<SubspaceInfer>(
            setup, *std::ranges::find(solvers, name, &subspace::SolverType::name));
      }};
}

}  // namespace sparseflow
