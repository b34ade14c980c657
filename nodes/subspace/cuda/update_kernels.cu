#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <algorithm>

#include "nodes/subspace/cuda/kernels.hpp"

namespace sparseflow::subspace::cuda {
namespace {

namespace cg = cooperative_groups;

__global__ void decay_kernel(float* sums, float keep, const float* added, size_t size,
                             float* diagonal) {
  const size_t row = blockIdx.x * size;
  for (size_t j = threadIdx.x; j < size; j += blockDim.x)
    sums[row + j] = keep * sums[row + j] + added[row + j];
  if (threadIdx.x == 0) diagonal[blockIdx.x] = added[row + blockIdx.x];
}

/// Corrects a block's targets for the moves of the blocks before it, and adds its own part of C Q
/// back.
__device__ void correct_targets(const Panel& panel, int first, int size) {
  float usage = 0;
  for (int i = first; i < first + size; ++i) usage += panel.products[i * panel.stride + i];
  for (int j = threadIdx.x; j < panel.dimension; j += blockDim.x) {
    for (int i = first; i < first + size; ++i) {
      const float* weights = panel.products + i * panel.stride;
      const int at = i * panel.dimension + j;
      float target = panel.targets[at] + kInertia * usage * panel.atoms[at];
#pragma unroll 8
      for (int h = 0; h < first; ++h) target -= weights[h] * panel.moves[h * panel.dimension + j];
      for (int h = first; h < first + size; ++h)
        target += weights[h] * panel.atoms[h * panel.dimension + j];
      panel.targets[at] = target;
    }
  }
}

/// One warp for each entry of the rows' Gram matrix.
__device__ void gram_of(const float* rows, int size, int dimension, double* gram) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  for (int entry = threadIdx.x / 32; entry < size * size; entry += blockDim.x / 32) {
    const float* a = rows + entry / size * dimension;
    const float* b = rows + entry % size * dimension;
    double sum = 0;
#pragma unroll 8
    for (int j = threadIdx.x % 32; j < dimension; j += 32) sum += static_cast<double>(a[j]) * b[j];
    sum = cg::reduce(warp, sum, cg::plus<double>());
    if (threadIdx.x % 32 == 0) gram[entry] = sum;
  }
}

/// The blocks depend on each other in turn, so one thread block does them all, a thread to a
/// column. `kFixed` is the block's size, or 0 for any.
template <int kFixed>
__global__ void __launch_bounds__(kMaxThreads) panel_kernel(const Panel panel) {
  extern __shared__ double shared[];
  __shared__ bool full_rank;
  const int size = kFixed > 0 ? kFixed : panel.block;
  double* gram = shared;
  double* vectors = gram + size * size;
  double* mixing = vectors + size * size;
  for (int first = 0; first < panel.rows; first += size) {
    const float* targets = panel.targets + first * panel.dimension;
    correct_targets(panel, first, size);
    __syncthreads();
    gram_of(targets, size, panel.dimension, gram);
    __syncthreads();
    if (threadIdx.x == 0) full_rank = polar_mixing(gram, vectors, mixing, size);
    __syncthreads();
    for (int j = threadIdx.x; j < panel.dimension; j += blockDim.x) {
      for (int i = 0; i < size; ++i) {
        double sum = 0;
        for (int h = 0; h < size; ++h)
          sum += mixing[i * size + h] * targets[h * panel.dimension + j];
        const int at = (first + i) * panel.dimension + j;
        const float value = full_rank ? static_cast<float>(sum) : panel.atoms[at];
        panel.moves[at] = value - panel.atoms[at];
        panel.atoms[at] = value;
      }
    }
  }
}

}  // namespace

void decay_and_add(float* sums, float keep, const float* added, size_t size, float* diagonal) {
  decay_kernel<<<size, 256, 0, cudaStreamPerThread>>>(sums, keep, added, size, diagonal);
}

void sweep_panel(const Panel& panel) {
  const auto kernel = panel.block == 1   ? panel_kernel<1>
                      : panel.block == 2 ? panel_kernel<2>
                                         : panel_kernel<0>;
  allow_all_shared_memory(reinterpret_cast<const void*>(kernel));
  const int threads = std::clamp((panel.dimension + 31) / 32 * 32, 128, kMaxThreads);
  kernel<<<1, threads, Panel::shared_bytes(panel.block), cudaStreamPerThread>>>(panel);
}

}  // namespace sparseflow::subspace::cuda
