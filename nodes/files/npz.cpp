#include "nodes/files/npz.hpp"

#include <zip.h>

#include "nodes/files/array.hpp"
#include "nodes/files/npy.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

using Zip = std::unique_ptr<zip_t, decltype(&zip_discard)>;

/// An entry up to this size is unpacked, and so checked, before its first value is used.
constexpr std::uint64_t kSmallEntry = std::uint64_t{64} << 20;
constexpr size_t kPiece = size_t{1} << 18;

DataError damaged(const char* reason) {
  return DataError("the .npz file is damaged or cut short ({})", reason);
}

Zip open_zip(const std::string& path, int flags) {
  int code = 0;
  Zip zip(zip_open(path.c_str(), flags, &code), zip_discard);
  if (zip) return zip;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  throw flags == ZIP_RDONLY ? damaged(reason.c_str())
                            : DataError("cannot write {}: {}", path, reason);
}

/// An entry can be decoded only from its start. Passes over it stream; any other order unpacks it.
class EntryBytes final : public Bytes {
 public:
  EntryBytes(std::shared_ptr<zip_t> zip, zip_uint64_t index) : zip_(std::move(zip)), index_(index) {
    zip_stat_t status;
    if (zip_stat_index(zip_.get(), index, 0, &status) != 0) throw damaged(zip_strerror(zip_.get()));
    size_ = status.size;
    restart();
  }

  std::uint64_t size() const override { return size_; }

  void read_at(std::uint64_t offset, std::span<char> out) override {
    if (!unpacked_ && offset < position_) {
      wasted_ += offset + kPiece;
      if (position_ == size_ && wasted_ <= size_ / 4) {
        restart();
      } else {
        unpack();
      }
    }
    if (unpacked_) return unpacked_->read_at(offset, out);
    pass_to(offset, nullptr);
    next(out);
  }

  void unpack() {
    restart();
    auto copy = std::make_unique<ScratchBytes>();
    pass_to(size_, copy.get());
    unpacked_ = std::move(copy);
  }

 private:
  void restart() {
    file_.reset(zip_fopen_index(zip_.get(), index_, 0));
    if (!file_) throw damaged(zip_strerror(zip_.get()));
    position_ = 0;
  }

  void pass_to(std::uint64_t offset, ScratchBytes* copy) {
    std::string piece;
    while (position_ < offset) {
      piece.resize(std::min<std::uint64_t>(kPiece, offset - position_));
      next(piece);
      if (copy != nullptr) copy->append(piece);
    }
  }

  void next(std::span<char> out) {
    const zip_int64_t count = zip_fread(file_.get(), out.data(), out.size());
    position_ += out.size();
    // libzip compares the checksum only when asked for more than there is.
    char more = 0;
    if (count != static_cast<zip_int64_t>(out.size()) ||
        (position_ == size_ && zip_fread(file_.get(), &more, 1) != 0)) {
      throw damaged(zip_file_strerror(file_.get()));
    }
  }

  std::shared_ptr<zip_t> zip_;
  zip_uint64_t index_;
  std::uint64_t size_;
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_{nullptr, zip_fclose};
  std::uint64_t position_ = 0;
  std::uint64_t wasted_ = 0;  ///< Decoded only to be skipped, after restarts.
  std::unique_ptr<ScratchBytes> unpacked_;
};

}  // namespace

std::unique_ptr<Array> open_npz(const std::string& path, const std::string& variable) {
  const std::shared_ptr<zip_t> zip = open_zip(path, ZIP_RDONLY);
  std::vector<Variable> variables;
  for (zip_int64_t i = 0; i < zip_get_num_entries(zip.get(), 0); ++i) {
    const char* stored = zip_get_name(zip.get(), i, 0);
    const std::string name = stored != nullptr ? stored : "";
    if (!name.ends_with(".npy")) {
      variables.push_back({name, {}, "file"});
      continue;
    }
    EntryBytes entry(zip, i);
    const NpyHeader header = read_npy_header(entry);
    variables.push_back({name.substr(0, name.size() - 4), header.shape,
                         header.type.find('c') == 1 ? "complex" : header.type,
                         NumberType::named(header.type).has_value()});
  }
  auto entry = std::make_unique<EntryBytes>(zip, choose_variable(variables, variable));
  if (entry->size() <= kSmallEntry) entry->unpack();
  auto array = open_npy(std::move(entry));
  array->contents = list_variables(variables);
  return array;
}

void write_npz(const std::filesystem::path& path, const std::vector<NpzEntry>& entries) {
  std::filesystem::create_directories(path.parent_path());
  const std::string partial = path.string() + ".partial";
  // libzip writes under that name with a random ending, which a killed run leaves behind.
  for (const auto& other : std::filesystem::directory_iterator(path.parent_path())) {
    if (other.path().string().starts_with(partial + ".")) std::filesystem::remove(other);
  }
  Zip zip = open_zip(partial, ZIP_CREATE | ZIP_TRUNCATE);
  const auto check = [&](bool good) {
    if (!good) throw DataError("cannot write {}: {}", partial, zip_strerror(zip.get()));
  };
  for (const NpzEntry& entry : entries) {
    zip_source_t* source =
        entry.file.empty() ? zip_source_buffer(zip.get(), entry.bytes.data(), entry.bytes.size(), 0)
                           : zip_source_file(zip.get(), entry.file.c_str(), 0, -1);
    const zip_int64_t index = zip_file_add(zip.get(), (entry.name + ".npy").c_str(), source, 0);
    check(index >= 0);
    // A fixed date and mode, so that equal arrays give equal bytes.
    constexpr zip_uint16_t kFirstOf1980 = 0x21;
    zip_file_set_dostime(zip.get(), index, 0, kFirstOf1980, 0);
    zip_file_set_external_attributes(zip.get(), index, 0, ZIP_OPSYS_UNIX, 0100644U << 16);
    zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0);
  }
  check(zip_close(zip.get()) == 0);
  std::ignore = zip.release();
  File(partial).sync();
  std::filesystem::rename(partial, path);
  File(path.parent_path()).sync();
}

}  // namespace sparseflow
