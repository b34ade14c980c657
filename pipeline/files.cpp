#include "pipeline/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/archive.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {

namespace fs = std::filesystem;

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) throw DataError("cannot open {}: {}", path_.string(), system_reason());
}

File::File(const fs::path& path) : File(path, O_RDONLY) {}

File::~File() { ::close(descriptor_); }

std::uint64_t File::size() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    throw DataError("cannot read {}: it is not an ordinary file", path_.string());
  }
  return static_cast<std::uint64_t>(status.st_size);
}

void File::read_at(std::uint64_t offset, std::span<char> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count <= 0) {
      throw DataError("cannot read {}: {}", path_.string(),
                      count == 0 ? "it ends too early" : system_reason());
    }
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void File::write_at(std::uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0) throw DataError("cannot write {}: {}", path_.string(), system_reason());
    offset += count;
    bytes.remove_prefix(count);
  }
}

void File::sync() const {
  // EINVAL: the file system has nothing to sync, as some have for folders.
  if (::fsync(descriptor_) != 0 && errno != EINVAL) {
    throw DataError("cannot write {}: {}", path_.string(), system_reason());
  }
}

bool File::try_lock() const {
  return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

fs::path OutputFile::partial_path() const { return path_.string() + ".partial"; }

File& OutputFile::flushed() {
  if (!file_) {
    fs::create_directories(fs::absolute(path_).parent_path());
    file_ = std::make_unique<File>(partial_path(), O_WRONLY | O_CREAT);
    fs::resize_file(partial_path(), written_);
  }
  file_->write_at(written_, buffer_);
  written_ += buffer_.size();
  buffer_.clear();
  return *file_;
}

void OutputFile::append(std::string_view bytes) {
  constexpr size_t kBuffer = size_t{1} << 14;
  if (buffer_.size() + bytes.size() < kBuffer) {
    buffer_ += bytes;
    return;
  }
  const File& file = flushed();
  file.write_at(written_, bytes);
  written_ += bytes.size();
}

void OutputFile::overwrite(std::uint64_t offset, std::string_view bytes) {
  flushed().write_at(offset, bytes);
}

void OutputFile::commit() {
  flushed().sync();
  file_.reset();
  fs::rename(partial_path(), path_);
  File(fs::absolute(path_).parent_path()).sync();
  committed_ = true;
}

void OutputFile::persist(Archive& archive) {
  if (!archive.loading() && !committed_ && size() > 0) flushed().sync();
  archive("written", written_);
  archive("committed", committed_);
  if (!archive.loading() || committed_ || written_ == 0) return;
  // The file may have been completed after the checkpoint was taken.
  if (!fs::exists(partial_path()) && fs::exists(path_)) fs::rename(path_, partial_path());
  if (File(partial_path()).size() < written_) {
    throw DataError("{} is shorter than it was at the checkpoint", partial_path().string());
  }
}

std::string read_file(const fs::path& path) {
  const File file(path);
  std::string bytes(file.size(), '\0');
  file.read_at(0, bytes);
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  OutputFile file(path);
  file.append(bytes);
  file.commit();
}

}  // namespace sparseflow
