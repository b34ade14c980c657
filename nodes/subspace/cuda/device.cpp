#include "nodes/subspace/cuda/device.hpp"

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "nodes/subspace/cuda/kernels.hpp"
#include "pipeline/error.hpp"

namespace sparseflow::subspace::cuda {
namespace {

void check(cudaError_t status) {
  if (status == cudaErrorMemoryAllocation) {
    throw DataError(R"(the GPU is out of memory; lower "batch" or "lag")");
  }
  if (status != cudaSuccess) throw DataError("the GPU failed: {}", cudaGetErrorString(status));
}

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw DataError("cuBLAS failed with status {}", static_cast<int>(status));
}

/// cuBLAS is opened on first use. Linking it would make every run load half a gigabyte, and fail on
/// a machine without it.
class Cublas {
  void* library_ = open();

  static void* open() {
    const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
    for (const std::string& path : {name, SPARSEFLOW_CUDA_LIBRARIES "/" + name}) {
      if (void* library = ::dlopen(path.c_str(), RTLD_LAZY)) return library;
    }
    throw ConfigError(R"("device" is "cuda", but {} is missing; add its folder to LD_LIBRARY_PATH)",
                      name);
  }

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(::dlsym(library_, name));
  }

 public:
  decltype(cublasCreate_v2)* create = find<decltype(cublasCreate_v2)>("cublasCreate_v2");
  decltype(cublasDestroy_v2)* destroy = find<decltype(cublasDestroy_v2)>("cublasDestroy_v2");
  decltype(cublasSetStream_v2)* set_stream =
      find<decltype(cublasSetStream_v2)>("cublasSetStream_v2");
  decltype(cublasSgemm_v2)* sgemm = find<decltype(cublasSgemm_v2)>("cublasSgemm_v2");
};

const Cublas& cublas() {
  static const Cublas library;
  return library;
}

/// A handle has its own workspace, which keeps results repeatable with several streams at work.
cublasHandle_t thread_handle() {
  thread_local std::unique_ptr<cublasContext, decltype(cublasDestroy_v2)*> handle(nullptr,
                                                                                  cublas().destroy);
  if (!handle) {
    cublasHandle_t created = nullptr;
    check(cublas().create(&created));
    handle.reset(created);
    check(cublas().set_stream(created, cudaStreamPerThread));
  }
  return handle.get();
}

size_t open_device() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    throw ConfigError(
        R"("device" is "cuda", but this machine has no usable GPU ({}); set it to "cpu")",
        driver == 0 ? "no NVIDIA driver is installed" : cudaGetErrorString(status));
  }
  cublas();
  // Every batch allocates the same arrays, so the pool keeps what is freed.
  cudaMemPool_t pool = nullptr;
  check(cudaDeviceGetDefaultMemPool(&pool, 0));
  std::uint64_t keep = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
  int bytes = 0;
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
  constexpr int kStaticBytes = 2048;  // The most that a kernel declares itself.
  return bytes - kStaticBytes;
}

}  // namespace

size_t shared_memory_limit() {
  static const size_t limit = open_device();
  return limit;
}

void allow_all_shared_memory(const void* kernel) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             shared_memory_limit()));
}

void synchronize() {
  check(cudaGetLastError());
  check(cudaStreamSynchronize(cudaStreamPerThread));
}

void* allocate(size_t bytes) {
  shared_memory_limit();
  void* memory = nullptr;
  if (bytes > 0) check(cudaMallocAsync(&memory, bytes, cudaStreamPerThread));
  return memory;
}

void release(void* memory) noexcept { cudaFreeAsync(memory, cudaStreamPerThread); }

void copy_bytes(void* to, const void* from, size_t bytes) {
  // The host's memory is pageable, for which this call returns only when it is done with it.
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread));
}

void zero_bytes(void* memory, size_t bytes) {
  if (bytes > 0) check(cudaMemsetAsync(memory, 0, bytes, cudaStreamPerThread));
}

void multiply(Operand a, Operand b, View c, float alpha, float beta) {
  // cuBLAS counts by columns, so it is asked for cᵀ = bᵀ aᵀ.
  const auto flag = [](const Operand& operand) {
    return operand.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  check(cublas().sgemm(thread_handle(), flag(b), flag(a), c.cols, c.rows, a.cols(), &alpha,
                       b.view.data, b.view.stride, a.view.data, a.view.stride, &beta, c.data,
                       c.stride));
}

}  // namespace sparseflow::subspace::cuda
