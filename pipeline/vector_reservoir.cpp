#include "pipeline/vector_reservoir.hpp"

namespace sparseflow {

Origin* VectorReservoir::offer(const Vectors& vectors, size_t index) {
  const std::uint64_t position = seen_++;
  const size_t place = random_.fork(position).below(seen_);
  if (place >= capacity_) return nullptr;
  if (position < capacity_) {
    if (position == held_.size()) grow();
    if (place < position) held_.copy_from(held_, place, position);
  }
  held_.copy_from(vectors, index, place);
  return &held_.origins[place];
}

Vectors VectorReservoir::part(size_t begin, size_t count) const {
  Vectors copy(count, held_.values.shape(1));
  copy.copy_from(held_, begin, 0, count);
  return copy;
}

void VectorReservoir::grow() {
  const double wanted = std::fmax(expected_, 2.0 * static_cast<double>(seen_));
  Vectors larger(static_cast<size_t>(std::min<double>(capacity_, wanted)), held_.values.shape(1));
  larger.copy_from(held_, 0, 0, held_.size());
  held_ = std::move(larger);
}

void VectorReservoir::persist(Archive& archive) {
  // Places that are not yet filled are left out.
  if (!archive.loading() && size() < held_.size()) held_ = part(0, size());
  archive("held", held_);
  archive("seen", seen_);
}

}  // namespace sparseflow
