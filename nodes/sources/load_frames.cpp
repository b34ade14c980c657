#include "nodes/builtin.hpp"
#include "nodes/files/frame_reader.hpp"
#include "nodes/files/listing.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/sources/selection.hpp"

namespace sparseflow {
namespace {

const std::vector<std::string> kExtensions{
    ".png",  ".jpg", ".jpeg", ".tif", ".tiff", ".bmp",  ".pgm", ".ppm",  ".pbm", ".pnm",
    ".webp", ".jp2", ".mp4",  ".m4v", ".mov",  ".avi",  ".mkv", ".webm", ".mpg", ".mpeg",
    ".mts",  ".wmv", ".y4m",  ".gif", ".ts",   ".m2ts", ".flv", ".ogv",  ".3gp", ".apng"};

/// Frames that one call may skip.
constexpr std::uint64_t kSkipsPerPull = 32;

/// The files are listed once for all stages.
struct Files {
  Listing listing;
  InputStamps stamps;
  bool read_to_end = false;
};

class LoadFrames final : public Stateful {
 public:
  explicit LoadFrames(Setup& setup)
      : color_(setup.params().flag("color")),
        start_(setup.params().integer("start")),
        step_(setup.params().integer("step")),
        count_(setup.params().integer_or("count", Param::kUnbounded)),
        repeat_(setup.params().integer("repeat")) {
    if (!setup.kept) {
      setup.kept =
          std::make_shared<Files>(Files{list_files(setup.params().list("path"), kExtensions), {}});
    }
    files_ = std::static_pointer_cast<Files>(setup.kept);
    setup.output.catalog = catalog_ = {files_, &files_->listing.catalog};

    // The first frame shows that the source opens, and gives the nodes below a size to check.
    seek(0);
    const Frame first = current();
    const auto& shape = first.pixels.shape();
    setup.output.shape = {start_ == 0 ? shape[0] : 0, start_ == 0 ? shape[1] : 0, shape[2]};
    rewind(0);
  }

  std::optional<Chunk> pull() override {
    while (at_.pass < repeat_) {
      if (at_.taken < count_) {
        const std::uint64_t wanted = start_ + at_.taken * step_;
        const std::uint64_t reachable = std::min(wanted, at_.read + kSkipsPerPull);
        if (seek(reachable)) {
          if (reachable < wanted) return Chunk();
          ++at_.taken;
          return share(current());
        }
        files_->read_to_end = true;
      }
      if (at_.taken == 0) {
        throw DataError("\"start\" is {}, but there are only {} frames", start_, at_.read);
      }
      rewind(at_.pass + 1);
    }
    return std::nullopt;
  }

  void persist(Archive& archive) override {
    archive("position", at_);
    archive("inputs", files_->stamps);
    archive("read_to_end", files_->read_to_end);
    if (!archive.loading()) return;
    const std::vector<std::string>& files = catalog_->files;
    const size_t known = files_->stamps.size();
    for (size_t i = 0; i < known; ++i) files_->stamps.check(i, i < files.size() ? files[i] : "");
    if (files_->read_to_end && files.size() > known) {
      throw DataError("{} was added after the run had read all its files", files[known]);
    }
  }

 private:
  struct Position {
    std::uint64_t pass = 0;
    std::uint64_t taken = 0;  ///< In this pass, as is `read`, which also counts skipped frames.
    std::uint64_t read = 0;
    std::uint64_t file = 0;
    std::uint64_t read_in_file = 0;
  };

  const std::string& file() const { return catalog_->files[at_.file]; }

  void rewind(std::uint64_t pass) {
    at_ = {.pass = pass};
    reader_.reset();
  }

  bool advance_in_file() {
    return with_context(file(), [&] { return reader_->advance(); });
  }

  /// Moves forward to this frame of the files as one sequence; false if there is none.
  bool seek(std::uint64_t index) {
    while (at_.read <= index) {
      if (at_.file == catalog_->files.size()) return false;
      if (!reader_) {
        files_->stamps.check(at_.file, file());
        reader_ = open_frames(file());
        // After a checkpoint. Frames are counted by decoding, since timestamps can mislead.
        for (std::uint64_t i = 0; i < at_.read_in_file; ++i) advance_in_file();
      }
      if (advance_in_file()) {
        ++at_.read;
        ++at_.read_in_file;
      } else {
        if (at_.read_in_file == 0) throw DataError("{} has no frames", file());
        reader_.reset();
        ++at_.file;
        at_.read_in_file = 0;
      }
    }
    return true;
  }

  Frame current() {
    return with_context(file(), [&] {
      Frame frame{pixels_of(reader_->picture(color_), color_),
                  {.frame = at_.read_in_file - 1,
                   .file = static_cast<std::uint32_t>(at_.file),
                   .label = files_->listing.labels[at_.file]}};
      const auto& pixels = frame.pixels;
      if (const size_t bad = first_not_finite({pixels.data(), pixels.size()});
          bad < pixels.size()) {
        const size_t pixel = bad / pixels.shape(2);
        throw DataError("the pixel at row {}, column {} of frame {} (all counted from 0) is {}",
                        pixel / pixels.shape(1), pixel % pixels.shape(1), frame.origin.frame,
                        std::isnan(pixels.data()[bad]) ? "NaN" : "infinite");
      }
      return frame;
    });
  }

  bool color_;
  std::uint64_t start_;
  std::uint64_t step_;
  std::uint64_t count_;
  std::uint64_t repeat_;
  std::shared_ptr<const Catalog> catalog_;
  std::shared_ptr<Files> files_;
  Position at_;
  std::unique_ptr<FrameReader> reader_;
};

}  // namespace

NodeType load_frames_type() {
  return {.name = "load_frames",
          .help = "Decodes videos and images, all files as one sequence of frames.",
          .output = Kind::frames,
          .params = {Param::paths("path", "A file, a folder (searched recursively) or a glob."),
                     Param::flag("color", "RGB in place of Rec. 601 luma.").with_default(false),
                     start_param(),
                     Param::integer("step", 1, Param::kUnbounded, "Takes one frame in this many.")
                         .with_default(1),
                     count_param(), repeat_param()},
          .create = construct<LoadFrames>};
}

}  // namespace sparseflow
