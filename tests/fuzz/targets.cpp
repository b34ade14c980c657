// libFuzzer targets for the config reader and for each reader of bytes that is written here.
// Whatever the input, a reader must give values or throw. `--target=NAME` picks one.

#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "nodes/builtin.hpp"
#include "nodes/files/mat.hpp"
#include "nodes/files/raw_frames.hpp"
#include "nodes/files/vector_file.hpp"
#include "pipeline/plan.hpp"

namespace sparseflow::fuzz {
namespace {

using Target = std::function<void(std::string_view)>;

/// A small file may rightly unpack to a large one; only this many values of it are read.
constexpr size_t kMostValues = size_t{1} << 20;

/// Runs `body`, for which an error is a proper answer.
void attempt(const std::function<void()>& body) {
  try {
    body();
  } catch (const std::bad_alloc&) {
    std::abort();
  } catch (const std::exception&) {
    return;
  }
}

/// The bytes as a file in the working folder.
std::string file_of(std::string_view bytes, std::string_view extension) {
  std::string path = fmt::format("input-{}{}", ::getpid(), extension);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void read_vectors(const std::string& path) {
  for (const bool in_columns : {false, true}) {
    attempt([&] {
      VectorFile file(path, {.in_columns = in_columns});
      Matrix values =
          uninitialized(std::min(file.count(), kMostValues / file.dimension()), file.dimension());
      file.read(0, values);
    });
  }
}

void read_frames(const std::function<std::unique_ptr<FrameReader>()>& open) {
  attempt([&] {
    const auto reader = open();
    if (reader->count() == 0) return;
    reader->frame(reader->count() - 1, true);
    reader->frame(0, false);
  });
}

void config(std::string_view text) {
  static const Registry registry = builtin_nodes();
  std::optional<Config> parsed;
  attempt([&] { parsed = parse_config(text, registry); });
  if (parsed) attempt([&] { make_plan(*parsed); });
}

Target arrays(const char* extension) {
  return [extension](std::string_view bytes) {
    // Those are parsed by HDF5 alone, which leaks a little on some damaged files.
    if (mat::is_hdf5(bytes.substr(0, mat::kHeaderBytes))) return;
    const std::string path = file_of(bytes, extension);
    read_vectors(path);
    read_frames([&] { return open_frames(path, {}); });
  };
}

void records(std::string_view bytes) {
  for (const char* extension : {".fvecs", ".bvecs", ".fbin", ".csv"}) {
    read_vectors(file_of(bytes, extension));
  }
  const RawFormat labelled{
      .name = "raw", .dtype = ">u2", .shape = {3, 2, 2}, .layout = "CHW", .labels = 10};
  read_frames([&] { return open_raw(file_of(bytes, ".bin"), labelled); });
}

void pictures(std::string_view bytes) {
  if (bytes.starts_with('\xFF')) return attempt([&] { decode_jpeg(bytes); });
  read_frames([&] { return open_tiff(file_of(bytes, ".tif")); });
}

/// The checksum is put right, and each stored name is loaded as each kind of value.
void checkpoint(std::string_view bytes) {
  const std::string_view body = bytes.substr(bytes.find('\n') + 1);
  attempt([&] { Archive::read(file_of(bytes, ".state")); });
  attempt([&] {
    Archive archive =
        Archive::read(file_of(fmt::format("sparseflow checkpoint {} {:016x}\n{}",
                                          1 + body.size() % 2, stable_hash(body), body),
                              ".state"));
    const auto load = [&](const std::string& name, auto value) {
      attempt([&] { archive(name, value); });
    };
    const nlohmann::json values = nlohmann::json::from_cbor(body);
    for (const auto& item : values.items()) {
      const std::string& key = item.key();
      const std::string owner = key.substr(0, key.rfind('/'));
      if (key.ends_with("/kind")) load(owner, Chunk());
      if (key.ends_with("/size")) load(owner, std::deque<DictionaryPtr>());
      if (key.ends_with("/shape")) load(owner, Matrix());
      if (key.ends_with("/origins")) load(key, Origin());
    }
  });
}

Target chosen;

}  // namespace
}  // namespace sparseflow::fuzz

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using namespace sparseflow::fuzz;
  const std::map<std::string, Target> targets{{"config", config},      {"numpy", arrays(".npy")},
                                              {"mat", arrays(".mat")}, {"records", records},
                                              {"pictures", pictures},  {"checkpoint", checkpoint}};
  for (const std::string_view argument : std::span(*argv, *argc)) {
    for (const auto& target : targets) {
      if (argument == "--target=" + target.first) chosen = target.second;
    }
  }
  if (chosen) return 0;
  std::fputs("name one with --target=config|numpy|mat|records|pictures|checkpoint\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  sparseflow::fuzz::chosen({data, size});
  return 0;
}
