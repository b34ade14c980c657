#include "nodes/sources/frame_files.hpp"

#include <algorithm>

#include "nodes/numeric/kernels.hpp"
#include "nodes/sources/selection.hpp"
#include "pipeline/parallel.hpp"
#include "pipeline/registry.hpp"

namespace sparseflow {
namespace {

const std::string kPictures = "png|jpg|jpeg|jpe|jfif|tif|tiff|bmp|pgm|ppm|pbm|pnm|webp|jp2";
const std::string kVideos =
    "mp4|m4v|mov|avi|mkv|webm|mpg|mpeg|mts|wmv|y4m|gif|ts|m2ts|flv|ogv|3gp|apng|mjpeg|mjpg|mxf|nut|"
    "h264|hevc";
const std::string kNotes = "*.@(txt|md|json|html|pdf|xml|csv|db|ini|hdr|log)|readme*|licen[cs]e*";

/// Stacks that stay open while frames are drawn from all of them.
constexpr size_t kMostOpen = 64;

const RawFormat& preset(std::string_view name) {
  return *std::ranges::find(raw_presets(), name, &RawFormat::name);
}

std::optional<RawFormat> raw_format(const Params& params) {
  const std::string& format = params.text("format");
  const auto refuse = [&](std::initializer_list<const char*> names) {
    for (const char* name : names) {
      if (params.has(name))
        throw ConfigError(R"("{}" does not go with the format {})", name, format);
    }
  };
  if (params.has("layout")) check_layout(params.text("layout"));
  if (format != "raw") refuse({"dtype", "memory_order", "header_bytes"});
  if (format == "auto") return std::nullopt;
  refuse({"variable"});
  if (format != "raw") {
    refuse({"shape", "layout"});
    return preset(format);
  }
  if (!params.has("dtype") || !params.has("shape"))
    throw ConfigError(R"(the format raw needs "dtype" and "shape")");
  return checked_format({.name = format,
                         .dtype = params.text("dtype"),
                         .shape = params.integers("shape"),
                         .layout = params.text_or("layout", ""),
                         .column_major = params.text_or("memory_order", "C") == "F",
                         .header_bytes = params.integer_or("header_bytes", 0),
                         .files = "!(" + kNotes + ")"});
}

Listing list_frame_files(const std::string& node, const std::vector<std::string>& paths,
                         const std::optional<RawFormat>& raw) {
  const Wanted wanted =
      raw ? Wanted{{raw->files}, fmt::format("files of the format {}", raw->name)}
          : Wanted{{fmt::format("*.@({}|{})", kPictures, kVideos), "*.@(npy|npz|mat|iml|imc)"},
                   "images, videos or arrays"};
  try {
    return list_files(paths, wanted);
  } catch (const DataError& error) {
    const std::string published =
        raw ? raw->published
        : matches("IMAGES*.mat", paths.front())
            ? "Olshausen's IMAGES.mat is published at https://www.rctn.org/bruno/sparsenet/"
            : "";
    if (published.empty()) throw;
    throw DataError("{}; {}. Put the data there, or pass --set {}.path=...", error.what(),
                    published, node);
  }
}

void check_finite(const Frame& frame) {
  const size_t bad = first_not_finite(frame.values());
  if (bad == frame.pixels.size()) return;
  const size_t pixel = bad / frame.pixels.shape(2);
  throw DataError("the pixel at row {}, column {} of frame {} (all counted from 0) is {}",
                  pixel / frame.pixels.shape(1), pixel % frame.pixels.shape(1), frame.origin.frame,
                  std::isnan(frame.values()[bad]) ? "NaN" : "infinite");
}

}  // namespace

std::vector<Param> frame_file_params() {
  std::vector<std::string> formats{"auto", "raw"};
  for (const RawFormat& format : raw_presets()) formats.push_back(format.name);
  return {
      Param::paths(
          "path",
          "A file, a folder (searched recursively), a glob, or - for a video on standard input.",
          {"-"}),
      Param::choice("format", formats,
                    "auto reads images, videos, .npy, .npz and MAT files, raw any array without a "
                    "header, and the others one data set each.")
          .with_default("auto"),
      Param::flag("color", "RGB in place of Rec. 601 luma.").with_default(false),
      variable_param(),
      Param::text("layout",
                  "An array's axes, as letters: N frames, H rows, W columns, C channels. Default: "
                  "HWN or HWCN in MATLAB's order, else NHW or NHWC.")
          .optional(),
      Param::integers("shape", 1, Param::kUnbounded,
                      "For raw: one frame's or one stack's sizes. Otherwise: those of the picture "
                      "in each vector of a matrix.")
          .optional(),
      Param::text(
          "dtype",
          "For raw: the type as NumPy writes it, such as uint8, float32, or >u2 for big-endian.")
          .optional(),
      Param::choice("memory_order", {"C", "F"},
                    "For raw: row-major (the default), or column-major as MATLAB writes.")
          .optional(),
      Param::integer("header_bytes", 0, Param::kUnbounded,
                     "For raw: bytes to skip at the start of each file.")
          .optional()};
}

FrameFiles::FrameFiles(const std::string& node, const Params& params)
    : live_(params.list("path").front() == "-"),
      color_(params.flag("color")),
      raw_(raw_format(params)),
      array_{params.text_or("variable", ""), params.text_or("layout", ""),
             params.has("shape") ? params.integers("shape") : std::vector<size_t>()},
      listing_(live_ ? Listing{{{"standard input"}, {}}, {-1}}
                     : list_frame_files(node, params.list("path"), raw_)),
      counts_(size()),
      had_census_(size()),
      most_open_(params.text("order") == "random" ? kMostOpen : 1) {
  if (live_ && raw_)
    throw ConfigError("standard input must be a video, not the format {}", raw_->name);
  if (!raw_ || raw_->labels == 0) return;
  listing_.catalog.labels.clear();
  for (int label = 0; label < raw_->labels; ++label)
    listing_.catalog.labels.push_back(std::to_string(label));
}

std::unique_ptr<FrameReader> FrameFiles::open(size_t file) const {
  if (live_) return open_video("-");
  if (raw_) return open_raw(name(file), *raw_);
  const RawFormat& van_hateren = preset("van_hateren");
  return matches(van_hateren.files, name(file)) ? open_raw(name(file), van_hateren)
                                                : open_frames(name(file), array_);
}

FrameReader& FrameFiles::reader(size_t file, std::uint64_t index) {
  if (const auto found = open_.find(file); found != open_.end()) {
    FrameReader& reader = *found->second;
    if (reader.jumps() || (index + 1 >= reader.count() && counts_[file] != reader.count()))
      return reader;
    open_.erase(found);
  }
  std::erase_if(open_, [](const auto& entry) { return entry.second->count() <= 1; });
  if (open_.size() >= most_open_) open_.erase(std::prev(open_.end()));
  auto reader = open(file);
  if (reader->jumps() && reader->count() == 0) throw DataError("it has no frames");
  if (reader->jumps()) counts_[file] = reader->count();
  stated_frames_ += reader->expected();
  ++stated_files_;
  return *(open_[file] = std::move(reader));
}

void FrameFiles::note_use(size_t file) {
  if (!live_ && std::exchange(noted_, file) != file) stamps_.check(file, name(file));
}

bool FrameFiles::jumps(size_t file) {
  return with_context(name(file), [&] { return reader(file, passed(file)).jumps(); });
}

std::uint64_t FrameFiles::passed(size_t file) const {
  const auto found = open_.find(file);
  return found != open_.end() ? found->second->count() : 0;
}

std::uint64_t FrameFiles::census(size_t file) {
  had_census_[file] = true;
  if (const VideoIndex* video = index(file)) return video->frames;
  return with_context(name(file), [&] {
    const auto source = open(file);
    if (!source->jumps()) return (videos_[file] = source->scan()).frames;
    if (source->count() > 0 && !counts_[file]) counts_[file] = source->count();
    return source->count();
  });
}

const VideoIndex* FrameFiles::index(size_t file) const {
  const auto found = videos_.find(file);
  return found != videos_.end() ? &found->second : nullptr;
}

void FrameFiles::skip_towards(size_t file, std::uint64_t frame) {
  const VideoIndex* video = index(file);
  if (video == nullptr || frame >= counts_[file].value_or(UINT64_MAX)) return;
  with_context(name(file), [&] { reader(file, frame).skip_to(video->key_before(frame)); });
}

bool FrameFiles::reach(size_t file, std::uint64_t index) {
  if (counts_[file] && index >= *counts_[file]) return false;
  if (ahead_.contains(file)) return true;
  return with_context(name(file), [&] {
    FrameReader& source = reader(file, index);
    if (source.reach(index)) return true;
    if (source.count() == 0) throw DataError("it has no frames");
    counts_[file] = source.count();
    return false;
  });
}

void FrameFiles::give_up(size_t file) {
  counts_[file] = passed(file);
  open_.erase(file);
  given_up_.push_back(file);
}

void FrameFiles::try_again() {
  for (const size_t file : std::exchange(given_up_, {})) counts_[file].reset();
}

Frame FrameFiles::frame(size_t file, std::uint64_t index) {
  return with_context(name(file), [&] {
    auto decoded = ahead_.extract(file);
    const auto found = open_.find(file);
    Frame frame =
        decoded
            ? std::move(decoded.mapped())
            : (found != open_.end() ? *found->second : reader(file, index)).frame(index, color_);
    frame.origin.frame = index;
    frame.origin.file = file;
    if (frame.origin.label < 0) frame.origin.label = listing_.labels[file];
    check_finite(frame);
    return frame;
  });
}

bool FrameFiles::worth_decoding_ahead(size_t file) const {
  return size() > 1 && counts_[file] == 1U && !ahead_.contains(file) && current_threads() > 1;
}

void FrameFiles::decode_ahead(const std::vector<size_t>& files) {
  const std::string pattern = "*.@(" + kPictures + "|iml|imc)";
  std::vector<std::optional<Frame>> frames(files.size());
  for_blocks(files.size(), 1, [&](size_t i, size_t /*end*/) {
    if (!matches(pattern, name(files[i])) || counts_[files[i]].value_or(1) != 1) return;
    try {
      const auto reader = open(files[i]);
      if (reader->jumps() && reader->count() == 1) frames[i] = reader->frame(0, color_);
    } catch (const std::exception&) {
      frames[i].reset();  // It fails again in its turn.
    }
  });
  ahead_.clear();
  for (size_t i = 0; i < files.size(); ++i) {
    if (!frames[i]) continue;
    ahead_[files[i]] = std::move(*frames[i]);
    counts_[files[i]] = 1;
  }
}

void FrameFiles::persist(Archive& archive) {
  if (live_ && archive.loading()) {
    throw ConfigError(
        "a run that reads standard input cannot be resumed; to learn on, start a new run "
        "with its dictionary's folder as \"init\"");
  }
  archive("inputs", stamps_);
  archive("read_to_end", read_to_end_);
  size_t listed = size();
  archive("listed", listed);
  if (!archive.loading()) return;
  noted_.reset();
  stamps_.check_list(catalog().files);
  if (read_to_end_ && size() != listed) {
    throw DataError("it had {} files when the run read them, but now has {}", listed, size());
  }
}

}  // namespace sparseflow
