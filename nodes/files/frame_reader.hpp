#pragma once

#include <opencv2/core.hpp>

#include "nodes/files/array.hpp"
#include "pipeline/items.hpp"

namespace sparseflow {

/// What a video's packets tell without being decoded.
struct VideoIndex {
  struct KeyFrame {
    std::uint64_t frame;
    std::uint64_t packet;  ///< Counted among those of its stream.
  };

  std::uint64_t frames = 0;
  /// Where decoding can start. Empty unless each packet is known to give one frame.
  std::vector<KeyFrame> keys;

  /// The last one that is not after this frame, or the start.
  KeyFrame key_before(std::uint64_t frame) const;
  /// The frames from that one to the next.
  std::uint64_t interval_at(std::uint64_t frame) const;
};

/// The frames of one file. Errors do not name the file; the caller adds that.
class FrameReader {
 public:
  virtual ~FrameReader() = default;

  /// Whether it goes to any frame at once. A video only goes forward, by decoding.
  virtual bool jumps() const { return true; }
  /// Its frames; of a video, those that have been reached.
  virtual std::uint64_t count() const = 0;
  /// Its frames; of a video, those that its header states, or NaN.
  virtual double expected() const { return static_cast<double>(count()); }
  /// Goes to a frame; false if there is none. Skipped frames are never converted.
  virtual bool reach(std::uint64_t index) { return index < count(); }
  /// Reads a video to its end without decoding it. It then gives no further frame.
  virtual VideoIndex scan() { return {count(), {}}; }
  /// Lets a video go on from a key frame, if that lies ahead, without decoding the frames between.
  virtual void skip_to(VideoIndex::KeyFrame /*key*/) {}
  /// The frame last reached, upright. Of its origin, only `white` and a label from the file are
  /// set.
  virtual Frame frame(std::uint64_t index, bool color) = 0;
};

/// How to find the frames in an array.
struct ArrayOptions {
  std::string variable{};
  std::string layout{};         ///< A letter of NHWC for each axis.
  std::vector<size_t> shape{};  ///< Of the picture in each vector of a matrix.
};

/// Chooses the reader by the file's first bytes.
std::unique_ptr<FrameReader> open_frames(const std::string& path, const ArrayOptions& options);
std::unique_ptr<FrameReader> open_tiff(const std::string& path);
/// The path "-" is standard input.
std::unique_ptr<FrameReader> open_video(const std::string& path);
/// `label`, if given, is read after each frame.
std::unique_ptr<FrameReader> array_frames(std::unique_ptr<Array> array, const ArrayOptions& options,
                                          std::shared_ptr<const std::int32_t> label = {});
/// Grey or BGR, upright.
cv::Mat decode_jpeg(std::string_view bytes);

/// Throws a ConfigError if no array could have this layout.
void check_layout(const std::string& layout);
/// The layout that is usual for this shape. Throws if there is none, or more than one.
std::string usual_layout(const std::vector<size_t>& shape, bool matlab);

/// Throws unless a frame may have this size.
void check_frame_size(std::uint64_t width, std::uint64_t height);
/// Turns a picture by its TIFF or EXIF orientation.
cv::Mat upright(cv::Mat picture, int orientation);
/// A grey or BGR picture as RGB, or as Rec. 601 luma. Unsigned integers are scaled to 0..1, and
/// other values are kept.
Frame frame_of(const cv::Mat& picture, bool color);

}  // namespace sparseflow
