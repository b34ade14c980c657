#pragma once

#include "nodes/files/frame_reader.hpp"

namespace sparseflow {

/// A file that is nothing but equal arrays, one after another.
struct RawFormat {
  std::string name;
  std::string dtype;
  std::vector<size_t> shape;  ///< Of one array: a frame, or a stack of them.
  std::string layout;
  bool column_major = false;
  std::uint64_t header_bytes = 0;
  std::int32_t labels = 0;  ///< If any, a byte in front of each frame is one of this many.
  std::string files = "*";  ///< The pattern that its files in a folder match, in any letter case.
  std::string published{};
};

/// The formats of well-known data sets.
const std::vector<RawFormat>& raw_presets();

/// Checks the description, and fills in the usual layout if it has none.
RawFormat checked_format(RawFormat format);

std::unique_ptr<FrameReader> open_raw(const std::string& path, const RawFormat& format);

}  // namespace sparseflow
