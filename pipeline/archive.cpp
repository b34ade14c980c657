#include "pipeline/archive.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "pipeline/error.hpp"
#include "pipeline/files.hpp"
#include "pipeline/random.hpp"

namespace sparseflow {
namespace {

// A file is one line, "sparseflow checkpoint VERSION CHECKSUM", then a CBOR map from each value's
// path to its little-endian bytes.
constexpr int kFormatVersion = 4;
constexpr int kOldestVersion = 3;

std::string first_line(int version, std::uint64_t checksum) {
  return fmt::format("sparseflow checkpoint {} {:016x}\n", version, checksum);
}

/// Passes the body on to its file as it is made, so that it is never in memory as a whole.
class HashingBuffer final : public std::streambuf {
 public:
  explicit HashingBuffer(OutputFile& file) : file_(file) {}
  std::uint64_t hash() const { return hash_; }

 private:
  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    hash_ = stable_hash(bytes_of(bytes, count), hash_);
    file_.append(bytes_of(bytes, count));
    return count;
  }
  int_type overflow(int_type byte) override {
    const char value = traits_type::to_char_type(byte);
    xsputn(&value, 1);
    return byte;
  }

  OutputFile& file_;
  std::uint64_t hash_ = stable_hash("");
};

}  // namespace

struct Archive::Store {
  nlohmann::json values = nlohmann::json::object();
  bool loading = false;
  int version = kFormatVersion;
  std::map<std::shared_ptr<const void>, std::uint64_t> saved_ids;
  std::map<std::uint64_t, std::shared_ptr<const void>> loaded_items;
};

Archive::Archive() : store_(std::make_shared<Store>()) {}

Archive Archive::read(const std::filesystem::path& file) {
  const std::string content = read_file(file);
  int version = 0;
  if (std::sscanf(content.c_str(), "sparseflow checkpoint %4d", &version) == 1 &&
      (version > kFormatVersion || version < kOldestVersion)) {
    throw DataError("{} is a checkpoint in format {}, but this sparseflow reads formats {} to {}",
                    file.string(), version, kOldestVersion, kFormatVersion);
  }
  const std::string_view body = std::string_view(content).substr(content.find('\n') + 1);
  if (!content.starts_with(first_line(version, stable_hash(body)))) {
    throw DataError("{} is damaged: its checksum does not match", file.string());
  }
  Archive archive;
  archive.store_->values =
      with_context(file.string(), [&] { return nlohmann::json::from_cbor(body); });
  archive.store_->version = version;
  archive.store_->loading = true;
  return archive;
}

bool Archive::is_current(const std::filesystem::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line.starts_with(fmt::format("sparseflow checkpoint {} ", kFormatVersion));
}

void Archive::write(const std::filesystem::path& file) const {
  OutputFile output(file);
  output.append(first_line(kFormatVersion, 0));
  HashingBuffer buffer(output);
  std::ostream body(&buffer);
  body.exceptions(std::ios::badbit);
  nlohmann::json::to_cbor(store_->values, body);
  output.overwrite(0, first_line(kFormatVersion, buffer.hash()));
  output.commit();
}

Archive Archive::reopened() const {
  Archive archive;
  archive.store_->values = store_->values;
  archive.store_->loading = true;
  return archive;
}

bool Archive::loading() const { return store_->loading; }

bool Archive::since_format(int version) const { return store_->version >= version; }

Archive Archive::child(const std::string& name) const {
  Archive part = *this;
  part.prefix_ += name + "/";
  return part;
}

void Archive::check_count(const std::string& name, size_t count) const {
  if (!loading() || count <= store_->values.size()) return;
  throw DataError("the checkpoint is too small for the {} items of {}{}", count, prefix_, name);
}

void Archive::check_shape(const std::string& name, std::span<const size_t> shape) const {
  if (sizeof(float) * values_in(shape) == static_cast<double>(stored(name).size())) return;
  throw DataError("the checkpoint's {}{} does not have the size of its shape", prefix_, name);
}

const std::vector<std::uint8_t>& Archive::stored(const std::string& name) const {
  const auto found = store_->values.find(prefix_ + name);
  if (found == store_->values.end()) throw DataError("the checkpoint lacks {}{}", prefix_, name);
  return found->get_binary();
}

void Archive::bytes(const std::string& name, void* data, size_t size) {
  auto* first = static_cast<std::uint8_t*>(data);
  if (!loading()) {
    store_->values[prefix_ + name] = nlohmann::json::binary({first, first + size});
    return;
  }
  const auto& source = stored(name);
  if (source.size() != size) {
    throw DataError("the checkpoint's {}{} has {} bytes, not {}", prefix_, name, source.size(),
                    size);
  }
  std::ranges::copy(source, first);
}

template <class Item, class Fields>
void Archive::shared(const std::string& name, std::shared_ptr<const Item>& item, Fields fields) {
  std::uint64_t id = 0;
  bool is_new = false;
  if (!loading() && item) {
    const auto entry = store_->saved_ids.try_emplace(item, store_->saved_ids.size() + 1);
    id = entry.first->second;
    is_new = entry.second;
  }
  (*this)(name, id);
  Archive part = *this;
  part.prefix_ = fmt::format("items/{}/", id);
  if (is_new) fields(part, const_cast<Item&>(*item));  // Saving only reads.
  if (!loading()) return;
  auto& loaded = store_->loaded_items[id];
  if (id != 0 && !loaded) {
    Item fresh;
    fields(part, fresh);
    loaded = share(std::move(fresh));
  }
  item = std::static_pointer_cast<const Item>(loaded);
}

void Archive::operator()(const std::string& name, Origin& origin) {
  std::vector<Origin> one{origin};
  (*this)(name, one);
  origin = one.at(0);
}

void Archive::operator()(const std::string& name, std::vector<Origin>& origins) {
  if (since_format(4)) return contiguous(name, origins);
  const auto& source = stored(name);
  origins.assign(source.size() / kFormat3OriginSize, {});
  for (size_t i = 0; i < origins.size(); ++i) {
    std::memcpy(static_cast<void*>(&origins[i]), &source[i * kFormat3OriginSize],
                kFormat3OriginSize);
  }
}

void Archive::operator()(const std::string& name, Vectors& vectors) {
  (*this)(name + "/values", vectors.values);
  (*this)(name + "/origins", vectors.origins);
}

void Archive::operator()(const std::string& name, Chunk& chunk) {
  size_t kind = chunk.index();
  (*this)(name + "/kind", kind);
  if (loading()) chunk = std::array<Chunk, 3>{FramePtr(), VectorsPtr(), CodesPtr()}.at(kind);
  std::visit([&](auto& item) { (*this)(name, item); }, chunk);
}

void Archive::operator()(const std::string& name, FramePtr& frame) {
  shared(name, frame, [](Archive& part, Frame& item) {
    part("pixels", item.pixels);
    part("origin", item.origin);
  });
}

void Archive::operator()(const std::string& name, VectorsPtr& vectors) {
  shared(name, vectors, [](Archive& part, Vectors& item) { part("vectors", item); });
}

void Archive::operator()(const std::string& name, CodesPtr& codes) {
  shared(name, codes, [](Archive& part, Codes& item) {
    part("samples", item.samples);
    part("dictionary", item.dictionary);
    part("offsets", item.coefficients.offsets);
    part("columns", item.coefficients.columns);
    part("values", item.coefficients.values);
    part("errors", item.errors);
    if (part.since_format(4)) part("sums", item.sums);
  });
}

void Archive::operator()(const std::string& name, DictionaryPtr& dictionary) {
  shared(name, dictionary, [](Archive& part, Dictionary& item) {
    part("atoms", item.atoms);
    part("group_size", item.group_size);
    part("scale", item.scale);
  });
}

}  // namespace sparseflow
