#include "nodes/files/npy.hpp"
#include "nodes/files/npz.hpp"
#include "nodes/outputs/writers.hpp"
#include "pipeline/run_folder.hpp"

namespace sparseflow {
namespace {

namespace fs = std::filesystem;

/// A .npy file whose shape is known only at the end.
class GrowingArray {
 public:
  GrowingArray(fs::path path, std::string type)
      : path_(std::move(path)), type_(std::move(type)), file_(path_) {}

  const fs::path& path() const { return path_; }

  template <class Values>
  void append(const Values& values) {
    start();
    file_.append(bytes_of(values.data(), values.size()));
  }

  void commit(const std::vector<size_t>& shape) {
    start();
    file_.overwrite(0, npy_header(shape, type_));
    file_.commit();
  }

  void persist(Archive& archive) { file_.persist(archive); }

 private:
  void start() {
    if (file_.size() == 0) file_.append(npy_header({0}, type_));
  }

  fs::path path_;
  std::string type_;
  OutputFile file_;
};

/// Where a part of a node's file waits beside the checkpoint, which is removed with it.
fs::path scratch_file(const fs::path& folder, const std::string& name) {
  return folder.parent_path() / kScratchFolder /
         fmt::format("{}.{}.npy", folder.filename().string(), name);
}

/// Frames go into one array until one has another size. Each then gets a numbered file.
class NpyWriter final : public Writer {
 public:
  NpyWriter(Stream input, const fs::path& folder)
      : input_(std::move(input)), folder_(folder), data_(folder / "data.npy", "<f4") {
    if (input_.kind == Kind::frames) {
      shape_ = {0, 0, 0};
      if (input_.shape.at(2) > 1) shape_.push_back(input_.shape[2]);
    } else {
      shape_ = {0, input_.kind == Kind::codes ? input_.atoms : input_.dimension};
    }
  }

  void write(const Chunk& chunk) override {
    std::visit([this](const auto& item) { this->append(*item); }, chunk);
    shape_[0] += item_count(chunk);
  }

  void finish() override {
    if (!mixed_) data_.commit(shape_);
  }

  void persist(Archive& archive) override {
    archive("shape", shape_);
    if (archive.since_format(4)) archive("mixed", mixed_);
    if (mixed_) return;
    // The array may have been split after the checkpoint was taken.
    if (archive.loading() && fs::exists(split_array())) fs::rename(split_array(), data_.path());
    archive("data", data_);
  }

 private:
  void append(const Frame& frame) {
    const size_t rows = frame.pixels.shape(0);
    const size_t cols = frame.pixels.shape(1);
    if (!mixed_ && shape_[0] > 0 && (rows != shape_[1] || cols != shape_[2])) split();
    shape_[1] = rows;
    shape_[2] = cols;
    mixed_ ? write_frame(shape_[0], bytes_of(frame.pixels.data(), frame.pixels.size()))
           : data_.append(frame.pixels);
  }

  fs::path split_array() const { return scratch_file(folder_, "split"); }

  void split() {
    mixed_ = true;
    data_.commit(shape_);
    fs::create_directories(split_array().parent_path());
    fs::rename(data_.path(), split_array());
    const File array(split_array());
    std::string bytes(sizeof(float) * values_in(std::span(shape_).subspan(1)), '\0');
    for (size_t i = 0; i < shape_[0]; ++i) {
      array.read_at(array.size() - (shape_[0] - i) * bytes.size(), bytes);
      write_frame(i, bytes);
    }
  }

  void write_frame(size_t number, std::string_view bytes) const {
    write_file(folder_ / fmt::format("{:06}.npy", number),
               npy_header({shape_.begin() + 1, shape_.end()}).append(bytes));
  }

  void append(const Vectors& vectors) { data_.append(vectors.values); }

  void append(const Codes& codes) {
    const size_t count = codes.samples->size();
    const size_t slab = vectors_per_chunk(input_.atoms);
    for (size_t begin = 0; begin < count; begin += slab) {
      SparseRows part;
      part.append(codes.coefficients, begin, std::min(count, begin + slab));
      data_.append(part.dense(input_.atoms));
    }
  }

  Stream input_;
  fs::path folder_;
  std::vector<size_t> shape_;
  GrowingArray data_;
  bool mixed_ = false;
};

/// The three arrays grow beside the checkpoint, and are packed at the end.
class NpzWriter final : public Writer {
 public:
  NpzWriter(size_t atoms, const fs::path& folder)
      : atoms_(atoms),
        file_(folder / "data.npz"),
        values_(scratch_file(folder, "data"), "<f4"),
        columns_(scratch_file(folder, "indices"), "<i4"),
        offsets_(scratch_file(folder, "indptr"), "<i8") {}

  void write(const Chunk& chunk) override {
    const SparseRows& codes = std::get<CodesPtr>(chunk)->coefficients;
    std::vector<std::uint64_t> starts(codes.offsets.begin(), codes.offsets.end() - 1);
    for (auto& start : starts) start += entries_;
    offsets_.append(starts);
    columns_.append(codes.columns);
    values_.append(codes.values);
    rows_ += codes.rows();
    entries_ += codes.values.size();
  }

  void finish() override {
    offsets_.append(std::array{entries_});
    offsets_.commit({rows_ + 1});
    columns_.commit({entries_});
    values_.commit({entries_});
    const std::array<std::uint64_t, 2> shape{rows_, atoms_};
    write_npz(file_,
              {{.name = "indices", .file = columns_.path()},
               {.name = "indptr", .file = offsets_.path()},
               {.name = "format", .bytes = npy_header({}, "|S3") + "csr"},
               {.name = "shape", .bytes = npy_header({2}, "<i8").append(bytes_of(shape.data(), 2))},
               {.name = "data", .file = values_.path()}});
  }

  void persist(Archive& archive) override {
    archive("rows", rows_);
    archive("entries", entries_);
    archive("values", values_);
    archive("columns", columns_);
    archive("offsets", offsets_);
  }

 private:
  size_t atoms_;
  fs::path file_;
  GrowingArray values_;
  GrowingArray columns_;
  GrowingArray offsets_;
  std::uint64_t rows_ = 0;
  std::uint64_t entries_ = 0;
};

}  // namespace

std::unique_ptr<Writer> npy_writer(const Stream& input, const fs::path& folder) {
  return std::make_unique<NpyWriter>(input, folder);
}

std::unique_ptr<Writer> npz_writer(const Stream& input, const fs::path& folder) {
  return std::make_unique<NpzWriter>(input.atoms, folder);
}

}  // namespace sparseflow
