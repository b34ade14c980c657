#pragma once

#include "pipeline/files.hpp"

namespace sparseflow {

/// Bytes that can be read in any order.
class Bytes {
 public:
  virtual ~Bytes() = default;
  virtual std::uint64_t size() const = 0;
  /// Fills all of `out`.
  virtual void read_at(std::uint64_t offset, std::span<char> out) = 0;

  /// The first `count` bytes, or all if there are fewer.
  std::string start(std::size_t count);
};

class FileBytes final : public Bytes {
 public:
  explicit FileBytes(const std::filesystem::path& path) : file_(path), size_(file_.size()) {}

  std::uint64_t size() const override { return size_; }
  void read_at(std::uint64_t offset, std::span<char> out) override { file_.read_at(offset, out); }

 private:
  File file_;
  std::uint64_t size_;
};

/// A file in the system's temporary folder. It has no name there, so not even a crash leaves it.
class ScratchBytes final : public Bytes {
 public:
  ScratchBytes();
  ScratchBytes(const ScratchBytes&) = delete;
  ScratchBytes& operator=(const ScratchBytes&) = delete;
  ~ScratchBytes() override;

  std::uint64_t size() const override { return size_; }
  void read_at(std::uint64_t offset, std::span<char> out) override { file_->read_at(offset, out); }
  void write_at(std::uint64_t offset, std::string_view bytes);
  void append(std::string_view bytes) { write_at(size_, bytes); }
  /// A path by which a library in this process can open it.
  std::string path() const;

 private:
  int descriptor_;
  std::unique_ptr<File> file_;
  std::uint64_t size_ = 0;
};

/// In lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);

}  // namespace sparseflow
