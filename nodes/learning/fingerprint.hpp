#pragma once

#include "pipeline/node.hpp"

namespace sparseflow {

/// A hash of what was learned or fitted on the way to a stream's items, once they flow; 0 if
/// nothing was. A fitted transform is known by its mean.
inline std::uint64_t fingerprint(const Stream& stream) {
  std::uint64_t hash = stream.codebook_hash ? *stream.codebook_hash : 0;
  for (const auto& map : stream.maps) hash ^= hash_of(map->mean);
  return hash;
}

}  // namespace sparseflow
