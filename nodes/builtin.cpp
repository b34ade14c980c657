#include "nodes/builtin.hpp"

#include "nodes/subspace/solver.hpp"

namespace sparseflow {

Registry builtin_nodes() { return builtin_nodes({}); }

Registry builtin_nodes(const std::vector<subspace::SolverType>& more_solvers) {
  Registry registry;
  registry.add(load_frames_type());
  registry.add(load_vectors_type());
  registry.add(load_dictionary_type());
  registry.add(crop_type());
  registry.add(remove_bars_type());
  registry.add(resize_type());
  registry.add(log_type());
  registry.add(local_contrast_type());
  registry.add(add_noise_type());
  registry.add(estimate_noise_type());
  registry.add(whiten_type());
  registry.add(sample_patches_type());
  registry.add(tile_patches_type());
  registry.add(flatten_type());
  registry.add(normalize_type());
  registry.add(shuffle_type());
  registry.add(subsample_type());
  registry.add(limit_type());
  registry.add(whiten_pca_type());
  registry.add(whiten_time_type());
  registry.add(subspace_infer_type(more_solvers));
  registry.add(subspace_update_type());
  registry.add(group_amplitudes_type());
  registry.add(llc_infer_type());
  registry.add(llc_update_type());
  registry.add(llc_encode_type());
  registry.add(reconstruct_type());
  registry.add(assemble_patches_type());
  registry.add(dense_sift_type());
  registry.add(reservoir_type());
  registry.add(pyramid_pool_type());
  registry.add(svm_type());
  registry.add(save_type());
  return registry;
}

}  // namespace sparseflow
