#pragma once

#include "pipeline/node.hpp"

namespace sparseflow {

struct Listing {
  Catalog catalog;
  std::vector<std::int32_t> labels;  ///< Each file's, from the sub-folder that it is in, or -1.
};

/// Expands files, folders (recursively) and globs, each in natural order. A file that was not named
/// outright counts only if it is not hidden and has one of these lower-case `extensions`.
Listing list_files(const std::vector<std::string>& paths,
                   const std::vector<std::string>& extensions);

/// Notices a change to input files between a checkpoint and its resumption.
class InputStamps {
 public:
  /// Notes the size and modification time of a file that is about to be read.
  void note(const std::string& file);
  /// Loading throws if a noted file has changed.
  void persist(Archive& archive);

  size_t size() const { return stamps_.size(); }
  const std::string& file(size_t index) const { return stamps_[index].file; }

 private:
  struct Stamp {
    std::string file;
    std::uint64_t size = 0;
    std::int64_t modified = 0;

    void persist(Archive& archive);
  };

  static Stamp stamp_of(const std::string& file);

  std::deque<Stamp> stamps_;
};

}  // namespace sparseflow
