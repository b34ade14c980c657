#pragma once

// The pipelines and sample data that come with the program.

#include <filesystem>
#include <string>

namespace sparseflow::cli {

/// Each one's name and purpose, a line each.
std::string list_shipped();

/// Writes `name`.json into the working folder, with paths that hold there, and returns its name.
/// An existing file is never replaced.
std::filesystem::path write_shipped(const std::string& name);

}  // namespace sparseflow::cli
