#pragma once

#include "pipeline/node.hpp"

namespace sparseflow {

/// Gives `total` frames from a source that can be read only once, and whose length is unknown. It
/// reads the source to its end while it keeps an even pick in a scratch file. It then gives those
/// frames in order, in up to `repeat` passes.
std::unique_ptr<Stateful> spooled_frames(std::unique_ptr<Stateful> source, std::uint64_t total,
                                         std::uint64_t repeat);

}  // namespace sparseflow
