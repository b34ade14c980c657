// Runs a JSON pipeline on frames from the program's own loop, and receives its dictionaries.
// Usage: push_frames OUTPUT_FOLDER

#include "nodes/builtin.hpp"
#include "nodes/sources/frame_feed.hpp"

using namespace sparseflow;

constexpr const char* kConfig = R"({"nodes": {
  "camera":   {"type": "feed"},
  "patches":  {"type": "sample_patches", "input": "camera", "size": 8},
  "standard": {"type": "normalize", "input": "patches"},
  "codes":    {"type": "subspace_infer", "input": "standard", "dictionary": "model"},
  "model":    {"type": "subspace_update", "input": "codes", "atoms": 32}}})";

/// Stands in for a camera: a grating that turns.
xt::xtensor<float, 3> grating(double angle) {
  auto pixels = xt::xtensor<float, 3>::from_shape({48, 64, 1});
  for (int y = 0; y < 48; ++y) {
    for (int x = 0; x < 64; ++x)
      pixels(y, x, 0) = std::sin(x * std::cos(angle) + y * std::sin(angle));
  }
  return pixels;
}

int main(int argc, char** argv) try {
  if (argc != 2) throw ConfigError("usage: push_frames OUTPUT_FOLDER");
  int received = 0;
  DictionaryPtr latest;
  RunOptions options{.out = argv[1]};
  options.on_dictionary = [&](const std::string& /*learner*/, const DictionaryPtr& dictionary) {
    ++received;
    latest = dictionary;
  };

  Registry registry = builtin_nodes();
  FrameFeed feed;  // Last, so that its run ends before anything that the run uses.
  registry.add(feed.node_type());
  feed.start(parse_config(kConfig, registry), options);
  for (int frame = 0; frame < 100; ++frame) {
    if (!feed.push(grating(0.7 * frame))) break;
  }
  feed.finish();
  fmt::print("{} dictionaries; the last has {} atoms of {} values\n", received,
             latest->atoms.shape(0), latest->atoms.shape(1));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
