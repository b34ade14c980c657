#pragma once

#include <map>

#include "nodes/files/listing.hpp"
#include "nodes/files/raw_frames.hpp"

namespace sparseflow {

/// The parameters of `load_frames` that say what its files are and how to read them.
std::vector<Param> frame_file_params();

/// The files of a `load_frames` node, listed once for all stages. Errors name the file.
class FrameFiles {
 public:
  FrameFiles(const std::string& node, const Params& params);

  bool live() const { return live_; }
  size_t size() const { return listing_.labels.size(); }
  const Catalog& catalog() const { return listing_.catalog; }
  const std::vector<std::string>& unreadable() const { return listing_.unreadable; }
  const std::string& name(size_t file) const { return listing_.catalog.files[file]; }

  /// Throws if the file has changed since its first use. It looks again for each file and pass.
  void note_use(size_t file);
  void begin_pass() { noted_.reset(); }
  /// The file's frames, if they have been counted.
  std::optional<std::uint64_t> count(size_t file) const { return counts_[file]; }
  /// About how many frames all files have, if the others are like those that were opened.
  double expected() const { return stated_frames_ / stated_files_ * static_cast<double>(size()); }
  /// Opens the file, and so counts its frames unless it is a video.
  bool jumps(size_t file);
  /// Counts the file's frames without decoding any, and so indexes a video.
  std::uint64_t census(size_t file);
  bool had_census(size_t file) const { return had_census_[file]; }
  /// Null unless the file is a video that `census` has indexed.
  const VideoIndex* index(size_t file) const;
  /// Spares the decoding of an indexed video up to the last key frame before this frame.
  void skip_towards(size_t file, std::uint64_t frame);
  /// False if the file has no such frame; its frames are then counted.
  bool reach(size_t file, std::uint64_t index);
  /// How many of a video's frames need no decoding to be passed.
  std::uint64_t passed(size_t file) const;
  /// Takes the file to end with the last frame that was reached.
  void give_up(size_t file);
  /// Lets the files that were given up be tried again, so that each run of a source meets the same
  /// faults.
  void try_again();
  /// A frame that has been reached or counted, with its origin.
  Frame frame(size_t file, std::uint64_t index);

  /// Whether `decode_ahead` would help with this file.
  bool worth_decoding_ahead(size_t file) const;
  /// Decodes those of these files that are single pictures, in parallel, for `frame` to take.
  void decode_ahead(const std::vector<size_t>& files);

  /// From here on, a resumed run may not find more files.
  void note_end() { read_to_end_ = true; }
  void persist(Archive& archive);

 private:
  std::unique_ptr<FrameReader> open(size_t file) const;
  FrameReader& reader(size_t file, std::uint64_t index);

  bool live_;
  bool color_;
  std::optional<RawFormat> raw_;
  ArrayOptions array_;
  Listing listing_;
  InputStamps stamps_;
  bool read_to_end_ = false;
  std::vector<std::optional<std::uint64_t>> counts_;
  std::map<size_t, VideoIndex> videos_;
  std::vector<bool> had_census_;
  std::vector<size_t> given_up_;
  double stated_frames_ = 0;
  double stated_files_ = 0;
  size_t most_open_;
  std::map<size_t, std::unique_ptr<FrameReader>> open_;
  std::optional<size_t> noted_;  ///< The file of the last `note_use`.
  std::map<size_t, Frame> ahead_;
};

}  // namespace sparseflow
