#pragma once

#include "nodes/files/array.hpp"

namespace sparseflow {

/// The positions of one axis of an array as a sequence of items, each in the array's own order.
///
/// Items that are spread over the file are read a slab at a time. Where that would go over the file
/// again and again, they are first gathered into a scratch file.
class Slices {
 public:
  Slices(std::unique_ptr<Array> array, size_t axis);

  size_t count() const { return sizes_.own; }
  size_t length() const { return sizes_.inner * sizes_.outer; }
  void read(size_t first, size_t count, float* out);

 private:
  bool slabs_are_wasteful() const;
  void load(size_t first);
  void gather();

  std::unique_ptr<Array> array_;
  size_t axis_;
  Array::Around sizes_;
  std::vector<float> slab_;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t loaded_ = 0;  ///< Items that have been in a slab, and that were taken from one.
  size_t used_ = 0;
};

}  // namespace sparseflow
