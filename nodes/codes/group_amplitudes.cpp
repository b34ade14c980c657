#include "nodes/builtin.hpp"
#include "nodes/codes/code_transform.hpp"
#include "nodes/subspace/amplitudes.hpp"

namespace sparseflow {
namespace {

class GroupAmplitudes final : public CodeTransform {
 public:
  explicit GroupAmplitudes(Setup& setup)
      : CodeTransform(setup, setup.input.atoms / setup.input.group_size),
        group_size_(setup.input.group_size) {
    setup.output.shape.clear();
  }

 private:
  void fill(const Codes& codes, size_t begin, Vectors& out) const override {
    const Matrix& atoms = codes.dictionary->atoms;
    out.values = zeros(out.size(), atoms.shape(0) / group_size_);
    subspace::Amplitudes(atoms, group_size_)
        .for_each(codes.coefficients, begin, begin + out.size(),
                  [&](size_t i, size_t group, std::span<const float> /*code*/, double amplitude) {
                    out.values(i - begin, group) = static_cast<float>(amplitude);
                  });
    for (Origin& origin : out.origins) clear_scaling(origin);
  }

  size_t group_size_;
};

}  // namespace

NodeType group_amplitudes_type() {
  return {
      .name = "group_amplitudes",
      .help = "Gives the length of each group's part of the reconstruction, whatever its phase.",
      .inputs = {Kind::codes},
      .output = Kind::vectors,
      .create = construct<GroupAmplitudes>};
}

}  // namespace sparseflow
