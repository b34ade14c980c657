#pragma once

#include <algorithm>

#include "nodes/files/bytes.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {

/// A file's lines, ended by LF, CRLF or CR.
class Lines {
 public:
  explicit Lines(const std::string& path) : bytes_(path) {
    const std::string start = bytes_.start(3);
    if (start == "\xEF\xBB\xBF") offset_ = 3;
    if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
      throw DataError("it is UTF-16 text; save it as UTF-8");
    }
  }

  size_t number() const { return number_; }

  bool next(std::string_view& line) {
    size_t end = 0;
    while ((end = line_end()) + 1 >= rest_.size() && offset_ < bytes_.size()) {
      if (rest_.size() > kMaxLine)
        throw DataError("line {} is over {} MiB long", number_ + 1, kMaxLine >> 20);
      buffer_.erase(0, buffer_.size() - rest_.size());
      const size_t more =
          std::min<std::uint64_t>(std::max(kPiece, buffer_.size()), bytes_.size() - offset_);
      buffer_.resize(buffer_.size() + more);
      bytes_.read_at(std::exchange(offset_, offset_ + more), std::span(buffer_).last(more));
      rest_ = buffer_;
      feed_ = rest_.find('\n');
    }
    if (rest_.empty()) return false;
    line = rest_.substr(0, end);
    const size_t used =
        std::min(rest_.size(), end + (rest_.substr(end).starts_with("\r\n") ? 2 : 1));
    rest_.remove_prefix(used);
    if (feed_ != std::string_view::npos) feed_ = feed_ >= used ? feed_ - used : rest_.find('\n');
    ++number_;
    return true;
  }

 private:
  static constexpr size_t kPiece = size_t{1} << 20;
  static constexpr size_t kMaxLine = size_t{64} << 20;

  size_t line_end() const {
    const std::string_view line = rest_.substr(0, feed_);
    return std::min(line.size(), line.find('\r'));
  }

  FileBytes bytes_;
  std::uint64_t offset_ = 0;
  std::string buffer_;
  std::string_view rest_;
  size_t feed_ = std::string_view::npos;  ///< The first LF in `rest_`.
  size_t number_ = 0;
};

}  // namespace sparseflow
