#include <algorithm>

#include "nodes/builtin.hpp"
#include "nodes/subspace/cuda/backend.hpp"
#include "nodes/subspace/solver.hpp"

namespace sparseflow {
namespace {

Coder::Result summarize(subspace::Solution solution) {
  Coder::Result result;
  double energy = 0;
  double active = 0;
  double worst_gap = 0;
  double unconverged = 0;
  for (const subspace::SampleReport& report : solution.reports) {
    energy += report.energy;
    active += report.active_groups;
    worst_gap = std::max<double>(worst_gap, report.gap);
    unconverged += report.certified ? 0 : 1;
    result.codes.errors.push_back(report.error);
  }
  const auto count = static_cast<double>(solution.reports.size());
  result.figures = {energy / count, active / count, worst_gap, unconverged};
  result.codes.coefficients = std::move(solution.coefficients);
  result.codes.on_device = std::move(solution.on_device);
  return result;
}

class SubspaceInfer final : public Coder {
 public:
  explicit SubspaceInfer(Setup& setup)
      : options_{setup.params().number("lambda"),
                 setup.params().text("energy") == "E1" ? subspace::Energy::e1
                                                       : subspace::Energy::e2,
                 setup.params().number("tolerance")},
        cuda_(setup.params().text("device") == "cuda"),
        download_(setup.others_read),
        keep_on_device_(setup.learner_reads) {
    if (options_.tolerance < 1e-5 || options_.tolerance >= 1) {
      throw ConfigError(
          "\"tolerance\" is {}, but must be below 1 and at least 1e-5, which is what float32 can "
          "certify",
          options_.tolerance);
    }
    if (cuda_) subspace::require_cuda(setup.dictionary.atoms, setup.dictionary.group_size);
    setup.waits = cuda_;
  }

  Encode bind(const DictionaryPtr& dictionary) const override {
    const std::shared_ptr solver = cuda_ ? subspace::cuda_solver(*dictionary, options_, download_)
                                         : subspace::coordinate_solver(*dictionary, options_);
    return [this, solver](const Vectors& batch) {
      subspace::Solution solution = solver->solve(batch.values);
      if (!keep_on_device_) solution.on_device.reset();
      return summarize(std::move(solution));
    };
  }

 private:
  subspace::SolverOptions options_;
  bool cuda_;
  bool download_;
  bool keep_on_device_;
};

}  // namespace

NodeType subspace_infer_type() {
  return {
      .name = "subspace_infer",
      .help = "Finds each vector's group-sparse code, certified by the duality gap.",
      .inputs = {Kind::vectors},
      .output = Kind::codes,
      .needs_dictionary = true,
      .params =
          {Param::positive("lambda", "The weight of the sparsity penalty.")
               .with_default(1.0)
               .inherited(),
           Param::choice("energy", {"E2", "E1"},
                         "E2 penalises each group's part of the reconstruction, E1 its "
                         "coefficients.")
               .with_default("E2")
               .inherited(),
           Param::choice("solver", {"coordinate"}, "The optimiser.").with_default("coordinate"),
           Param::positive("tolerance", "The relative duality gap that every vector must reach.")
               .with_default(1e-3),
           batch_param(), lag_param(),
           Param::choice("device", {"cpu", "cuda"},
                         "Where it runs, and with it the learner that it feeds. A GPU wants "
                         "batches of thousands.")
               .with_default("cpu")},
      .figures =
          {{"energy", Figure::Total::mean, "The mean energy."},
           {"active_groups", Figure::Total::mean, "The mean number of groups in a code."},
           {"worst_gap", Figure::Total::max, "The largest relative duality gap."},
           {"unconverged", Figure::Total::sum, "Vectors that missed the tolerance.",
            "codes missed the tolerance; whiten or normalize the vectors, or raise lambda or "
            "tolerance"}},
      .create = construct<SubspaceInfer>};
}

}  // namespace sparseflow
