#include "pipeline/vector_queue.hpp"

#include <algorithm>

namespace sparseflow {

VectorsPtr VectorQueue::Run::joined() const {
  if (skip == 0 && chunks.front()->size() == count) return chunks.front();
  Vectors joined(count, chunks.front()->values.shape(1));
  size_t filled = 0;
  size_t from = skip;
  for (const VectorsPtr& chunk : chunks) {
    const size_t taken = std::min(chunk->size() - from, count - filled);
    joined.copy_from(*chunk, std::exchange(from, 0), filled, taken);
    filled += taken;
  }
  return share(std::move(joined));
}

void VectorQueue::push(VectorsPtr chunk) {
  size_ += chunk->size();
  chunks_.push_back(std::move(chunk));
}

VectorQueue::Run VectorQueue::peek(size_t count) const {
  Run run{.chunks = {}, .skip = skip_, .count = std::min(count, size_)};
  for (size_t covered = 0; covered < skip_ + run.count; covered += run.chunks.back()->size()) {
    run.chunks.push_back(chunks_[run.chunks.size()]);
  }
  return run;
}

VectorQueue::Run VectorQueue::take(size_t count) {
  Run run = peek(count);
  size_ -= run.count;
  skip_ += run.count;
  while (!chunks_.empty() && skip_ >= chunks_.front()->size()) {
    skip_ -= chunks_.front()->size();
    chunks_.pop_front();
  }
  return run;
}

void VectorQueue::persist(Archive& archive) {
  archive("pending", chunks_);
  archive("skip", skip_);
  archive("available", size_);
}

}  // namespace sparseflow
