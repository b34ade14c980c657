// MAT files of version 7.3, which are HDF5 files.

#include <hdf5.h>

#include <array>
#include <mutex>

#include "nodes/files/array.hpp"
#include "pipeline/error.hpp"

namespace sparseflow {
namespace {

/// HDF5 may be built without thread safety, and prints its errors unless each thread says not to.
std::unique_lock<std::recursive_mutex> lock_hdf5() {
  static std::recursive_mutex mutex;
  std::unique_lock lock(mutex);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return lock;
}

template <class Status>
Status checked(Status status) {
  if (status < 0) throw DataError("the MAT file is damaged or cut short");
  return status;
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    const auto lock = lock_hdf5();
    H5Idec_ref(id_);
  }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

std::string class_of(hid_t object) {
  constexpr const char* kName = "MATLAB_class";
  if (H5Aexists(object, kName) <= 0) return "";
  const Handle attribute(H5Aopen(object, kName, H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  if (H5Tget_class(type) != H5T_STRING || H5Tis_variable_str(type) != 0) return "";
  std::string text(H5Aget_storage_size(attribute) + H5Tget_size(type), '\0');
  checked(H5Aread(attribute, type, text.data()));
  return text.substr(0, text.find('\0'));
}

Variable describe(hid_t file, const std::string& name) {
  const Handle object(H5Oopen(file, name.c_str(), H5P_DEFAULT));
  Variable variable{name, {}, class_of(object)};
  if (H5Iget_type(object) != H5I_DATASET) {
    if (H5Aexists(object, "MATLAB_sparse") > 0) variable.type = "sparse";
    return variable;
  }
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank =
      checked(H5Sget_simple_extent_dims(Handle(H5Dget_space(object)), sizes.data(), nullptr));
  // HDF5 lists the slowest axis first.
  variable.shape.assign(sizes.rend() - rank, sizes.rend());
  const Handle type(H5Dget_type(object));
  const H5T_class_t kind = H5Tget_class(type);
  if (variable.type.empty()) {
    variable.type = fmt::format("{}{}",
                                kind == H5T_FLOAT                   ? "float"
                                : H5Tget_sign(type) == H5T_SGN_NONE ? "uint"
                                                                    : "int",
                                8 * H5Tget_size(type));
  }
  if (kind == H5T_COMPOUND) variable.type = "complex " + variable.type;
  if (H5Aexists(object, "MATLAB_empty") > 0) variable = {name, {0, 0}, "empty"};
  variable.real = (kind == H5T_FLOAT || kind == H5T_INTEGER) && NumberType::named(variable.type);
  return variable;
}

class Hdf5Array final : public Array {
 public:
  Hdf5Array(hid_t file, const Variable& variable)
      : data_(H5Dopen2(file, variable.name.c_str(), H5P_DEFAULT)) {
    shape = variable.shape;
    column_major = matlab = true;
    white = NumberType::named(variable.type).value_or(NumberType()).white;
  }

  void read(size_t axis, size_t begin, size_t end, float* out) override {
    std::vector<hsize_t> start(shape.size(), 0);
    std::vector<hsize_t> sizes(shape.rbegin(), shape.rend());
    if (axis < shape.size()) {
      start.rbegin()[axis] = begin;
      sizes.rbegin()[axis] = end - begin;
    }
    const auto lock = lock_hdf5();
    const Handle in_file(H5Dget_space(data_));
    checked(
        H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, sizes.data(), nullptr));
    const Handle in_memory(H5Screate_simple(sizes.size(), sizes.data(), nullptr));
    checked(H5Dread(data_, H5T_NATIVE_FLOAT, in_memory, in_file, H5P_DEFAULT, out));
  }

  /// HDF5 compresses blocks that may span many items.
  bool reads_cheaply(size_t /*axis*/) const override { return false; }

 private:
  Handle data_;
};

}  // namespace

std::unique_ptr<Array> open_hdf5(const std::string& path, const std::string& variable) {
  const auto lock = lock_hdf5();
  const Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  std::vector<std::string> names;
  const auto add = [](hid_t /*group*/, const char* name, const H5L_info_t* link,
                      void* list) -> herr_t {
    // Names with # are MATLAB's own stores.
    if (name[0] != '#' && link->type == H5L_TYPE_HARD)
      static_cast<std::vector<std::string>*>(list)->emplace_back(name);
    return 0;
  };
  checked(H5Literate(file, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names));
  std::vector<Variable> variables;
  variables.reserve(names.size());
  for (const std::string& name : names) variables.push_back(describe(file, name));
  auto array = std::make_unique<Hdf5Array>(file, variables[choose_variable(variables, variable)]);
  array->contents = list_variables(variables);
  return array;
}

}  // namespace sparseflow
