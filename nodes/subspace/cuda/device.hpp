#pragma once

// Device memory and matrix products, all on the calling thread's own stream.

#include "nodes/numeric/linalg.hpp"

namespace sparseflow::subspace::cuda {

/// Waits for this thread's stream, and throws if anything on it failed.
void synchronize();

/// The most dynamic shared memory that a thread block can have. Throws a ConfigError without a
/// device.
size_t shared_memory_limit();

void* allocate(size_t bytes);
void release(void* memory) noexcept;
/// In any direction. A copy to the host has ended when this returns.
void copy_bytes(void* to, const void* from, size_t bytes);
void zero_bytes(void* memory, size_t bytes);

template <class T>
class Array {
 public:
  Array() = default;
  explicit Array(size_t size) : data_(static_cast<T*>(allocate(size * sizeof(T)))), size_(size) {}

  /// A copy of a contiguous container on the host.
  template <class Host>
  static Array of(const Host& host) {
    Array array(host.size());
    copy_bytes(array.data(), host.data(), host.size() * sizeof(T));
    return array;
  }

  static Array zeros(size_t size) {
    Array array(size);
    zero_bytes(array.data(), size * sizeof(T));
    return array;
  }

  T* data() const { return data_.get(); }
  size_t size() const { return size_; }
  /// The array as a matrix of this width. Only device code may read through the view.
  ViewOf<T> view(size_t cols) const { return {data(), size_ / cols, cols, cols}; }

  void download(T* host) const { copy_bytes(host, data(), size_ * sizeof(T)); }
  std::vector<T> to_vector() const {
    std::vector<T> host(size_);
    download(host.data());
    return host;
  }

 private:
  struct Release {
    void operator()(T* memory) const { release(memory); }
  };

  std::unique_ptr<T, Release> data_;
  size_t size_ = 0;
};

/// c = alpha a b + beta c, for matrices on the device, in full float32.
void multiply(Operand a, Operand b, View c, float alpha = 1, float beta = 0);

/// What `Codes::on_device` holds. Both matrices are dense, and divided by λ.
struct Batch {
  Array<float> samples;
  Array<float> codes;
  double seconds = 0;  ///< Spent solving, without the transfers.
};

}  // namespace sparseflow::subspace::cuda
