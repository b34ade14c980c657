#pragma once

// The scalar mathematics of the subspace model, which the CPU and the GPU share. Samples are
// divided by λ first, so the penalty on group g is `limit[g]` times the length of its coefficients.

#include <cmath>
#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define SPARSEFLOW_ANYWHERE __host__ __device__ inline
#else
#define SPARSEFLOW_ANYWHERE inline
#endif

namespace sparseflow::subspace {

constexpr std::size_t kMaxGroupSize = 64;

/// A Gram entry of 1 in 16 bits, with room for rounding.
constexpr float kGramUnit = 32760;

/// The sums over groups that give the duality gap, for coefficients u and correlations c = Q r.
struct GapTerms {
  float penalty = 0;    ///< Σ limit ‖u_g‖
  float alignment = 0;  ///< u · c
  float worst = 0;      ///< max ‖c_g‖² / limit²
  float explained = 0;  ///< u · Q x
};

/// (primal - dual) / primal, at the dual point θ = α r with the largest feasible α ≤ 1. A NaN
/// stays one, and so certifies nothing.
SPARSEFLOW_ANYWHERE float relative_gap(const GapTerms& terms, float residual_square) {
  const float alpha = terms.worst > 1 ? 1 / sqrtf(terms.worst) : 1;
  const float gap =
      terms.penalty - alpha * terms.alignment + 0.5F * (1 - alpha) * (1 - alpha) * residual_square;
  return gap <= 0 ? 0 : gap / (0.5F * residual_square + terms.penalty);
}

/// What the exact check makes of a sample.
struct SampleReport {
  double energy = 0;
  float error = 0;  ///< The residual's length.
  float gap = 0;
  std::uint32_t active_groups = 0;
  bool certified = false;
  bool settled = false;  ///< Certified, or as close as float32 can tell.
};

/// What every sample of a solve is held to.
struct Standard {
  double lambda;
  float tolerance;
  float smallest_limit;
};

/// A sample is certified only if its gap is under the tolerance by more than float32 could have
/// moved it.
SPARSEFLOW_ANYWHERE SampleReport judge(const GapTerms& terms, double residual_square,
                                       float sample_square, std::uint32_t active_groups,
                                       const Standard& standard) {
  const double energy = 0.5 * residual_square + terms.penalty;
  const float gap = relative_gap(terms, static_cast<float>(residual_square));
  const float share = terms.penalty > 0 ? static_cast<float>(terms.penalty / energy) : 0;
  const float rounding = share * (1e-6F + 2.4e-7F * sqrtf(sample_square) / standard.smallest_limit);
  const bool certified = gap + rounding <= standard.tolerance;
  return {standard.lambda * standard.lambda * energy,
          static_cast<float>(standard.lambda * sqrt(residual_square)),
          gap,
          active_groups,
          certified,
          certified || (2 * rounding > standard.tolerance && gap <= rounding)};
}

/// The exact check sends a sample back at most this often.
constexpr int kMaxDescents = 64;

/// Steers one descent: how far its steps go, and when it ends.
///
/// A descent always steps the groups with the worst violation: how far ‖c_g‖² is from limit², or
/// for an inactive group above it. That needs no square root, and the gap is proportional to it, so
/// the gap itself is only looked at when the violation predicts success.
class Pace {
 public:
  Pace() = default;
  /// A descent works on a 16-bit Gram matrix, so it aims under the tolerance, and lower each time
  /// that the exact check has sent it back.
  SPARSEFLOW_ANYWHERE Pace(const Standard& standard, std::size_t groups, int earlier_descents)
      : target_(standard.tolerance * (earlier_descents == 0   ? 0.88F
                                      : earlier_descents == 1 ? 0.7F
                                                              : 0.4F)),
        unit_(standard.smallest_limit * standard.smallest_limit),
        threshold_(3.2F * target_ * unit_),
        most_steps_(4096 + 64 * static_cast<int>(groups)) {}

  /// Once the first groups have entered, an active group's step overshoots its own optimum.
  SPARSEFLOW_ANYWHERE float reach(bool active) const {
    return 1 + static_cast<float>(active) * (steps_ < 24 ? 0 : 0.45F);
  }

  /// Counts `steps` more, and says whether to stop. `measure()` gives the GapTerms.
  template <class Measure>
  SPARSEFLOW_ANYWHERE bool finished(int steps, float violation, float sample_square,
                                    Measure measure) {
    steps_ += steps;
    if (steps_ >= most_steps_) return true;
    if (violation > threshold_) return false;
    // No residual is at hand, but ‖r‖² = ‖x‖² - u · Q x - u · c.
    const GapTerms terms = measure();
    const float gap =
        relative_gap(terms, fmaxf(0, sample_square - terms.explained - terms.alignment));
    // With no violation left, only the exact correlations can show what remains.
    if (gap <= target_ || violation < 1e-7F * unit_) return true;
    threshold_ = violation * fminf(0.9F, fmaxf(0.25F, target_ / gap));
    return false;
  }

 private:
  float target_ = 0;
  float unit_ = 0;
  float threshold_ = 0;
  int most_steps_ = 0;
  int steps_ = 0;
};

/// out = factor · in · matrix, for one group's n coefficients and its n × n matrix.
SPARSEFLOW_ANYWHERE void map_group(const float* in, const double* matrix, std::size_t n,
                                   double factor, float* out) {
  for (std::size_t j = 0; j < n; ++j) {
    double sum = 0;
    for (std::size_t i = 0; i < n; ++i) sum += in[i] * matrix[i * n + j];
    out[j] = static_cast<float>(factor * sum);
  }
}

/// Diagonalises the symmetric n × n matrix `a` by Jacobi rotations. Its diagonal ends as the
/// eigenvalues, and the rows of `vectors` as the eigenvectors.
SPARSEFLOW_ANYWHERE void diagonalize(double* a, double* vectors, std::size_t n) {
  for (std::size_t i = 0; i < n * n; ++i) vectors[i] = i % (n + 1) == 0 ? 1 : 0;
  const auto rotate = [n](double* x, double* y, std::size_t stride, double cosine, double sine) {
    for (std::size_t k = 0; k < n * stride; k += stride) {
      const double old = x[k];
      x[k] = cosine * old - sine * y[k];
      y[k] = sine * old + cosine * y[k];
    }
  };
  bool rotated = true;
  for (int sweep = 0; sweep < 30 && rotated; ++sweep) {
    rotated = false;
    for (std::size_t p = 0; p < n; ++p) {
      for (std::size_t q = p + 1; q < n; ++q) {
        const double off = a[p * n + q];
        if (fabs(off) <= 1e-15 * (fabs(a[p * n + p]) + fabs(a[q * n + q]))) continue;
        rotated = true;
        const double half = 0.5 * (a[q * n + q] - a[p * n + p]);
        const double tangent = off / (half + copysign(sqrt(half * half + off * off), half));
        const double cosine = 1 / sqrt(1 + tangent * tangent);
        rotate(a + p * n, a + q * n, 1, cosine, tangent * cosine);
        rotate(a + p, a + q, n, cosine, tangent * cosine);
        rotate(vectors + p * n, vectors + q * n, 1, cosine, tangent * cosine);
      }
    }
  }
}

/// Given `gram` = T Tᵀ, sets `mixing` so that `mixing` T is the nearest matrix to T with
/// orthonormal rows. False if T has no full rank. `gram` and `vectors` are overwritten; all are n ×
/// n.
SPARSEFLOW_ANYWHERE bool polar_mixing(double* gram, double* vectors, double* mixing,
                                      std::size_t n) {
  double trace = 0;
  for (std::size_t i = 0; i < n; ++i) trace += gram[i * (n + 1)];
  diagonalize(gram, vectors, n);
  for (std::size_t i = 0; i < n * n; ++i) mixing[i] = 0;
  for (std::size_t k = 0; k < n; ++k) {
    if (!(gram[k * (n + 1)] > 1e-10 * trace)) return false;
    const double weight = 1 / sqrt(gram[k * (n + 1)]);
    for (std::size_t i = 0; i < n; ++i) {
      for (std::size_t j = 0; j < n; ++j) {
        mixing[i * n + j] += weight * vectors[k * n + i] * vectors[k * n + j];
      }
    }
  }
  return true;
}

/// The online rule adds this share of a group's usage times its old atoms to its target, so that a
/// direction which the codes say nothing about stays where it was.
constexpr float kInertia = 1e-4F;

}  // namespace sparseflow::subspace
