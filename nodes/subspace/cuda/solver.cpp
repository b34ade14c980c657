#include <algorithm>
#include <chrono>
#include <numeric>

#include "nodes/subspace/cuda/backend.hpp"
#include "nodes/subspace/cuda/device.hpp"
#include "nodes/subspace/cuda/kernels.hpp"
#include "pipeline/error.hpp"

namespace sparseflow::subspace {
namespace {

using cuda::Array;

/// The codes of each batch that a learner on the GPU still gets, for its usage statistics.
constexpr size_t kTalliedCodes = 64;

/// The same iterative refinement as on the CPU, with the whole batch in each pass.
class CudaSolver final : public Solver {
 public:
  CudaSolver(const Basis& basis, const SolverOptions& options, bool download)
      : atoms_(basis.rows.shape(0)),
        dimension_(basis.rows.shape(1)),
        download_(download),
        rows_(Array<float>::of(basis.rows)),
        limits_(Array<float>::of(basis.limits)),
        to_atoms_(Array<double>::of(basis.to_atoms)),
        from_atoms_(Array<double>::of(basis.from_atoms)),
        problem_{static_cast<int>(basis.limits.size()),
                 static_cast<int>(basis.group_size),
                 static_cast<int>(dimension_),
                 limits_.data(),
                 to_atoms_.data(),
                 from_atoms_.data(),
                 nullptr,
                 standard_of(options, basis)},
        gram_(problem_.gram_size()) {
    problem_.gram = gram_.data();
    const Array<float> gram(atoms_ * atoms_);
    cuda::multiply(rows(), transposed(rows()), gram.view(atoms_));
    cuda::pack_gram(problem_, gram.data());
    cuda::synchronize();
  }

  Solution solve(ConstView samples) const override {
    Solution solution;
    if (samples.rows == 0) return solution;
    const auto batch = std::make_shared<cuda::Batch>();
    batch->samples = upload(samples);
    cuda::synchronize();
    const auto begin = std::chrono::steady_clock::now();
    const Array<SampleReport> reports = refine(*batch);
    batch->seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count();
    solution.reports = reports.to_vector();
    const size_t wanted = download_ ? samples.rows : std::min(samples.rows, kTalliedCodes);
    solution.coefficients = download(batch->codes, std::span(solution.reports).first(wanted));
    cuda::scale_rows(batch->codes.data(), samples.rows, atoms_, 1 / problem_.standard.lambda,
                     nullptr);
    cuda::synchronize();
    solution.on_device = batch;
    return solution;
  }

 private:
  ConstView rows() const { return rows_.view(dimension_); }

  Array<float> upload(ConstView samples) const {
    Array<float> array(samples.rows * dimension_);
    const size_t run = samples.stride == dimension_ ? samples.rows : 1;
    for (size_t i = 0; i < samples.rows; i += run) {
      cuda::copy_bytes(array.data() + i * dimension_, &samples(i, 0),
                       run * dimension_ * sizeof(float));
    }
    return array;
  }

  Array<SampleReport> refine(cuda::Batch& batch) const {
    const size_t count = batch.samples.size() / dimension_;
    const double lambda = problem_.standard.lambda;
    const Array<double> squares(count);
    cuda::scale_rows(batch.samples.data(), count, dimension_, 1 / lambda, squares.data());
    const Array<float> start_correlations(count * atoms_);
    cuda::multiply(batch.samples.view(dimension_), transposed(rows()),
                   start_correlations.view(atoms_));
    const auto coefficients = Array<float>::zeros(count * atoms_);
    batch.codes = Array<float>::zeros(count * atoms_);
    auto reports = Array<SampleReport>::zeros(count);
    std::vector<std::uint32_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    const auto open = Array<std::uint32_t>::of(all);
    check_scale(std::ranges::max(squares.to_vector()), lambda);

    cuda::Pass pass{0,
                    static_cast<int>(count),
                    open.data(),
                    batch.samples.data(),
                    start_correlations.data(),
                    squares.data(),
                    start_correlations.data(),
                    coefficients.data(),
                    batch.codes.data(),
                    reports.data()};
    const Array<float> residuals(batch.samples.size());
    const Array<float> work(coefficients.size());  // Open samples' coefficients, then correlations.
    const Array<int> kept(1);
    while (true) {
      cuda::refine(problem_, pass);
      cuda::keep_open(pass, kept.data());
      cuda::synchronize();
      kept.download(&pass.count);
      if (pass.count == 0) return reports;
      const View r = residuals.view(dimension_).row_range(0, pass.count);
      const View w = work.view(atoms_).row_range(0, pass.count);
      cuda::gather_rows(batch.samples.data(), open.data(), r.rows, r.cols, r.data);
      cuda::gather_rows(coefficients.data(), open.data(), w.rows, w.cols, w.data);
      cuda::multiply(w, rows(), r, -1, 1);
      cuda::multiply(r, transposed(rows()), w);
      pass.residuals = r.data;
      pass.correlations = w.data;
      ++pass.earlier_descents;
    }
  }

  SparseRows download(const Array<float>& codes, std::span<const SampleReport> reports) const {
    SparseRows sparse;
    for (const SampleReport& report : reports) {
      sparse.offsets.push_back(sparse.offsets.back() + report.active_groups * problem_.group_size);
    }
    const auto offsets = Array<std::uint64_t>::of(sparse.offsets);
    const Array<std::uint32_t> columns(sparse.offsets.back());
    const Array<float> values(sparse.offsets.back());
    cuda::compress_codes(problem_, codes.data(), reports.size(), offsets.data(), columns.data(),
                         values.data());
    sparse.columns = columns.to_vector();
    sparse.values = values.to_vector();
    return sparse;
  }

  size_t atoms_;
  size_t dimension_;
  bool download_;
  Array<float> rows_;
  Array<float> limits_;
  Array<double> to_atoms_;
  Array<double> from_atoms_;
  cuda::Problem problem_;
  Array<std::uint32_t> gram_;
};

}  // namespace

void require_cuda(size_t atoms, size_t group_size) {
  const size_t available = cuda::shared_memory_limit();
  cuda::Problem problem{};
  problem.groups = static_cast<int>(atoms / group_size);
  problem.group_size = static_cast<int>(group_size);
  if (problem.threads() > cuda::kMaxThreads) {
    throw ConfigError("the GPU takes at most {} groups of {}, but the dictionary has {}",
                      cuda::kMaxThreads * cuda::groups_per_thread(problem.group_size), group_size,
                      problem.groups);
  }
  const size_t needed = std::max(problem.shared_bytes(), cuda::Panel::shared_bytes(group_size));
  if (needed > available) {
    throw ConfigError("{} atoms in groups of {} need {} KiB of shared memory, but this GPU has {}",
                      atoms, group_size, needed / 1024, available / 1024);
  }
}

std::unique_ptr<Solver> cuda_solver(const Dictionary& dictionary, const SolverOptions& options,
                                    bool download) {
  require_cuda(dictionary.atoms.shape(0), dictionary.group_size);
  return std::make_unique<CudaSolver>(Basis(dictionary, options.energy), options, download);
}

}  // namespace sparseflow::subspace
