#include <fmt/format.h>

#include "nodes/builtin.hpp"
#include "nodes/files/csv_text.hpp"
#include "nodes/files/npy.hpp"

namespace sparseflow {
namespace {

class Save final : public Stateful {
 public:
  explicit Save(Setup& setup) : input_(setup.input), with_index_(setup.params().flag("index")) {
    if (input_.kind == Kind::frames) {
      shape_ = {0, 0, 0};
      if (input_.shape.at(2) > 1) shape_.push_back(input_.shape[2]);
    } else {
      shape_ = {0, input_.kind == Kind::codes ? input_.atoms : input_.dimension};
    }
  }

  void begin(const std::filesystem::path& folder) override {
    data_.emplace(folder / "data.npy");
    index_.emplace(folder / "index.csv");
  }

  void push(const Chunk& input) override {
    start_files();
    std::visit([this](const auto& item) { write(*item); }, input);
    shape_[0] += item_count(input);
  }

  void finish() override {
    start_files();
    data_->overwrite(0, npy_header(shape_));
    data_->commit();
    if (with_index_) index_->commit();
  }

  void persist(Archive& archive) override {
    archive("shape", shape_);
    archive("data", *data_);
    archive("index", *index_);
  }

 private:
  void start_files() {
    if (data_->size() > 0) return;
    data_->append(npy_header(shape_));
    if (with_index_) index_->append("file,frame,row,column,label,offset,scale\n");
  }

  void write(const Frame& frame) {
    const size_t rows = frame.pixels.shape(0);
    const size_t cols = frame.pixels.shape(1);
    if (shape_[0] > 0 && (rows != shape_[1] || cols != shape_[2])) {
      throw DataError(
          "one array needs frames of one size, but {} is {} x {} and those before it are {} x {}",
          file_of(frame.origin), cols, rows, shape_[2], shape_[1]);
    }
    shape_[1] = rows;
    shape_[2] = cols;
    data_->append(bytes_of(frame.pixels.data(), frame.pixels.size()));
    write_index({&frame.origin, 1});
  }

  void write(const Vectors& vectors) {
    data_->append(bytes_of(vectors.values.data(), vectors.values.size()));
    write_index(vectors.origins);
  }

  void write(const Codes& codes) {
    const size_t count = codes.samples->size();
    const size_t slab = vectors_per_chunk(input_.atoms);
    for (size_t begin = 0; begin < count; begin += slab) {
      SparseRows part;
      part.append(codes.coefficients, begin, std::min(count, begin + slab));
      const Matrix dense = part.dense(input_.atoms);
      data_->append(bytes_of(dense.data(), dense.size()));
    }
    write_index(codes.samples->origins);
  }

  std::string file_of(const Origin& origin) const {
    return input_.catalog ? input_.catalog->files.at(origin.file) : "";
  }

  void write_index(std::span<const Origin> origins) {
    if (!with_index_) return;
    for (const Origin& origin : origins) {
      const std::string label =
          origin.label < 0 ? "" : csv_text(input_.catalog->labels.at(origin.label));
      index_->append(fmt::format("{},{},{},{},{},{},{}\n", csv_text(file_of(origin)), origin.frame,
                                 origin.row, origin.column, label, origin.offset, origin.scale));
    }
  }

  Stream input_;
  bool with_index_;
  std::vector<size_t> shape_;
  std::optional<OutputFile> data_;
  std::optional<OutputFile> index_;
};

}  // namespace

NodeType save_type() {
  return {.name = "save",
          .help = "Writes its input as one float32 array, data.npy, in its own folder.",
          .inputs = {Kind::frames, Kind::vectors, Kind::codes},
          .output = Kind::none,
          .params = {Param::choice("format", {"npy"}, "The file format.").with_default("npy"),
                     Param::flag("index", "Also writes each item's origin to index.csv.")
                         .with_default(false)},
          .create = construct<Save>};
}

}  // namespace sparseflow
