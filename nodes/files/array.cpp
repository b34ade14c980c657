#include "nodes/files/array.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

/// Values that are converted at a time, so that they stay in cache.
constexpr size_t kPiece = size_t{1} << 16;
/// Reading this many unwanted values costs about as much as one more call to skip them.
constexpr size_t kGapValues = 1024;

std::string sizes_text(const std::vector<size_t>& shape) {
  return shape.empty() ? "1" : fmt::format("{}", fmt::join(shape, " x "));
}

}  // namespace

std::string Array::shape_text() const { return sizes_text(shape); }

Array::Around Array::around(size_t axis) const {
  Around sizes;
  for (size_t i = 0; i < shape.size(); ++i) {
    const bool faster = axis == shape.size() || (i < axis) == column_major;
    (i == axis ? sizes.own : faster ? sizes.inner : sizes.outer) *= shape[i];
  }
  return sizes;
}

void LinearArray::read(size_t axis, size_t begin, size_t end, float* out) {
  const Around sizes = around(axis);
  const size_t run = (end - begin) * sizes.inner;
  const size_t pitch = sizes.own * sizes.inner;
  if (run == pitch) return read_run(0, {out, run * sizes.outer});
  const size_t together = sizes.outer > 1 && pitch - run <= kGapValues ? kPiece / pitch : 0;
  std::vector<float> lines(together * pitch);
  for (size_t line = 0; line < sizes.outer; ++line) {
    if (together == 0) {
      read_run(line * pitch + begin * sizes.inner, {out + line * run, run});
      continue;
    }
    if (line % together == 0) {
      read_run(line * pitch,
               std::span(lines).first(std::min(together, sizes.outer - line) * pitch));
    }
    std::copy_n(&lines[line % together * pitch + begin * sizes.inner], run, out + line * run);
  }
}

BinaryArray::BinaryArray(std::unique_ptr<Bytes> bytes, std::uint64_t offset, NumberType type,
                         std::vector<size_t> sizes, bool in_columns, Prefix prefix)
    : bytes_(std::move(bytes)), offset_(offset), type_(type), prefix_(std::move(prefix)) {
  shape = std::move(sizes);
  column_major = in_columns;
  white = type.white;
  const std::uint64_t held = (bytes_->size() - std::min(offset, bytes_->size())) / type.size;
  if (values_in(shape) > static_cast<double>(held)) {
    throw DataError("it is cut short: its header promises {} values, but it holds {}", shape_text(),
                    held);
  }
}

BinaryArray::BinaryArray(std::unique_ptr<Bytes> bytes, size_t rows, size_t cols)
    : BinaryArray(std::move(bytes), 0, {sizeof(float), 1, nullptr}, {rows, cols}, false, {}) {}

void BinaryArray::read_run(std::uint64_t first, std::span<float> out) {
  if (prefix_.size > 0) {
    const size_t length = around(slowest_axis()).inner;
    const size_t record = prefix_.size + length * type_.size;
    buffer_.resize(out.size() / length * record);
    bytes_->read_at(offset_ + first / length * record, buffer_);
    for (size_t i = 0; i * length < out.size(); ++i) {
      prefix_.inspect(first / length + i, {&buffer_[i * record], prefix_.size});
      char* values = &buffer_[i * record + prefix_.size];
      if (type_.convert == nullptr) {
        values = static_cast<char*>(std::memcpy(&out[i * length], values, length * sizeof(float)));
      }
      type_.decode(values, out.subspan(i * length, length));
    }
    return;
  }
  for (size_t done = 0; done < out.size(); done += kPiece) {
    const auto piece = out.subspan(done, std::min(kPiece, out.size() - done));
    if (type_.convert != nullptr) buffer_.resize(piece.size() * type_.size);
    char* values =
        type_.convert != nullptr ? buffer_.data() : reinterpret_cast<char*>(piece.data());
    bytes_->read_at(offset_ + (first + done) * type_.size, {values, piece.size() * type_.size});
    type_.decode(values, piece);
  }
}

std::string list_variables(const std::vector<Variable>& variables) {
  constexpr size_t kShown = 40;
  std::vector<std::string> entries;
  for (const Variable& variable : std::span(variables).first(std::min(kShown, variables.size()))) {
    entries.push_back(
        fmt::format("{} ({} {})", variable.name, sizes_text(variable.shape), variable.type));
  }
  if (variables.size() > kShown)
    entries.push_back(fmt::format("and {} more", variables.size() - kShown));
  return entries.empty() ? "it holds nothing"
                         : fmt::format("it holds {}", fmt::join(entries, ", "));
}

size_t choose_variable(const std::vector<Variable>& variables, const std::string& wanted) {
  std::vector<size_t> found;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (wanted.empty() ? variables[i].real : variables[i].name == wanted) found.push_back(i);
  }
  // Single numbers beside an array are notes on it.
  const auto is_array = [&](size_t i) { return values_in(variables[i].shape) > 1; };
  if (std::ranges::any_of(found, is_array)) std::erase_if(found, std::not_fn(is_array));
  if (found.size() == 1 && variables[found[0]].real) return found[0];
  const std::string cause =
      found.size() > 1 ? "it has several arrays of numbers, so name one as \"variable\""
      : wanted.empty() ? "it has no full array of real numbers"
      : found.empty()  ? fmt::format("it has no variable \"{}\"", wanted)
                       : fmt::format("\"{}\" is not a full array of real numbers", wanted);
  throw DataError("{}; {}", cause, list_variables(variables));
}

std::unique_ptr<Array> open_array(const std::string& path, std::string_view start,
                                  const std::string& variable) {
  const std::string extension = extension_of(path);
  if (start.starts_with("PK\3\4")) return open_npz(path, variable);
  if (start.starts_with("\x93NUMPY") || extension == ".npy") {
    return open_npy(std::make_unique<FileBytes>(path));
  }
  if (extension == ".npz") return open_npz(path, variable);
  if (start.starts_with("MATLAB ") || extension == ".mat") return open_mat(path, variable);
  return nullptr;
}

}  // namespace sparseflow
