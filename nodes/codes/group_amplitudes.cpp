#include "nodes/builtin.hpp"
#include "nodes/codes/code_transform.hpp"
#include "nodes/learning/fingerprint.hpp"
#include "nodes/subspace/amplitudes.hpp"

namespace sparseflow {
namespace {

class GroupAmplitudes final : public CodeTransform {
 public:
  explicit GroupAmplitudes(Setup& setup)
      : CodeTransform(setup, setup.input.atoms / setup.input.group_size),
        input_(setup.input),
        hash_(setup.keep([] { return std::uint64_t{0}; })) {
    setup.output.codebook_hash = hash_;
    setup.output.shape.clear();
  }

  void persist_kept(Archive& archive) override { archive("hash", *hash_); }

 private:
  void note_first(const Codes& codes) const override {
    *hash_ = hash_of(codes.dictionary->atoms) ^ fingerprint(input_);
  }

  void fill(const Codes& codes, size_t begin, Vectors& out) const override {
    const Matrix& atoms = codes.dictionary->atoms;
    out.values = zeros(out.size(), atoms.shape(0) / input_.group_size);
    subspace::Amplitudes(atoms, input_.group_size)
        .for_each(codes.coefficients, begin, begin + out.size(),
                  [&](size_t i, size_t group, std::span<const float> /*code*/, double amplitude) {
                    out.values(i - begin, group) = static_cast<float>(amplitude);
                  });
    for (Origin& origin : out.origins) clear_scaling(origin);
  }

  Stream input_;
  std::shared_ptr<std::uint64_t> hash_;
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
