// MAT files go through matio. It decodes a compressed variable from its start for every part, and
// notices neither a wrong checksum nor every cut, so version 5 files are first checked and
// unpacked.

#include <matio.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>
#include <mutex>

#include "nodes/files/array.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

constexpr size_t kHeaderBytes = 128;

DataError damaged() { return DataError("the MAT file is damaged or cut short"); }

/// Held for each call into matio, which with HDF5 is not thread-safe, and reports through its log.
class Session {
 public:
  Session() {
    failed = false;
    Mat_LogInitFunc("sparseflow", [](int level, char* /*message*/) {
      failed |= (level & (MATIO_LOG_LEVEL_ERROR | MATIO_LOG_LEVEL_CRITICAL)) != 0;
    });
  }

  void check(bool good) const {
    if (!good || failed) throw damaged();
  }

 private:
  static inline std::recursive_mutex mutex;
  static inline bool failed = false;
  std::scoped_lock<std::recursive_mutex> lock_{mutex};
};

struct Close {
  void operator()(mat_t* file) const {
    const Session session;
    Mat_Close(file);
  }
  void operator()(matvar_t* variable) const {
    const Session session;
    Mat_VarFree(variable);
  }
};

Variable describe(const matvar_t& stored) {
  static const std::map<int, std::string> classes{
      {MAT_C_CELL, "cell"},     {MAT_C_STRUCT, "struct"}, {MAT_C_CHAR, "char"},
      {MAT_C_SPARSE, "sparse"}, {MAT_C_DOUBLE, "double"}, {MAT_C_SINGLE, "single"},
      {MAT_C_INT8, "int8"},     {MAT_C_UINT8, "uint8"},   {MAT_C_INT16, "int16"},
      {MAT_C_UINT16, "uint16"}, {MAT_C_INT32, "int32"},   {MAT_C_UINT32, "uint32"},
      {MAT_C_INT64, "int64"},   {MAT_C_UINT64, "uint64"}};
  Variable variable{stored.name != nullptr ? stored.name : "", {}, "object"};
  if (stored.dims != nullptr) variable.shape.assign(stored.dims, stored.dims + stored.rank);
  if (classes.contains(stored.class_type)) variable.type = classes.at(stored.class_type);
  if (stored.isLogical != 0 && variable.type == "uint8") variable.type = "logical";
  if (stored.isComplex != 0) variable.type = "complex " + variable.type;
  // The one without a name is MATLAB's own store for objects.
  variable.real = NumberType::named(variable.type) && !variable.name.empty();
  return variable;
}

struct MatFile {
  explicit MatFile(const std::string& path) {
    const Session session;
    file.reset(Mat_Open(path.c_str(), MAT_ACC_RDONLY));
    if (!file) throw DataError("it is not a binary MAT file, or it is damaged or cut short");
    while (matvar_t* next = Mat_VarReadNextInfo(file.get())) {
      stored.emplace_back(next);
      variables.push_back(describe(*next));
    }
    session.check(true);
  }

  std::unique_ptr<mat_t, Close> file;
  std::vector<std::unique_ptr<matvar_t, Close>> stored;
  std::vector<Variable> variables;
};

/// Where a variable of a version 5 file lies.
struct Element {
  std::uint64_t begin;
  std::uint64_t end;
};

std::vector<Element> elements_of(Bytes& bytes) {
  const bool swapped = bytes.start(kHeaderBytes).back() == 'I';
  std::vector<Element> elements;
  std::uint64_t at = kHeaderBytes;
  while (at + 8 <= bytes.size()) {
    std::uint32_t size = 0;
    bytes.read_at(at + 4, {reinterpret_cast<char*>(&size), sizeof size});
    elements.push_back({at + 8, at + 8 + (swapped ? __builtin_bswap32(size) : size)});
    at = elements.back().end;
  }
  if (at != bytes.size()) throw damaged();
  return elements;
}

/// Writes a MAT file with this one variable, not compressed.
void unpack(Bytes& bytes, Element element, ScratchBytes& copy) {
  constexpr size_t kPiece = size_t{1} << 18;
  copy.append(bytes.start(kHeaderBytes));
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> release(&stream, inflateEnd);
  std::string in;
  std::string out(kPiece, '\0');
  for (int status = Z_OK; status != Z_STREAM_END;) {
    if (stream.avail_in == 0) {
      in.resize(std::min<std::uint64_t>(kPiece, element.end - element.begin));
      bytes.read_at(std::exchange(element.begin, element.begin + in.size()), in);
      stream.next_in = reinterpret_cast<Bytef*>(in.data());
      stream.avail_in = in.size();
    }
    stream.next_out = reinterpret_cast<Bytef*>(out.data());
    stream.avail_out = out.size();
    status = inflate(&stream, Z_NO_FLUSH);
    if ((status != Z_OK && status != Z_STREAM_END) || copy.size() >> 32 > 0) throw damaged();
    copy.append(std::string_view(out).substr(0, out.size() - stream.avail_out));
  }
}

class MatArray final : public Array {
 public:
  MatArray(MatFile file, size_t index)
      : file_(std::move(file)),
        stored_(file_.stored.at(index).get()),
        type_(NumberType::named(file_.variables[index].type).value_or(NumberType())),
        hdf5_(Mat_GetVersion(file_.file.get()) == MAT_FT_MAT73) {
    shape = file_.variables[index].shape;
    column_major = matlab = true;
    white = type_.white;
    double values = 1;
    for (const size_t size : shape) values = hdf5_ ? std::max<double>(values, size) : values * size;
    if (values > INT_MAX)
      throw DataError("its {} values are too many for this version of MAT file", shape_text());
    // A cut file of version 4 shows only here.
    float last = 0;
    if (!hdf5_ && values > 0) read_run(static_cast<size_t>(values) - 1, {&last, 1});
  }

  void read(size_t axis, size_t begin, size_t end, float* out) override {
    if (!hdf5_) return Array::read(axis, begin, end, out);
    std::vector<int> start(shape.size(), 0);
    std::vector<int> stride(shape.size(), 1);
    std::vector<int> edge(shape.begin(), shape.end());
    if (axis < shape.size()) {
      start[axis] = begin;
      edge[axis] = end - begin;
    }
    const Around sizes = around(axis);
    decode({out, sizes.inner * (end - begin) * sizes.outer}, [&](void* data) {
      return Mat_VarReadData(file_.file.get(), stored_, data, start.data(), stride.data(),
                             edge.data());
    });
  }

  /// HDF5 compresses blocks that may span many items.
  bool reads_cheaply(size_t axis) const override { return !hdf5_ && Array::reads_cheaply(axis); }

 private:
  void read_run(std::uint64_t first, std::span<float> out) override {
    decode(out, [&](void* data) {
      return Mat_VarReadDataLinear(file_.file.get(), stored_, data, first, 1, out.size());
    });
  }

  void decode(std::span<float> out, const std::function<int(void*)>& fetch) {
    if (type_.convert != nullptr) buffer_.resize(out.size() * type_.size);
    char* data = type_.convert != nullptr ? buffer_.data() : reinterpret_cast<char*>(out.data());
    const Session session;
    session.check(fetch(data) == 0);
    type_.decode(data, out);
  }

  MatFile file_;
  matvar_t* stored_;
  NumberType type_;
  bool hdf5_;
  std::vector<char> buffer_;
};

}  // namespace

std::unique_ptr<Array> open_mat(const std::string& path, const std::string& variable) {
  FileBytes bytes(path);
  const std::string header = bytes.start(kHeaderBytes);
  using namespace std::string_view_literals;
  const bool version5 = header.size() == kHeaderBytes &&
                        (header.ends_with("\0\1IM"sv) || header.ends_with("\1\0MI"sv));
  const std::vector<Element> elements = version5 ? elements_of(bytes) : std::vector<Element>();
  MatFile file(path);
  const std::string contents = list_variables(file.variables);
  const size_t index = choose_variable(file.variables, variable);
  std::unique_ptr<Array> array;
  if (version5 && file.stored[index]->compression != MAT_COMPRESSION_NONE) {
    ScratchBytes copy;
    unpack(bytes, elements.at(index), copy);
    elements_of(copy);
    MatFile plain(copy.path());
    if (plain.variables.empty() || !plain.variables[0].real) throw damaged();
    array = std::make_unique<MatArray>(std::move(plain), 0);
  } else {
    array = std::make_unique<MatArray>(std::move(file), index);
  }
  array->contents = contents;
  return array;
}

}  // namespace sparseflow
