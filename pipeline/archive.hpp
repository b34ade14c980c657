#pragma once

#include <cstring>
#include <deque>
#include <filesystem>
#include <map>
#include <string>

#include "pipeline/items.hpp"

namespace sparseflow {

/// Named values in a checkpoint. One function serves for both directions: `archive("seen", seen_)`
/// stores the value when saving and assigns it when loading. A class with a `persist(Archive&)`
/// member can be stored whole.
class Archive {
 public:
  /// An empty archive to save into.
  Archive();
  /// An archive to load from, after checking the file's version and checksum.
  static Archive read(const std::filesystem::path& file);
  /// Whether the file exists, and is in the format that this build writes.
  static bool is_current(const std::filesystem::path& file);
  void write(const std::filesystem::path& file) const;
  /// What was saved here, as an archive to load from.
  Archive reopened() const;

  bool loading() const;
  /// False only when loading a checkpoint whose format is older than `version`.
  bool since_format(int version) const;
  /// The part of this archive under `name`.
  Archive child(const std::string& name) const;

  template <class T>
  void operator()(const std::string& name, T& value) {
    if constexpr (requires(Archive & part) { value.persist(part); }) {
      Archive part = child(name);
      value.persist(part);
    } else {
      static_assert(std::is_trivially_copyable_v<T>);
      bytes(name, &value, sizeof value);
    }
  }

  void operator()(const std::string& name, std::string& text) { contiguous(name, text); }

  template <class T>
  void operator()(const std::string& name, std::vector<T>& values) {
    static_assert(std::is_trivially_copyable_v<T>);
    contiguous(name, values);
  }

  template <class T>
  void operator()(const std::string& name, std::deque<T>& values) {
    size_t size = values.size();
    (*this)(name + "/size", size);
    check_count(name, size);
    values.resize(size);
    for (size_t i = 0; i < size; ++i) (*this)(name + "/" + std::to_string(i), values[i]);
  }

  template <size_t Rank>
  void operator()(const std::string& name, xt::xtensor<float, Rank>& array) {
    auto shape = array.shape();
    (*this)(name + "/shape", shape);
    if (loading()) {
      check_shape(name, shape);
      array.resize(shape);
    }
    bytes(name, array.data(), array.size() * sizeof(float));
  }

  void operator()(const std::string& name, Origin& origin);
  void operator()(const std::string& name, std::vector<Origin>& origins);
  void operator()(const std::string& name, Vectors& vectors);
  void operator()(const std::string& name, Chunk& chunk);
  // A shared item is stored once, however many holders it has. It may be null.
  void operator()(const std::string& name, FramePtr& frame);
  void operator()(const std::string& name, VectorsPtr& vectors);
  void operator()(const std::string& name, CodesPtr& codes);
  void operator()(const std::string& name, DictionaryPtr& dictionary);

 private:
  struct Store;

  template <class Container>
  void contiguous(const std::string& name, Container& values) {
    constexpr size_t kSize = sizeof(typename Container::value_type);
    if (loading()) values.resize(stored(name).size() / kSize);
    bytes(name, values.data(), values.size() * kSize);
  }

  template <class Item, class Fields>
  void shared(const std::string& name, std::shared_ptr<const Item>& item, Fields fields);

  // Sizes are checked against what the checkpoint holds before memory is taken for them.
  void check_count(const std::string& name, size_t count) const;
  void check_shape(const std::string& name, std::span<const size_t> shape) const;
  const std::vector<std::uint8_t>& stored(const std::string& name) const;
  void bytes(const std::string& name, void* data, size_t size);

  std::shared_ptr<Store> store_;
  std::string prefix_;
};

}  // namespace sparseflow
