#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <algorithm>

#include "nodes/subspace/cuda/kernels.hpp"

namespace sparseflow::subspace::cuda {
namespace {

namespace cg = cooperative_groups;

constexpr int kMaxThreads = 256;
constexpr int kGramOffset = 32768;

/// Combines one value from each of the block's threads, in a fixed order, and gives all the result.
/// The block must synchronise once more before its next call with the same type.
template <class T, class Combine>
__device__ T combine(T value, Combine operation) {
  __shared__ T parts[kMaxThreads / 32];
  value = cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), value, operation);
  if (blockDim.x == 32) {
    __syncwarp();
    return value;
  }
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = value;
  __syncthreads();
  value = parts[0];
  for (int warp = 1; warp < blockDim.x / 32; ++warp) value = operation(value, parts[warp]);
  return value;
}

template <class T, class Combine = cg::plus<T>>
__device__ T total(T value, Combine operation = {}) {
  value = combine(value, operation);
  __syncthreads();
  return value;
}

/// One half of a Gram word. Its 16 bits are put into the mantissa of 2²³, since the instruction
/// that converts integers runs at an eighth of the speed.
template <int kHalf>
__device__ float gram_entry(std::uint32_t word) {
  return __uint_as_float(__byte_perm(word, 0x4b000000, kHalf == 0 ? 0x7610 : 0x7632)) -
         (0x1p23F + kGramOffset);
}

/// One sample, worked by one thread block. Each step moves the single worst group, and one sweep
/// then updates the correlations and finds the next. `kFixed` is the group size, or 0 for any.
template <int kFixed>
class Sample {
 public:
  __device__ Sample(const Problem& problem, const Pass& pass, float* shared)
      : problem_(problem),
        pass_(pass),
        slots_(problem.slots()),
        index_(pass.open[blockIdx.x]),
        row_(static_cast<size_t>(index_) * problem.atoms()),
        c_(shared),
        u_(c_ + problem.width()),
        floors_(u_ + problem.width()) {}

  __device__ void run() {
    const std::uint32_t active = load();
    const float square = pass_.squares[index_];
    const GapTerms terms = measure();
    const double residual = terms.penalty > 0 ? residual_square() : pass_.squares[index_];
    SampleReport report = judge(terms, residual, square, active, problem_.standard);
    report.settled |= pass_.earlier_descents == kMaxDescents;
    if (threadIdx.x == 0) pass_.reports[index_] = report;
    if (report.settled) return;
    descend(square);
    settle();
  }

 private:
  static constexpr int kMost = kFixed > 0 ? kFixed : kMaxGroupSize;

  __device__ int size() const { return kFixed > 0 ? kFixed : problem_.group_size; }
  __device__ int pairs() const { return (size() + 1) / 2; }

  /// Returns the number of active groups.
  __device__ std::uint32_t load() {
    const float* correlations =
        pass_.correlations + static_cast<size_t>(blockIdx.x) * problem_.atoms();
    std::uint32_t count = 0;
    for (int g = threadIdx.x; g < slots_; g += blockDim.x) {
      const bool real = g < problem_.groups;
      bool active = false;
      for (int m = 0; m < size(); ++m) {
        c_[m * slots_ + g] = real ? correlations[g * size() + m] : 0;
        u_[m * slots_ + g] = real ? pass_.coefficients[row_ + g * size() + m] : 0;
        active |= u_[m * slots_ + g] != 0;
      }
      const float limit = real ? problem_.limits[g] : 1;
      floors_[g] = active ? -limit * limit : limit * limit;
      count += active;
    }
    return total(count);
  }

  __device__ double residual_square() const {
    const float* residual = pass_.residuals + static_cast<size_t>(blockIdx.x) * problem_.dimension;
    double sum = 0;
    for (int j = threadIdx.x; j < problem_.dimension; j += blockDim.x) {
      sum += static_cast<double>(residual[j]) * residual[j];
    }
    return total(sum);
  }

  __device__ GapTerms measure() const {
    GapTerms terms;
    for (int g = threadIdx.x; g < problem_.groups; g += blockDim.x) {
      float u_square = 0;
      float c_square = 0;
      for (int m = 0; m < size(); ++m) {
        const float u = u_[m * slots_ + g];
        const float c = c_[m * slots_ + g];
        u_square += u * u;
        c_square += c * c;
        terms.alignment += u * c;
        if (u != 0) terms.explained += u * pass_.start_correlations[row_ + g * size() + m];
      }
      terms.penalty += sqrtf(u_square * fabsf(floors_[g]));
      terms.worst = fmaxf(terms.worst, c_square / fabsf(floors_[g]));
    }
    return {total(terms.penalty), total(terms.alignment), total(terms.worst, cg::greater<float>()),
            total(terms.explained)};
  }

  __device__ void descend(float square) {
    const int index_bits = (1 << (32 - __clz(slots_ - 1))) - 1;
    Pace pace(problem_.standard, problem_.groups, pass_.earlier_descents);
    float steps[kMost + 1] = {};
    int worst = sweep(0, steps, index_bits);
    // A negative score means that no group is active, and none wants to be.
    while (worst >= 0) {
      const int group = worst & index_bits;
      step(group, pace, steps);
      worst = sweep(group, steps, index_bits);
      if (pace.finished(1, __int_as_float(worst), square, [this] { return measure(); })) break;
    }
  }

  /// Every thread works out the same step, in units of the packed Gram matrix.
  __device__ void step(int group, const Pace& pace, float* steps) {
    const float floor = floors_[group];
    const float reach = pace.reach(floor < 0);
    float moved[kMost];
    float square = 1e-30F;
    for (int m = 0; m < size(); ++m) {
      steps[m] = u_[m * slots_ + group];
      moved[m] = steps[m] + reach * c_[m * slots_ + group];
      square += moved[m] * moved[m];
    }
    const float factor = fmaxf(0, 1 - reach * rsqrtf(__fdividef(square, fabsf(floor))));
    for (int m = 0; m < size(); ++m) steps[m] = (factor * moved[m] - steps[m]) * (1 / kGramUnit);
    __syncthreads();
    // Written by the thread that the sweep gives this group to.
    if (threadIdx.x != (group / 4 & (blockDim.x - 1))) return;
    for (int m = 0; m < size(); ++m) u_[m * slots_ + group] = factor * moved[m];
    floors_[group] = factor > 0 ? -fabsf(floor) : fabsf(floor);
  }

  /// Returns the worst group's violation as bits, with the group's number in the low ones.
  __device__ int sweep(int group, const float* steps, int index_bits) {
    const int quads = slots_ / 4;
    const auto* rows = reinterpret_cast<const uint4*>(problem_.gram) +
                       static_cast<size_t>(group) * pairs() * size() * quads;
    int worst = -1;
#pragma unroll 2
    for (int quad = threadIdx.x; quad < quads; quad += blockDim.x) {
      const float4 floors = reinterpret_cast<const float4*>(floors_)[quad];
      const float signed_floors[] = {floors.x, floors.y, floors.z, floors.w};
      float excess[] = {-fabsf(floors.x), -fabsf(floors.y), -fabsf(floors.z), -fabsf(floors.w)};
      for (int m = 0; m < size(); ++m) {
        float4& stored = reinterpret_cast<float4*>(c_)[m * quads + quad];
        const float4 before = stored;
        float c[] = {before.x, before.y, before.z, before.w};
        for (int pair = 0; pair < pairs(); ++pair) {
          const uint4 loaded = __ldg(rows + (pair * size() + m) * quads + quad);
          const std::uint32_t words[] = {loaded.x, loaded.y, loaded.z, loaded.w};
          for (int k = 0; k < 4; ++k) {
            c[k] -= steps[2 * pair] * gram_entry<0>(words[k]);
            if (kFixed != 1) c[k] -= steps[2 * pair + 1] * gram_entry<1>(words[k]);
          }
        }
        stored = {c[0], c[1], c[2], c[3]};
        for (int k = 0; k < 4; ++k) excess[k] += c[k] * c[k];
      }
      for (int k = 0; k < 4; ++k) {
        const int sign = __float_as_int(signed_floors[k]) & INT_MIN;
        worst = max(worst, (__float_as_int(excess[k]) & ~sign & ~index_bits) | (4 * quad + k));
      }
    }
    return combine(worst, cg::greater<int>());
  }

  /// Writes the code in float32, and moves the coefficients to exactly that code.
  __device__ void settle() const {
    for (int g = threadIdx.x; g < problem_.groups; g += blockDim.x) {
      float u[kMost];
      float code[kMost];
      for (int m = 0; m < size(); ++m) code[m] = u[m] = u_[m * slots_ + g];
      if (floors_[g] < 0) {
        const double lambda = problem_.standard.lambda;
        map_group(u, problem_.to_atoms + g * size() * size(), size(), lambda, code);
        map_group(code, problem_.from_atoms + g * size() * size(), size(), 1 / lambda, u);
      }
      for (int m = 0; m < size(); ++m) {
        pass_.codes[row_ + g * size() + m] = code[m];
        pass_.coefficients[row_ + g * size() + m] = u[m];
      }
    }
  }

  const Problem& problem_;
  const Pass& pass_;
  int slots_;
  std::uint32_t index_;
  size_t row_;
  float* c_;
  float* u_;
  float* floors_;  ///< Each group's limit², negative while the group is active.
};

template <int kFixed>
__global__ void __launch_bounds__(kMaxThreads, 4)
    refine_kernel(const Problem problem, const Pass pass) {
  extern __shared__ float4 shared[];
  Sample<kFixed>(problem, pass, reinterpret_cast<float*>(shared)).run();
}

__global__ void pack_kernel(const Problem problem, const float* gram) {
  const int group = blockIdx.x / problem.pairs();
  const int first = blockIdx.x % problem.pairs() * 2;
  for (int at = threadIdx.x; at < problem.width(); at += blockDim.x) {
    const int other = at % problem.slots();
    std::uint32_t word = 0;
    for (int half = 0; half < 2; ++half) {
      const size_t row = group * problem.group_size + first + half;
      const bool real = other < problem.groups && first + half < problem.group_size;
      const float value =
          real ? gram[row * problem.atoms() + other * problem.group_size + at / problem.slots()]
               : 0;
      word |= static_cast<std::uint32_t>(__float2int_rn(value * kGramUnit) + kGramOffset)
              << (16 * half);
    }
    problem.gram[static_cast<size_t>(blockIdx.x) * problem.width() + at] = word;
  }
}

__global__ void scale_kernel(float* matrix, size_t cols, double factor, double* squares) {
  float* row = matrix + blockIdx.x * cols;
  double sum = 0;
  for (size_t j = threadIdx.x; j < cols; j += blockDim.x) {
    const double value = row[j] * factor;
    row[j] = value;
    sum += value * value;
  }
  sum = total(sum);
  if (squares != nullptr && threadIdx.x == 0) squares[blockIdx.x] = sum;
}

__global__ void gather_kernel(const float* matrix, const std::uint32_t* chosen, size_t cols,
                              float* out) {
  const float* row = matrix + chosen[blockIdx.x] * cols;
  for (size_t j = threadIdx.x; j < cols; j += blockDim.x) out[blockIdx.x * cols + j] = row[j];
}

/// One warp a row.
__global__ void compress_kernel(const Problem problem, const float* codes,
                                const std::uint64_t* offsets, std::uint32_t* columns,
                                float* values) {
  const int size = problem.group_size;
  const float* row = codes + static_cast<size_t>(blockIdx.x) * problem.atoms();
  std::uint64_t next = offsets[blockIdx.x];
  for (int g = threadIdx.x; g < problem.slots(); g += 32) {
    bool active = false;
    for (int m = 0; m < size && g < problem.groups; ++m) active |= row[g * size + m] != 0;
    const unsigned found = __ballot_sync(~0U, active);
    const std::uint64_t at = next + size * __popc(found & ((1U << threadIdx.x) - 1));
    for (int m = 0; m < size && active; ++m) {
      columns[at + m] = g * size + m;
      values[at + m] = row[g * size + m];
    }
    next += size * __popc(found);
  }
}

constexpr int kRowThreads = 128;

}  // namespace

void pack_gram(const Problem& problem, const float* gram) {
  pack_kernel<<<problem.groups * problem.pairs(), kRowThreads, 0, cudaStreamPerThread>>>(problem,
                                                                                         gram);
}

void scale_rows(float* matrix, size_t rows, size_t cols, double factor, double* squares) {
  scale_kernel<<<rows, kRowThreads, 0, cudaStreamPerThread>>>(matrix, cols, factor, squares);
}

void gather_rows(const float* matrix, const std::uint32_t* chosen, size_t count, size_t cols,
                 float* out) {
  gather_kernel<<<count, kRowThreads, 0, cudaStreamPerThread>>>(matrix, chosen, cols, out);
}

void refine(const Problem& problem, const Pass& pass) {
  const int size = problem.group_size;
  const auto kernel = size == 1   ? refine_kernel<1>
                      : size == 2 ? refine_kernel<2>
                      : size == 4 ? refine_kernel<4>
                                  : refine_kernel<0>;
  allow_all_shared_memory(reinterpret_cast<const void*>(kernel));
  int threads = 32;
  while (threads < kMaxThreads && threads * 16 < problem.width() && threads * 4 < problem.slots())
    threads *= 2;
  kernel<<<pass.count, threads, problem.shared_bytes(), cudaStreamPerThread>>>(problem, pass);
}

void compress_codes(const Problem& problem, const float* codes, size_t rows,
                    const std::uint64_t* offsets, std::uint32_t* columns, float* values) {
  compress_kernel<<<rows, 32, 0, cudaStreamPerThread>>>(problem, codes, offsets, columns, values);
}

}  // namespace sparseflow::subspace::cuda
