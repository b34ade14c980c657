#pragma once

// The nodes above a learner: how a model records them, and how new data follows them.

#include "pipeline/json.hpp"
#include "pipeline/node.hpp"

namespace sparseflow {

/// The tolerance of `subspace_infer` outside a learning loop.
constexpr double kExactTolerance = 1e-3;

/// A node's name, type and parameters.
Json step_json(const Step& step);
/// The same for each node above `vectors`, with a hash of each fitted transform that is known.
Json chain_json(std::span<const Step> steps, const Stream& vectors);

/// Whether the node only makes a training set, so that new data does not pass it.
bool makes_training_set(const std::string& type);
/// Those of a node's parameters that decide its values, as opposed to where they come from or how
/// it runs.
Json decisive_parameters(const Json& parameters);

/// A phrase for each node of a `chain_json` that changes the values, as opposed to picking items.
std::vector<std::string> value_steps(const Json& chain);

/// Adds a warning if one chain does other things to the values than the one that it should follow.
void compare_chains(Setup& setup, const std::vector<std::string>& given,
                    const std::vector<std::string>& learned);
/// The same for a coder's input and its held-out vectors, against its dictionary's training
/// samples.
void compare_preprocessing(Setup& setup);

/// Writes `encode.json` into a learner's folder, with copies of the fitted transforms that it
/// needs. `upstream` ends with the learner's coder, which `encoder` replaces.
void write_encode_config(const std::filesystem::path& folder, std::span<const Step> upstream,
                         const Step& encoder);

}  // namespace sparseflow
