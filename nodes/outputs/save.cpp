#include <fmt/format.h>

#include "nodes/builtin.hpp"
#include "nodes/files/csv_text.hpp"
#include "nodes/outputs/writers.hpp"
#include "pipeline/files.hpp"

namespace sparseflow {
namespace {

class Save final : public Stateful {
 public:
  explicit Save(Setup& setup) : input_(setup.input), params_(setup.params()) {
    setup.spread = Spread::gathers;
    const std::string& format = params_.text("format");
    const Kind needed = format == "png"   ? Kind::frames
                        : format == "npz" ? Kind::codes
                                          : input_.kind;
    if (input_.kind != needed) {
      throw ConfigError(R"(the format {} is for {}, but "{}" gives {})", format, name_of(needed),
                        params_.text("input"), name_of(input_.kind));
    }
    if (params_.integer("bits") % 8 != 0)
      throw ConfigError("\"bits\" is {}, but must be 8 or 16", params_.integer("bits"));
  }

  void begin(const std::filesystem::path& folder) override {
    const std::string& format = params_.text("format");
    writer_ = format == "png"   ? png_writer(input_, params_, folder)
              : format == "npz" ? npz_writer(input_, folder)
                                : npy_writer(input_, folder);
    index_.emplace(folder / "index.csv");
  }

  void push(const Chunk& input) override {
    writer_->write(input);
    if (params_.flag("index")) write_index(origins_of(input));
  }

  void finish() override {
    writer_->finish();
    if (!params_.flag("index")) return;
    write_index({});
    index_->commit();
  }

  void persist(Archive& archive) override {
    writer_->persist(archive);
    archive("index", *index_);
  }

 private:
  void write_index(std::span<const Origin> origins) {
    if (index_->size() == 0) index_->append("file,frame,row,column,label,offset,scale\n");
    for (const Origin& origin : origins) {
      const std::string label =
          origin.label < 0 ? "" : csv_text(input_.catalog->labels.at(origin.label));
      index_->append(fmt::format(
          "{},{},{},{},{},{},{}\n", csv_text(input_.catalog ? input_.file_of(origin) : ""),
          origin.frame, origin.row, origin.column, label, origin.offset, origin.scale));
    }
  }

  Stream input_;
  Params params_;
  std::unique_ptr<Writer> writer_;
  std::optional<OutputFile> index_;
};

}  // namespace

NodeType save_type() {
  return {
      .name = "save",
      .help = "Writes its input into its own folder.",
      .inputs = {Kind::frames, Kind::vectors, Kind::codes},
      .output = Kind::none,
      .params =
          {Param::choice("format", {"npy", "png", "npz"},
                         "npy is one float32 array (or one a frame, if their sizes differ), png a "
                         "file for each frame, and npz codes as a "
                         "SciPy CSR matrix.")
               .with_default("npy"),
           Param::flag("index", "Also writes each item's origin to index.csv.").with_default(false),
           Param::choice(
               "range", {"auto", "clip", "stretch"},
               "For png: clip takes 0..1 as black to white, and stretch each frame's own extremes. "
               "auto clips to the range that the file uses, and stretches filtered frames.")
               .with_default("auto"),
           Param::integer("bits", 8, 16, "For png: 8 or 16.").with_default(8)},
      .create = construct<Save>};
}

}  // namespace sparseflow
