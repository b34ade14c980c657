#include "nodes/builtin.hpp"

namespace sparseflow {
namespace {

double fraction_of(const Setup& setup) {
  const Params& params = setup.step.params;
  if (params.has("fraction") == params.has("count"))
    throw ConfigError(R"(give either "fraction" or "count")");
  return params.has("fraction") ? params.number("fraction")
                                : std::fmin(1, params.integer("count") / setup.input.items);
}

class Subsample final : public Transform {
 public:
  explicit Subsample(Setup& setup) : fraction_(fraction_of(setup)), random_(setup.random) {
    if (fraction_ > 1) throw ConfigError("\"fraction\" is {}, but must be at most 1", fraction_);
    setup.output.mixed_by = setup.step.name;
    setup.output.multiply_items(fraction_);
  }

  Chunk apply(const Chunk& input, Position position) const override {
    const Vectors& in = *std::get<VectorsPtr>(input);
    std::vector<size_t> kept;
    for (size_t i = 0; i < in.size(); ++i) {
      if (random_.fork(position.item + i).uniform() < fraction_) kept.push_back(i);
    }
    Vectors out(kept.size(), in.values.shape(1));
    for (size_t i = 0; i < kept.size(); ++i) out.copy_from(in, kept[i], i);
    return share(std::move(out));
  }

 private:
  double fraction_;
  Random random_;
};

}  // namespace

NodeType subsample_type() {
  return {.name = "subsample",
          .help = "Keeps a random share of the vectors, in order.",
          .inputs = {Kind::vectors},
          .output = Kind::vectors,
          .params =
              {Param::positive("fraction", "Each vector's chance to be kept, up to 1.").optional(),
               Param::integer("count", 1, Param::kUnbounded,
                              "In place of fraction: about how many to keep. A stream of unknown "
                              "length is kept whole.")
                   .optional()},
          .create = construct<Subsample>};
}

}  // namespace sparseflow
