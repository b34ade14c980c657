#pragma once

#include "pipeline/config.hpp"
#include "pipeline/files.hpp"

namespace sparseflow {

/// Holds the checkpoint and other files of an unfinished run, and is removed at its end.
inline constexpr const char* kScratchFolder = "checkpoint";

/// A run's output folder, locked against other runs while this object lives.
class RunFolder {
 public:
  /// Refuses a folder that is not empty, unless `resume` is set and it holds this config's run.
  RunFolder(std::filesystem::path path, const Config& config, bool resume);

  bool finished() const;
  /// Holds the checkpoint and whatever else only an unfinished run needs.
  std::filesystem::path scratch() const { return path_ / kScratchFolder; }
  std::filesystem::path checkpoint() const { return scratch() / "state"; }

 private:
  std::filesystem::path path_;
  File lock_;
};

}  // namespace sparseflow
