#include "nodes/files/slices.hpp"

#include <algorithm>
#include <opencv2/core.hpp>

namespace sparseflow {
namespace {

constexpr size_t kSlabValues = size_t{1} << 23;
/// With more pieces to an item, a slab's runs in the file are too short to be read one by one.
constexpr size_t kMostPieces = 8192;

/// From lines of `items` runs each to items of runs, `inner` values a run.
void regroup(std::vector<float>& values, size_t items, size_t inner) {
  const size_t lines = values.size() / (items * inner);
  if (lines == 1 || items == 1) return;
  std::vector<float> out(values.size());
  if (inner == 1) {
    cv::transpose(cv::Mat(lines, items, CV_32F, values.data()),
                  cv::Mat(items, lines, CV_32F, out.data()));
  } else {
    for (size_t run = 0; run < lines * items; ++run) {
      std::copy_n(&values[run * inner], inner, &out[(run % items * lines + run / items) * inner]);
    }
  }
  values = std::move(out);
}

}  // namespace

Slices::Slices(std::unique_ptr<Array> array, size_t axis)
    : array_(std::move(array)), axis_(axis), sizes_(array_->around(axis)) {}

void Slices::read(size_t first, size_t count, float* out) {
  for (const size_t end = first + count; first < end;) {
    if (array_->reads_cheaply(axis_)) return array_->read(axis_, first, end, out);
    if (first < begin_ || first >= end_) {
      slabs_are_wasteful() ? gather() : load(first);
      continue;
    }
    const size_t taken = std::min(end, end_) - first;
    out = std::copy_n(&slab_[(first - begin_) * length()], taken * length(), out);
    first += taken;
    used_ += taken;
  }
}

bool Slices::slabs_are_wasteful() const {
  if (loaded_ == 0 || axis_ == array_->shape.size()) return false;
  return sizes_.outer > kMostPieces || (loaded_ > 2 * count() && loaded_ > 4 * used_);
}

void Slices::load(size_t first) {
  const size_t most = std::max<size_t>(1, kSlabValues / length());
  const size_t begin = first / most * most;
  const size_t end = std::min(count(), begin + most);
  begin_ = end_ = 0;
  slab_.resize((end - begin) * length());
  array_->read(axis_, begin, end, slab_.data());
  regroup(slab_, end - begin, sizes_.inner);
  loaded_ += end - begin;
  begin_ = begin;
  end_ = end;
}

void Slices::gather() {
  auto copy = std::make_unique<ScratchBytes>();
  const size_t slowest = array_->slowest_axis();
  const Array::Around along = array_->around(slowest);
  const size_t most = std::max<size_t>(1, kSlabValues / along.inner);
  begin_ = end_ = 0;
  for (size_t begin = 0; begin < along.own; begin += most) {
    const size_t end = std::min(along.own, begin + most);
    slab_.resize((end - begin) * along.inner);
    array_->read(slowest, begin, end, slab_.data());
    const size_t items = slowest == axis_ ? 1 : count();
    regroup(slab_, items, sizes_.inner);
    const size_t piece = slab_.size() / items;
    for (size_t item = 0; item < items; ++item) {
      copy->write_at((item * length() + begin * along.inner / items) * sizeof(float),
                     bytes_of(&slab_[item * piece], piece));
    }
  }
  slab_ = std::vector<float>();
  array_ = std::make_unique<BinaryArray>(std::move(copy), count(), length());
  axis_ = 0;
}

}  // namespace sparseflow
