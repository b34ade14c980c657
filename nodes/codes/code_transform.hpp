#pragma once

#include "pipeline/node.hpp"

namespace sparseflow {

/// A node that makes one vector of each code.
class CodeTransform : public Transform {
 public:
  size_t parts(const Chunk& input) const final {
    return (item_count(input) + per_part_ - 1) / per_part_;
  }

  Chunk apply(const Chunk& input, Position position) const final {
    const Codes& codes = *std::get<CodesPtr>(input);
    const size_t begin = position.part * per_part_;
    if (position.item == 0 && begin == 0) note_first(codes);
    Vectors out;
    out.origins.assign(
        codes.samples->origins.data() + begin,
        codes.samples->origins.data() + std::min(codes.samples->size(), begin + per_part_));
    fill(codes, begin, out);
    return share(std::move(out));
  }

 protected:
  CodeTransform(Setup& setup, size_t dimension)
      : per_part_(std::max<size_t>(256, vectors_per_chunk(dimension))) {
    setup.output.dimension = dimension;
    setup.output.maps.clear();
  }

  /// Called with the first batch, before any output flows.
  virtual void note_first(const Codes& /*codes*/) const {}
  /// Gives `out` its values, for the codes from `begin` on whose origins it has.
  virtual void fill(const Codes& codes, size_t begin, Vectors& out) const = 0;

  /// The values are no longer those that `normalize` gave.
  static void clear_scaling(Origin& origin) {
    origin.offset = origin.mapped_offset = 0;
    origin.scale = origin.mapped_scale = 1;
    origin.threshold = 0;
  }

 private:
  size_t per_part_;
};

}  // namespace sparseflow
