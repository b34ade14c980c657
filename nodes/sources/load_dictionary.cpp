#include "nodes/builtin.hpp"
#include "nodes/learning/learner_base.hpp"
#include "nodes/sources/selection.hpp"
#include "nodes/subspace/math.hpp"

namespace sparseflow {
namespace {

class LoadDictionary final : public DictionarySource {
 public:
  explicit LoadDictionary(Setup& setup) {
    const std::string& path = setup.params().text("path");
    Model model = read_model(path, {.in_columns = setup.params().text("atoms_in") == "columns",
                                    .variable = setup.params().text_or("variable", "")});
    const size_t atoms = model.atoms.shape(0);
    const size_t group_size = setup.params().resolve("group_size", model.group_size.value_or(1));
    if (atoms % group_size != 0) {
      throw DataError("the {} atoms in {} do not divide into groups of {}", atoms, path,
                      group_size);
    }
    setup.output.dimension = model.atoms.shape(1);
    setup.output.atoms = atoms;
    setup.output.group_size = group_size;
    setup.output.source = path;
    setup.output.coder = model.coder;
    setup.output.preprocessing = model.preprocessing;
    dictionary_ = share(Dictionary{.atoms = std::move(model.atoms),
                                   .group_size = group_size,
                                   .scale = model.scale.value_or(1)});
  }

  DictionaryPtr dictionary() const override { return dictionary_; }

 private:
  DictionaryPtr dictionary_;
};

}  // namespace

NodeType load_dictionary_type() {
  return {.name = "load_dictionary",
          .help = "Opens a saved dictionary for other nodes to code with.",
          .output = Kind::dictionary,
          .params = {Param::path(
                         "path",
                         "A learner's output folder, or a matrix in a .npy, .mat or other file."),
                     variable_param(), atoms_in_param(),
                     Param::integer("group_size", 1, subspace::kMaxGroupSize,
                                    "Consecutive atoms in a group. Default: the model's, else 1.")
                         .optional()},
          .create = construct<LoadDictionary>};
}

}  // namespace sparseflow
