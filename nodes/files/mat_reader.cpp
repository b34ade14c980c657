// MAT files up to version 7 go through matio. It decodes a compressed variable from its start for
// every part, and notices neither a wrong checksum nor a cut, so they are first checked and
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

/// Held for each call into matio, which reports errors through one log for all threads.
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

/// The least that a file of version 4 with these variables takes.
double version4_bytes(const MatFile& file) {
  constexpr double kHeader = 21;
  double bytes = 0;
  for (size_t i = 0; i < file.stored.size(); ++i) {
    const matvar_t& stored = *file.stored[i];
    bytes += kHeader + file.variables[i].name.size() +
             values_in(file.variables[i].shape) * Mat_SizeOf(stored.data_type) *
                 (stored.isComplex != 0 ? 2 : 1);
  }
  return bytes;
}

class MatArray final : public LinearArray {
 public:
  MatArray(MatFile file, size_t index)
      : file_(std::move(file)),
        stored_(file_.stored.at(index).get()),
        type_(NumberType::named(file_.variables[index].type).value_or(NumberType())) {
    shape = file_.variables[index].shape;
    column_major = matlab = true;
    white = type_.white;
    if (values_in(shape) > INT_MAX)
      throw DataError("its {} values are too many for this version; save it with -v7.3",
                      shape_text());
  }

 private:
  void read_run(std::uint64_t first, std::span<float> out) override {
    if (type_.convert != nullptr) buffer_.resize(out.size() * type_.size);
    char* data = type_.convert != nullptr ? buffer_.data() : reinterpret_cast<char*>(out.data());
    const Session session;
    session.check(Mat_VarReadDataLinear(file_.file.get(), stored_, data, first, 1, out.size()) ==
                  0);
    type_.decode(data, out);
  }

  MatFile file_;
  matvar_t* stored_;
  NumberType type_;
  std::vector<char> buffer_;
};

}  // namespace

std::unique_ptr<Array> open_mat(const std::string& path, const std::string& variable) {
  FileBytes bytes(path);
  const std::string header = bytes.start(kHeaderBytes);
  using namespace std::string_view_literals;
  if (header.starts_with("MATLAB 7.3") || header.starts_with("\x89HDF") ||
      header.ends_with("\0\2IM"sv))
    return open_hdf5(path, variable);
  const bool version5 = header.size() == kHeaderBytes &&
                        (header.ends_with("\0\1IM"sv) || header.ends_with("\1\0MI"sv));
  const std::vector<Element> elements = version5 ? elements_of(bytes) : std::vector<Element>();
  MatFile file(path);
  if (!version5 && version4_bytes(file) > bytes.size()) throw damaged();
  const std::string contents = list_variables(file.variables);
  const size_t index = choose_variable(file.variables, variable);
  std::unique_ptr<Array> array;
  if (version5 && file.stored[index]->compression != MAT_COMPRESSION_NONE) {
    ScratchBytes copy;
    unpack(bytes, elements.at(index), copy);
    elements_of(copy);
    MatFile plain(copy.path());
    if (plain.variables.empty() || !plain.variables[0].real) throw damaged();
    if (values_in(plain.variables[0].shape) > copy.size()) throw damaged();
    array = std::make_unique<MatArray>(std::move(plain), 0);
  } else {
    if (values_in(file.variables[index].shape) > bytes.size()) throw damaged();
    array = std::make_unique<MatArray>(std::move(file), index);
  }
  array->contents = contents;
  return array;
}

}  // namespace sparseflow
