#include "nodes/builtin.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow {
namespace {

class Normalize final : public Transform {
 public:
  explicit Normalize(Setup& setup)
      : unit_(setup.params().text("mode") == "unit"),
        standard_(setup.params().text("mode") == "standard"),
        offset_(setup.input.maps.empty() ? &Origin::offset : &Origin::mapped_offset),
        scale_(setup.input.maps.empty() ? &Origin::scale : &Origin::mapped_scale) {}

  Chunk apply(const Chunk& input, Position /*position*/) const override {
    const Vectors& in = *std::get<VectorsPtr>(input);
    Vectors out(in.size(), in.values.shape(1));
    for (size_t i = 0; i < in.size(); ++i) {
      const Removed removed = measure(row(in.values, i));
      shift_and_scale(row(in.values, i), removed.offset, removed.scale > 0 ? 1 / removed.scale : 0,
                      row(out.values, i));
      Origin& origin = out.origins[i] = in.origins[i];
      origin.*offset_ += static_cast<float>(origin.*scale_ * removed.offset);
      origin.*scale_ *= static_cast<float>(removed.scale);
      if (removed.scale > 0) origin.threshold /= static_cast<float>(removed.scale);
    }
    return share(std::move(out));
  }

 private:
  struct Removed {
    double offset;
    double scale;  ///< 0 for a vector that becomes zeros.
  };

  Removed measure(std::span<const float> values) const {
    if (unit_) return {0, std::sqrt(squared_length(values))};
    const Moments level = moments(values);
    if (is_constant(level, values.size())) return {level.mean, 0};
    return {level.mean,
            standard_ ? std::sqrt(level.squares / static_cast<double>(values.size() - 1)) : 1};
  }

  bool unit_;
  bool standard_;
  float Origin::*offset_;
  float Origin::*scale_;
};

}  // namespace

NodeType normalize_type() {
  return {
      .name = "normalize",
      .help = "Rescales each vector on its own. One that cannot be becomes zeros.",
      .inputs = {Kind::vectors},
      .output = Kind::vectors,
      .params = {Param::choice("mode", {"standard", "unit", "mean"},
                               "standard gives mean 0 and sample standard deviation 1, unit gives "
                               "length 1, and mean gives mean 0.")
                     .with_default("standard")},
      .create = construct<Normalize>};
}

}  // namespace sparseflow
