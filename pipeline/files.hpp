#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace sparseflow {

class Archive;

/// An open file or folder. Every failure is a DataError that names it.
class File {
 public:
  /// `flags` are those of open(2).
  File(std::filesystem::path path, int flags);
  explicit File(const std::filesystem::path& path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  std::uint64_t size() const;
  /// Fills all of `bytes`.
  void read_at(std::uint64_t offset, std::span<char> bytes) const;
  void write_at(std::uint64_t offset, std::string_view bytes) const;
  void sync() const;
  /// False if another process holds the lock. It is released on destruction.
  bool try_lock() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// A file that grows under a temporary name and takes its own only when it is whole.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path) : path_(std::move(path)) {}

  std::uint64_t size() const { return written_ + buffer_.size(); }
  void append(std::string_view bytes);
  /// Replaces bytes that were appended earlier.
  void overwrite(std::uint64_t offset, std::string_view bytes);
  void commit();
  /// Loading cuts the file back to its length at the checkpoint.
  void persist(Archive& archive);

 private:
  std::filesystem::path partial_path() const;
  File& flushed();

  std::filesystem::path path_;
  std::unique_ptr<File> file_;
  std::string buffer_;
  std::uint64_t written_ = 0;
  bool committed_ = false;
};

std::string read_file(const std::filesystem::path& path);
/// Writes a whole file, or leaves the old one.
void write_file(const std::filesystem::path& path, std::string_view bytes);

template <class T>
std::string_view bytes_of(const T* values, std::size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

}  // namespace sparseflow
