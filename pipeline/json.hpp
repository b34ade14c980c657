#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "pipeline/params.hpp"

namespace sparseflow {

using Json = nlohmann::ordered_json;

/// Parses JSON with comments. A syntax error or a repeated key is a ConfigError.
Json parse_json(std::string_view text);

/// One line, or with `indent` a whole file's text.
std::string json_text(const Json& json, int indent = -1);

Json json_of(const Value& value);
/// The parameters that have a value.
Json json_of(const Params& params);

/// Checks `json` against the declaration. A relative path is taken from `base`.
Value read_value(const Param& param, const Json& json, const std::filesystem::path& base);

}  // namespace sparseflow
