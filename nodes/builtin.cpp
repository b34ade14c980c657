#include "nodes/builtin.hpp"

namespace sparseflow {

Registry builtin_nodes() {
  Registry registry;
  registry.add(load_frames_type());
  registry.add(load_vectors_type());
  registry.add(load_dictionary_type());
  registry.add(resize_type());
  registry.add(whiten_type());
  registry.add(sample_patches_type());
  registry.add(normalize_type());
  registry.add(shuffle_type());
  registry.add(subsample_type());
  registry.add(limit_type());
  registry.add(subspace_infer_type());
  registry.add(subspace_update_type());
  registry.add(llc_infer_type());
  registry.add(llc_update_type());
  registry.add(llc_encode_type());
  registry.add(save_type());
  return registry;
}

}  // namespace sparseflow
