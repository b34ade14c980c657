#pragma once

#include "pipeline/registry.hpp"

namespace sparseflow {

namespace subspace {
struct SolverType;
}

/// A registry with every node type below, to which a program may add its own.
Registry builtin_nodes();
/// The same, with further choices for the `solver` of `subspace_infer`.
Registry builtin_nodes(const std::vector<subspace::SolverType>& more_solvers);

NodeType load_frames_type();
NodeType load_vectors_type();
NodeType load_dictionary_type();
NodeType crop_type();
NodeType remove_bars_type();
NodeType resize_type();
NodeType log_type();
NodeType local_contrast_type();
NodeType add_noise_type();
NodeType estimate_noise_type();
NodeType whiten_type();
NodeType sample_patches_type();
NodeType tile_patches_type();
NodeType flatten_type();
NodeType normalize_type();
NodeType shuffle_type();
NodeType subsample_type();
NodeType limit_type();
NodeType whiten_pca_type();
NodeType whiten_time_type();
NodeType subspace_infer_type(const std::vector<subspace::SolverType>& more_solvers);
NodeType subspace_update_type();
NodeType group_amplitudes_type();
NodeType llc_infer_type();
NodeType llc_update_type();
NodeType llc_encode_type();
NodeType reconstruct_type();
NodeType assemble_patches_type();
NodeType dense_sift_type();
NodeType reservoir_type();
NodeType pyramid_pool_type();
NodeType svm_type();
NodeType save_type();

}  // namespace sparseflow
