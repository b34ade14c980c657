// The original model's way: a quasi-Newton method on the energy with sqrt(‖u_g‖² + ε²) for each
// norm. Its codes are not sparse, and their gap is in proportion to ε. So each attempt ends by
// zeroing the groups that are only held up by ε, and the next goes on with a smaller ε and without
// the groups that are far from entering.

#include <lbfgs.h>

#include <algorithm>

#include "nodes/numeric/kernels.hpp"
#include "nodes/numeric/linalg.hpp"
#include "nodes/subspace/optimizer.hpp"

namespace sparseflow::subspace {
namespace {

/// An inactive group takes part if its correlation is at least this share of its limit.
constexpr double kNearLimit = 0.9;

class SmoothedProblem {
 public:
  SmoothedProblem(const Basis& basis, ConstView gram, const Attempt& attempt)
      : size_(basis.group_size),
        epsilon_(std::max(1e-8, 0.03 * std::pow(0.25, attempt.earlier_attempts))) {
    for (size_t g = 0; g < basis.limits.size(); ++g) {
      const bool near = std::sqrt(squared_length(attempt.correlations.subspan(g * size_, size_))) >
                        kNearLimit * basis.limits[g];
      if (!near && squared_length(attempt.coefficients.subspan(g * size_, size_)) == 0) continue;
      for (size_t m = 0; m < size_; ++m) atoms_.push_back(g * size_ + m);
      limits_.resize(atoms_.size(), basis.limits[g]);
    }
    gram_ = uninitialized<double>(atoms_.size(), atoms_.size());
    double* entry = gram_.data();
    for (const size_t i : atoms_) {
      start_.push_back(attempt.coefficients[i]);
      correlations_.push_back(attempt.correlations[i]);
      for (const size_t j : atoms_) *entry++ = gram(i, j);
    }
    move_.resize(atoms_.size());
    pull_.resize(atoms_.size());
  }

  void minimize(std::span<float> coefficients) {
    const auto count = static_cast<int>(atoms_.size());
    if (count == 0) return;
    // A build of liblbfgs with SSE wants whole, aligned vectors.
    padded_ = (count + 7) / 8 * 8;
    const std::unique_ptr<double, decltype(&lbfgs_free)> u(lbfgs_malloc(padded_), lbfgs_free);
    std::fill(std::ranges::copy(start_, u.get()).out, u.get() + padded_, 0);
    lbfgs_parameter_t options;
    lbfgs_parameter_init(&options);
    options.epsilon = 0;
    options.max_iterations = 1000;
    const auto evaluate = [](void* self, const double* at, double* gradient, int /*size*/,
                             double /*step*/) {
      return static_cast<SmoothedProblem*>(self)->evaluate(at, gradient);
    };
    const auto enough = [](void* self, const double* /*at*/, const double* /*gradient*/,
                           double /*value*/, double /*length*/, double slope, double /*step*/,
                           int /*size*/, int /*iteration*/, int /*evaluations*/) {
      return slope < static_cast<SmoothedProblem*>(self)->epsilon_ ? 1 : 0;
    };
    // However it ends, the certificate decides whether there is another attempt.
    lbfgs(padded_, u.get(), nullptr, evaluate, enough, this, &options);

    std::vector<double> unused(padded_);
    this->evaluate(u.get(), unused.data());
    for (size_t first = 0; first < atoms_.size(); first += size_) {
      double square = 0;
      for (size_t i = first; i < first + size_; ++i) square += std::pow(u.get()[i] - pull_[i], 2);
      const bool active = std::sqrt(square) > limits_[first];
      for (size_t i = first; i < first + size_; ++i)
        coefficients[atoms_[i]] = active ? static_cast<float>(u.get()[i]) : 0;
    }
  }

 private:
  /// The energy less a constant. Leaves the gradient of its quadratic part in `pull_`.
  double evaluate(const double* u, double* gradient) {
    const size_t count = atoms_.size();
    for (size_t i = 0; i < count; ++i) move_[i] = u[i] - start_[i];
    multiply_symmetric(gram_, move_, pull_);
    double value = 0;
    for (size_t first = 0; first < count; first += size_) {
      double square = epsilon_ * epsilon_;
      for (size_t i = first; i < first + size_; ++i) square += u[i] * u[i];
      const double limit = limits_[first];
      const double length = std::sqrt(square);
      value += limit * length;
      for (size_t i = first; i < first + size_; ++i) {
        value += move_[i] * (0.5 * pull_[i] - correlations_[i]);
        pull_[i] -= correlations_[i];
        gradient[i] = pull_[i] + limit / length * u[i];
      }
    }
    std::fill(gradient + count, gradient + padded_, 0);
    return value;
  }

  size_t size_;
  double epsilon_;
  int padded_ = 0;
  std::vector<size_t> atoms_;
  std::vector<double> limits_;  ///< Of each atom's group.
  MatrixOf<double> gram_;
  std::vector<double> start_;
  std::vector<double> correlations_;
  std::vector<double> move_;
  std::vector<double> pull_;
};

}  // namespace

SolverType lbfgs_solver() {
  return solver_from_steps("lbfgs", [](const Basis& basis) -> Improve {
    const auto gram =
        std::make_shared<Matrix>(uninitialized(basis.rows.shape(0), basis.rows.shape(0)));
    multiply(basis.rows, transposed(basis.rows), *gram);
    return [&basis, gram](const Attempt& attempt) {
      SmoothedProblem(basis, *gram, attempt).minimize(attempt.coefficients);
    };
  });
}

}  // namespace sparseflow::subspace
