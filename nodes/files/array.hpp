#pragma once

// Arrays in files, read a part at a time as float32. Errors do not name the file; callers add that.

#include <functional>
#include <vector>

#include "nodes/files/bytes.hpp"
#include "nodes/files/number_type.hpp"
#include "pipeline/matrix.hpp"

namespace sparseflow {

class Array {
 public:
  virtual ~Array() = default;

  /// Fills `out` with positions `begin` to `end` of one axis and all of the others, in the array's
  /// own order. The axis after the last has one position.
  virtual void read(size_t axis, size_t begin, size_t end, float* out) = 0;
  /// Whether a few positions cost as little for each as many do.
  virtual bool reads_cheaply(size_t axis) const { return around(axis).outer == 1; }

  /// The sizes of an axis, and of those that vary faster and slower in the file.
  struct Around {
    size_t inner = 1;
    size_t own = 1;
    size_t outer = 1;
  };
  Around around(size_t axis) const;
  size_t slowest_axis() const { return column_major ? shape.size() - 1 : 0; }
  /// Such as "512 x 512 x 10".
  std::string shape_text() const;

  std::vector<size_t> shape;
  bool column_major = false;
  double white = 1;         ///< See `NumberType`.
  std::string header_hash;  ///< Of a table, as in `csv::Layout`.
  bool matlab = false;      ///< Its axes follow MATLAB's customs rather than NumPy's.
  std::string contents;     ///< What its file holds, for messages.
};

/// An array whose values can be read in runs.
class LinearArray : public Array {
 public:
  void read(size_t axis, size_t begin, size_t end, float* out) final;

 private:
  /// Consecutive values in the file's order.
  virtual void read_run(std::uint64_t first, std::span<float> out) = 0;
};

/// Numbers that lie one after another.
class BinaryArray final : public LinearArray {
 public:
  /// Bytes that stand before each position of the slowest axis.
  struct Prefix {
    size_t size = 0;
    std::function<void(std::uint64_t position, std::string_view bytes)> inspect;
  };

  /// Throws if `bytes` end before the array does.
  BinaryArray(std::unique_ptr<Bytes> bytes, std::uint64_t offset, NumberType type,
              std::vector<size_t> sizes, bool in_columns, Prefix prefix);
  /// A float32 matrix in C order.
  BinaryArray(std::unique_ptr<Bytes> bytes, size_t rows, size_t cols);

 private:
  void read_run(std::uint64_t first, std::span<float> out) override;

  std::unique_ptr<Bytes> bytes_;
  std::uint64_t offset_;
  NumberType type_;
  Prefix prefix_;
  std::string buffer_;
};

/// What a MAT or npz file holds under one name.
struct Variable {
  std::string name;
  std::vector<size_t> shape;
  std::string type;
  bool real = false;  ///< A full array of real numbers.
};

/// The variable that is `wanted`, or without a name the only array of numbers.
size_t choose_variable(const std::vector<Variable>& variables, const std::string& wanted);
/// Such as "it holds A (3 x 5 double), B (1 x 1 struct)".
std::string list_variables(const std::vector<Variable>& variables);

std::unique_ptr<Array> open_npy(std::unique_ptr<Bytes> bytes);
std::unique_ptr<Array> open_npz(const std::string& path, const std::string& variable);
std::unique_ptr<Array> open_mat(const std::string& path, const std::string& variable);
/// A MAT file of version 7.3.
std::unique_ptr<Array> open_hdf5(const std::string& path, const std::string& variable);
/// A .npy, .npz or MAT file, known by its first bytes or its extension. Null for any other.
std::unique_ptr<Array> open_array(const std::string& path, std::string_view start,
                                  const std::string& variable);

}  // namespace sparseflow
