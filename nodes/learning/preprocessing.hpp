#pragma once

// The nodes above a learner: how a model records them, and how new data follows them.

#include "pipeline/json.hpp"
#include "pipeline/node.hpp"

namespace sparseflow {

/// A node's name, type and parameters.
Json step_json(const Step& step);

/// A phrase for each of these nodes that changes the values, as opposed to picking items.
std::vector<std::string> value_steps(const Json& steps);
std::vector<std::string> value_steps(std::span<const Step> steps);

/// Adds a warning if the nodes above a coder do other things to the values than a dictionary's did.
void compare_preprocessing(Setup& setup, std::span<const Step> steps,
                           const std::vector<std::string>& learned);
inline void compare_preprocessing(Setup& setup) {
  compare_preprocessing(setup, setup.upstream, setup.dictionary.preprocessing);
}

/// Writes `encode.json` into a learner's folder, with copies of the fitted transforms that it
/// needs. `upstream` ends with the learner's coder, which `encoder` replaces.
void write_encode_config(const std::filesystem::path& folder, std::span<const Step> upstream,
                         const Step& encoder);

}  // namespace sparseflow
