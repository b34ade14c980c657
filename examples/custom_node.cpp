// Adds a node type from outside the library, and learns a dictionary through it.
// Usage: custom_node PHOTO_FOLDER OUTPUT_FOLDER

#include "nodes/builtin.hpp"
#include "pipeline/run.hpp"

using namespace sparseflow;

class Gamma final : public Transform {
 public:
  explicit Gamma(Setup& setup) : power_(static_cast<float>(setup.params().number("power"))) {}

  Chunk apply(const Chunk& input, Position /*position*/) const override {
    Frame frame = *std::get<FramePtr>(input);
    for (float& pixel : frame.pixels) pixel = std::pow(pixel, power_);
    return share(std::move(frame));
  }

 private:
  float power_;
};

constexpr const char* kConfig = R"({"nodes": {
  "photos":   {"type": "load_frames", "repeat": 20},
  "linear":   {"type": "gamma", "input": "photos"},
  "white":    {"type": "whiten", "input": "linear"},
  "patches":  {"type": "sample_patches", "input": "white", "size": 8},
  "mixed":    {"type": "shuffle", "input": "patches"},
  "standard": {"type": "normalize", "input": "mixed"},
  "codes":    {"type": "subspace_infer", "input": "standard", "dictionary": "model"},
  "model":    {"type": "subspace_update", "input": "codes", "atoms": 128}}})";

int main(int argc, char** argv) try {
  if (argc != 3) throw ConfigError("usage: custom_node PHOTO_FOLDER OUTPUT_FOLDER");
  Registry registry = builtin_nodes();
  registry.add({.name = "gamma",
                .help = "Raises each pixel to a power.",
                .inputs = {Kind::frames},
                .output = Kind::frames,
                .params = {Param::positive("power", "The exponent.").with_default(2.2)},
                .create = construct<Gamma>});
  Pipeline pipeline(parse_config(kConfig, registry, ".", {std::string("photos.path=") + argv[1]}));
  run(pipeline, {.out = argv[2]});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
