#pragma once

#include "pipeline/node.hpp"

namespace sparseflow {

struct Listing {
  Catalog catalog;
  std::vector<std::int32_t> labels;  ///< Each file's, from the sub-folder that it is in, or -1.
  std::vector<std::string> unreadable{};  ///< Pictures of a kind that was passed over.
};

/// The files that a source takes from a folder or a glob.
struct Wanted {
  /// Extended shell patterns, for any letter case. Each is tried only if those before it find
  /// nothing.
  std::vector<std::string> patterns;
  std::string description;  ///< Such as "images or videos".
};

bool matches(const std::string& pattern, const std::filesystem::path& file);

/// Expands files, folders (recursively) and globs, each in natural order. Hidden files, runs'
/// folders and learners' mosaics are left out, and so are files that are not wanted, unless the
/// path spells out their extension.
Listing list_files(const std::vector<std::string>& paths, const Wanted& wanted);

/// Notices a change to input files between passes, stages, or a checkpoint and its resumption.
class InputStamps {
 public:
  /// Call it before each reading of the source's file number `index`. It throws if the
  /// file's name, size or modification time is not that of the first reading.
  void check(size_t index, const std::string& file);
  /// Loading throws if a noted file has changed.
  void persist(Archive& archive);

  /// Throws unless each noted file has the same number in `files`.
  void check_list(const std::vector<std::string>& files) const;

 private:
  struct Stamp {
    std::string file;  ///< Empty if that number has not been read.
    std::uint64_t size = 0;
    std::int64_t modified = 0;

    bool operator==(const Stamp&) const = default;
    void persist(Archive& archive);
  };

  static Stamp stamp_of(const std::string& file);

  std::deque<Stamp> stamps_;
};

}  // namespace sparseflow
