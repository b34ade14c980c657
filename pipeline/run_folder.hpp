#pragma once

#include "pipeline/config.hpp"
#include "pipeline/files.hpp"
#include "pipeline/team/network.hpp"

namespace sparseflow {

/// Whether a run has written to this folder, or is doing so.
bool is_run_folder(const std::filesystem::path& folder);

/// Holds the checkpoint and other files of an unfinished run, and is removed at its end.
inline constexpr const char* kScratchFolder = "checkpoint";

/// A run's output folder, locked against other runs while this object lives. Every rank makes the
/// same calls. The first writes the results, and each other has a folder inside the scratch folder.
class RunFolder {
 public:
  /// Refuses a folder that is not empty, unless `resume` is set and it holds this config's run.
  RunFolder(const std::filesystem::path& out, const Config& config, bool resume, Network& network);

  bool finished() const { return finished_; }
  /// Where this rank's nodes have their folders.
  std::filesystem::path path() const { return path_of(network_.rank()); }
  /// Holds a rank's checkpoint and whatever else only an unfinished run needs.
  std::filesystem::path scratch(size_t rank) const { return path_of(rank) / kScratchFolder; }

  /// This rank's part of the last checkpoint that all of them completed, if any.
  std::optional<Archive> load_checkpoint();
  void save_checkpoint(Archive& archive);

 private:
  std::filesystem::path path_of(size_t rank) const;
  std::filesystem::path checkpoint_file() const;
  void claim(const Config& config, bool resume);

  std::filesystem::path out_;
  Network& network_;
  std::optional<File> lock_;
  bool finished_ = false;
  std::uint64_t checkpoints_ = 0;
};

}  // namespace sparseflow
