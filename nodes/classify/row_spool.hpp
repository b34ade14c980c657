#pragma once

#include "pipeline/archive.hpp"
#include "pipeline/files.hpp"

namespace sparseflow::classify {

/// Sparse rows that gather on disk, so that a checkpoint holds only their lengths.
class RowSpool {
 public:
  /// The files' names start with `stem`.
  explicit RowSpool(const std::string& stem)
      : paths_{stem + ".columns", stem + ".values"}, columns_(paths_[0]), values_(paths_[1]) {}

  void append(const SparseRows& rows) {
    const std::uint64_t first = offsets_.back();
    for (size_t i = 1; i <= rows.rows(); ++i) offsets_.push_back(first + rows.offsets[i]);
    columns_.append(bytes_of(rows.columns.data(), rows.columns.size()));
    values_.append(bytes_of(rows.values.data(), rows.values.size()));
  }

  void close() {
    columns_.commit();
    values_.commit();
  }

  /// All the rows, once closed.
  SparseRows read() const {
    return {offsets_, read<std::uint32_t>(paths_[0]), read<float>(paths_[1])};
  }

  void persist(Archive& archive) {
    archive("offsets", offsets_);
    archive("columns", columns_);
    archive("values", values_);
  }

 private:
  template <class T>
  std::vector<T> read(const std::string& path) const {
    std::vector<T> items(offsets_.back());
    File(path).read_at(0, {reinterpret_cast<char*>(items.data()), items.size() * sizeof(T)});
    return items;
  }

  std::array<std::string, 2> paths_;
  std::vector<std::uint64_t> offsets_{0};
  OutputFile columns_;
  OutputFile values_;
};

}  // namespace sparseflow::classify
