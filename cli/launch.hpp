#pragma once

#include <filesystem>
#include <memory>

#include "pipeline/team/network.hpp"

namespace sparseflow::cli {

/// A file or folder that is installed with the program, such as "share/sparseflow". In a build
/// folder it is beside the program; once installed, beside the program's folder.
std::filesystem::path installed(const std::filesystem::path& relative);

/// The ranks that mpirun or srun has started, or else this process alone. Only the former loads
/// MPI.
std::unique_ptr<Network> join_launch();

/// For another rank, before it tells of an error: waits a moment, the first time. A fault that all
/// ranks meet is then told once, by the first, which ends the others.
void let_first_rank_speak();

}  // namespace sparseflow::cli
