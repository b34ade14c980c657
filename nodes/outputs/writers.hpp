#pragma once

#include "pipeline/node.hpp"

namespace sparseflow {

/// Writes a stream into a folder, in one of the formats of `save`.
class Writer {
 public:
  virtual ~Writer() = default;
  virtual void write(const Chunk& chunk) = 0;
  virtual void finish() = 0;
  virtual void persist(Archive& archive) = 0;
};

std::unique_ptr<Writer> npy_writer(const Stream& input, const std::filesystem::path& folder);
/// For codes, as a SciPy CSR matrix.
std::unique_ptr<Writer> npz_writer(const Stream& input, const std::filesystem::path& folder);
/// For frames, a numbered file each.
std::unique_ptr<Writer> png_writer(const Stream& input, const Params& params,
                                   const std::filesystem::path& folder);

}  // namespace sparseflow
