#pragma once

// A learner may take further samples from its memory of the stream. That memory fills beside the
// learning loop. Once the stream has ended, it is the source of a step in which the loop runs
// alone.

#include "pipeline/node.hpp"
#include "pipeline/vector_reservoir.hpp"

namespace sparseflow {

/// This rank's part of a learner's memory, which is still empty.
VectorReservoir make_memory(const Setup& learner, const Team& team);

/// The sink that offers a stream's non-zero vectors to the memory. The caller saves the memory.
std::unique_ptr<Stateful> make_recorder(VectorReservoir& memory, const ReplayMemory& wanted);

/// The source that lets the learner review its stream, and then replays as much as it asks for.
std::unique_ptr<Stateful> make_replayer(Learner& learner, const Setup& setup,
                                        const VectorReservoir& memory, Team& team);

}  // namespace sparseflow
