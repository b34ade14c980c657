#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace sparseflow {

/// An array of a .npz file: the bytes of a .npy file, or the path of one.
struct NpzEntry {
  std::string name;
  std::string bytes{};
  std::filesystem::path file{};
};

/// Writes a whole file, uncompressed, or leaves the old one.
void write_npz(const std::filesystem::path& path, const std::vector<NpzEntry>& entries);

}  // namespace sparseflow
