#include "nodes/files/bytes.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "pipeline/error.hpp"

namespace sparseflow {

std::string Bytes::start(size_t count) {
  std::string bytes(std::min<std::uint64_t>(count, size()), '\0');
  read_at(0, bytes);
  return bytes;
}

ScratchBytes::ScratchBytes() {
  std::string name = std::filesystem::temp_directory_path() / "sparseflow-XXXXXX";
  descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) throw DataError("cannot create {}: {}", name, system_reason());
  file_ = std::make_unique<File>(name, O_RDWR);
  std::filesystem::remove(name);
}

ScratchBytes::~ScratchBytes() { ::close(descriptor_); }

void ScratchBytes::write_at(std::uint64_t offset, std::string_view bytes) {
  file_->write_at(offset, bytes);
  size_ = std::max(size_, offset + bytes.size());
}

std::string ScratchBytes::path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

}  // namespace sparseflow
