#include "nodes/builtin.hpp"
#include "nodes/classify/svm_nodes.hpp"

namespace sparseflow {

NodeType svm_type() {
  return {
      .name = "svm",
      .help = "Trains and scores a linear classifier, or labels vectors with a saved one.",
      .inputs = {Kind::vectors},
      .output = Kind::none,
      .params = {Param::positive("C", "The cost of a training error.").with_default(10.0),
                 Param::integer("train_per_class", 1, Param::kUnbounded,
                                "Images of each class that a split trains on; the rest are "
                                "tested. Default, and for a class with no more than this: 80%.")
                     .optional(),
                 Param::integer("splits", 0, 1000,
                                "Random splits to score. The saved classifier is then trained on "
                                "all the images.")
                     .with_default(1),
                 Param::path("from", "An svm node's output folder: labels in place of training.")
                     .optional()},
      .create = [](Setup& setup) {
        return setup.params().has("from") ? classify::make_labelling_svm(setup)
                                          : classify::make_training_svm(setup);
      }};
}

}  // namespace sparseflow
