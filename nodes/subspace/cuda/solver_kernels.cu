#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cub/block/block_scan.cuh>

#include "nodes/subspace/cuda/kernels.hpp"

namespace sparseflow::subspace::cuda {
namespace {

namespace cg = cooperative_groups;

/// Combines one value from each of the block's threads, in a fixed order, and gives all the result.
/// Zero must be neutral. The block must synchronise once more before its next call with the same
/// type.
template <class T, class Combine>
__device__ T combine(T value, Combine operation) {
  __shared__ T parts[kMaxThreads / 32];
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  value = cg::reduce(warp, value, operation);
  if (blockDim.x == 32) {
    __syncwarp();
    return value;
  }
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = value;
  __syncthreads();
  return cg::reduce(warp, threadIdx.x % 32 < blockDim.x / 32 ? parts[threadIdx.x % 32] : T{},
                    operation);
}

template <class T, class Combine = cg::plus<T>>
__device__ T total(T value, Combine operation = {}) {
  value = combine(value, operation);
  __syncthreads();
  return value;
}

/// For values that are never subnormal, which `rsqrtf` spends four more instructions on.
__device__ float inverse_root(float value) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

/// One sample, worked by one thread block. Each step moves the single worst group, and one sweep
/// then updates the correlations and finds the next. `kFixed` is the group size, or 0 for any.
///
/// A thread owns a few runs of four groups, so that it reads Gram rows 16 bytes at a time. Steps
/// are rounded to 8 bits, with which one instruction multiplies and adds two 16-bit Gram entries.
template <int kFixed>
class Sample {
 public:
  __device__ Sample(const Problem& problem, const Pass& pass, float* shared)
      : problem_(problem),
        pass_(pass),
        slots_(blockDim.x * kOwned),
        index_(pass.open[blockIdx.x]),
        masks_(reinterpret_cast<int*>(shared)),
        u_(shared + slots_),
        shared_c_(u_ + size() * slots_) {}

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
  static constexpr int kOwned = groups_per_thread(kFixed);
  /// A score's low bits say whose it is: the thread, then which of its groups.
  static constexpr int kOwnerBits = kMaxThreads * kOwned - 1;
  /// A step's length once rounded. Its products then stay within the 2²² that `kFloatBase` allows.
  static constexpr float kStepLength = 120;
  /// An integer added to this float's bits is added to its value, which saves a slow conversion.
  static constexpr float kFloatBase = 0x1.8p23F;

  /// What a group's owner tells the block about its step.
  struct alignas(8) Step {
    float unit;  ///< Of a product of a rounded step and a Gram entry.
    int pairs[(kMost + 1) / 2];
  };

  __device__ int size() const { return kFixed > 0 ? kFixed : problem_.group_size; }
  __device__ int pairs() const { return (size() + 1) / 2; }
  __device__ static int group_of(int thread, int owned) {
    return (owned / 4 * blockDim.x + thread) * 4 + owned % 4;
  }
  __device__ static int group(int owned) { return group_of(threadIdx.x, owned); }
  /// Where member m of a group is in a matrix with a row for every sample.
  __device__ size_t entry(int g, int m) const {
    return static_cast<size_t>(index_) * problem_.atoms() + g * size() + m;
  }

  __device__ float& c(int m, int owned) {
    return kFixed > 0 ? own_c_[m][owned]
                      : shared_c_[(m * kOwned + owned) * blockDim.x + threadIdx.x];
  }

  /// Returns the number of active groups.
  __device__ std::uint32_t load() {
    const float* correlations =
        pass_.correlations + static_cast<size_t>(blockIdx.x) * problem_.atoms();
    std::uint32_t count = 0;
#pragma unroll
    for (int owned = 0; owned < kOwned; ++owned) {
      const int g = group(owned);
      const bool real = g < problem_.groups;
      bool active = false;
      for (int m = 0; m < size(); ++m) {
        c(m, owned) = real ? correlations[g * size() + m] : 0;
        u_[m * slots_ + g] = real ? pass_.coefficients[entry(g, m)] : 0;
        active |= u_[m * slots_ + g] != 0;
      }
      floors_[owned] = real ? problem_.limits[g] * problem_.limits[g] : 1;
      // Puts the owner in a score's low bits, and clears an active group's sign.
      masks_[g] = ((active ? INT_MAX : -1) & ~kOwnerBits) | (threadIdx.x * kOwned + owned);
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

  __device__ GapTerms measure() {
    GapTerms terms;
#pragma unroll
    for (int owned = 0; owned < kOwned; ++owned) {
      float u_square = 0;
      float c_square = 0;
      for (int m = 0; m < size(); ++m) {
        const float u = u_[m * slots_ + group(owned)];
        u_square += u * u;
        c_square += c(m, owned) * c(m, owned);
        terms.alignment += u * c(m, owned);
        if (u != 0) terms.explained += u * pass_.start_correlations[entry(group(owned), m)];
      }
      terms.penalty += sqrtf(u_square * floors_[owned]);
      terms.worst = fmaxf(terms.worst, c_square / floors_[owned]);
    }
    return {total(terms.penalty), total(terms.alignment), total(terms.worst, cg::greater<float>()),
            total(terms.explained)};
  }

  __device__ void descend(float square) {
    __shared__ Step step;
    Pace pace(problem_.standard, problem_.groups, pass_.earlier_descents);
    int worst = sweep(0, {});
    do {
      const unsigned thread = (worst & kOwnerBits) / kOwned;
      const unsigned owned = worst & (kOwned - 1);
      const int g = group_of(thread, owned);
      if (threadIdx.x == thread) take_step(g, owned, pace, step);
      __syncthreads();
      worst = sweep(g, step);
    } while (!pace.finished(1, __int_as_float(worst), square, [this] { return measure(); }));
  }

  /// `value(owned)`, for a number that is not known at compile time: registers have no addresses.
  template <int kFirst = 0, int kCount = kOwned, class Value>
  __device__ static float select(unsigned owned, Value value) {
    if constexpr (kCount == 1) {
      return value(kFirst);
    } else {
      const float low = select<kFirst, kCount / 2>(owned, value);
      const float high = select<kFirst + kCount / 2, kCount / 2>(owned, value);
      return (owned & kCount / 2) != 0 ? high : low;
    }
  }

  __device__ void take_step(int g, unsigned owned, const Pace& pace, Step& step) {
    const int old_mask = masks_[g];
    const float reach = old_mask >= 0 ? pace.reach(true) : 1;
    float u[kMost];
    float change[kMost];
    float square = 1e-30F;
    for (int m = 0; m < size(); ++m) {
      u[m] = u_[m * slots_ + g];
      change[m] = u[m] + reach * select(owned, [&](int k) { return c(m, k); });
      square += change[m] * change[m];
    }
    const float factor = fmaxf(0, 1 - reach * __ldg(problem_.limits + g) * inverse_root(square));
    square = 1e-30F;
    for (int m = 0; m < size(); ++m) {
      change[m] = factor * change[m] - u[m];
      square += change[m] * change[m];
    }
    const float inverse_length = inverse_root(square);
    const float unit = square * inverse_length * (1 / kStepLength);
    // A rounded step to zero leaves a trace, which later steps shrink until it can be dropped.
    const bool drop = factor == 0 && unit < 2e-5F;
    for (int pair = 0; pair < pairs(); ++pair) {
      int bytes[2] = {};
      for (int m = 2 * pair; m < min(2 * pair + 2, size()); ++m) {
        const float rounded = change[m] * (inverse_length * kStepLength) + kFloatBase;
        u_[m * slots_ + g] = drop ? 0 : u[m] + unit * (rounded - kFloatBase);
        bytes[m % 2] = __float_as_int(rounded);
      }
      step.pairs[pair] = __byte_perm(bytes[0], bytes[1], 0x40);
    }
    step.unit = unit * (1 / kGramUnit);
    masks_[g] = drop ? old_mask | INT_MIN : old_mask & INT_MAX;
  }

  /// Returns the worst group's violation as bits, with its owner in the low ones.
  __device__ int sweep(int stepped, const Step& step) {
    const unsigned runs = slots_ / 4;
    const int4* rows = reinterpret_cast<const int4*>(problem_.gram) +
                       (stepped * pairs() * size() * runs + threadIdx.x);
    int worst = 0;
#pragma unroll
    for (int first = 0; first < kOwned; first += 4) {
      float excess[4];
      for (int k = 0; k < 4; ++k) excess[k] = -floors_[first + k];
      for (int m = 0; m < size(); ++m) {
        int sums[4];
        for (int& sum : sums) sum = __float_as_int(kFloatBase);
        for (int pair = 0; pair < pairs(); ++pair) {
          const int4 loaded = __ldg(rows + ((pair * size() + m) * runs + first / 4 * blockDim.x));
          const int words[] = {loaded.x, loaded.y, loaded.z, loaded.w};
          for (int k = 0; k < 4; ++k) sums[k] = __dp2a_lo(words[k], step.pairs[pair], sums[k]);
        }
        for (int k = 0; k < 4; ++k) {
          const float value = c(m, first + k) -= step.unit * (__int_as_float(sums[k]) - kFloatBase);
          excess[k] += value * value;
        }
      }
      const int4 loaded = *reinterpret_cast<const int4*>(masks_ + group(first));
      const int masks[] = {loaded.x, loaded.y, loaded.z, loaded.w};
      for (int k = 0; k < 4; ++k)
        worst = max(worst, (__float_as_int(excess[k]) | kOwnerBits) & masks[k]);
    }
    return combine(worst, cg::greater<int>());
  }

  /// Writes the code in float32, and moves the coefficients to exactly that code.
  __device__ void settle() const {
    for (int g = threadIdx.x; g < problem_.groups; g += blockDim.x) {
      float u[kMost];
      float code[kMost];
      for (int m = 0; m < size(); ++m) code[m] = u[m] = u_[m * slots_ + g];
      if (masks_[g] >= 0) {
        const double lambda = problem_.standard.lambda;
        map_group(u, problem_.to_atoms + g * size() * size(), size(), lambda, code);
        map_group(code, problem_.from_atoms + g * size() * size(), size(), 1 / lambda, u);
      }
      for (int m = 0; m < size(); ++m) {
        pass_.codes[entry(g, m)] = code[m];
        pass_.coefficients[entry(g, m)] = u[m];
      }
    }
  }

  const Problem& problem_;
  const Pass& pass_;
  int slots_;
  std::uint32_t index_;
  int* masks_;
  float* u_;
  float* shared_c_;
  float own_c_[kFixed > 0 ? kFixed : 1][kOwned];
  float floors_[kOwned];  ///< Each owned group's limit².
};

template <int kFixed>
__global__ void __launch_bounds__(kMaxThreads)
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
      word |= (__float2int_rn(value * kGramUnit) & 0xffffU) << (16 * half);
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

/// One block, which keeps the order, so that the next products see the same rows in every run.
__global__ void keep_open_kernel(std::uint32_t* open, int count, const SampleReport* reports,
                                 int* kept) {
  using Scan = cub::BlockScan<int, kMaxThreads>;
  __shared__ Scan::TempStorage storage;
  int written = 0;
  for (int first = 0; first < count; first += kMaxThreads) {
    const bool inside = first + threadIdx.x < count;
    const std::uint32_t sample = inside ? open[first + threadIdx.x] : 0;
    const int stays = inside && !reports[sample].settled;
    int before = 0;
    int all = 0;
    Scan(storage).ExclusiveSum(stays, before, all);
    __syncthreads();
    if (stays) open[written + before] = sample;
    written += all;
  }
  if (threadIdx.x == 0) *kept = written;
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
  kernel<<<pass.count, problem.threads(), problem.shared_bytes(), cudaStreamPerThread>>>(problem,
                                                                                         pass);
}

void keep_open(const Pass& pass, int* kept) {
  keep_open_kernel<<<1, kMaxThreads, 0, cudaStreamPerThread>>>(pass.open, pass.count, pass.reports,
                                                               kept);
}

void compress_codes(const Problem& problem, const float* codes, size_t rows,
                    const std::uint64_t* offsets, std::uint32_t* columns, float* values) {
  compress_kernel<<<rows, 32, 0, cudaStreamPerThread>>>(problem, codes, offsets, columns, values);
}

}  // namespace sparseflow::subspace::cuda
