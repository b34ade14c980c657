#include <algorithm>

#include "nodes/builtin.hpp"
#include "nodes/frames/cutting.hpp"
#include "nodes/learning/fingerprint.hpp"
#include "nodes/numeric/kernels.hpp"
#include "nodes/subspace/amplitudes.hpp"

namespace sparseflow {
namespace {

/// Which of `cells` equal parts of a side holds a patch's centre. A size of 0 is the whole side.
size_t cell_of(size_t start, size_t size, size_t side, size_t cells) {
  return size == 0 ? cells / 2 : (2 * start + size) * cells / (2 * side);
}

class PyramidPool final : public Stateful {
 public:
  explicit PyramidPool(Setup& setup)
      : input_(setup.input),
        levels_(setup.params().integers("levels")),
        subspaces_(setup.upstream.back().type == "subspace_infer"),
        groups_(setup.input.atoms / setup.input.group_size),
        hash_(setup.keep([] { return std::uint64_t{0}; })) {
    require_whole_frames(setup);
    setup.spread = Spread::local;
    size_t cells = 0;
    for (const size_t level : levels_) cells += level * level;
    if (cells * groups_ > kMaxDimension) {
      throw DataError("{} cells of {} values each are over the limit of {} values in a vector",
                      cells, groups_, kMaxDimension);
    }
    largest_.resize(cells * groups_);
    Stream& output = setup.output;
    output.shape.clear();
    output.maps.clear();
    output.dimension = largest_.size();
    output.depth = 1;
    output.multiply_items(1 / output.per_turn);
    output.regular = true;
    output.mixed_by = setup.step.name;
    output.codebook_hash = hash_;
  }

  void push(const Chunk& input) override {
    batch_ = std::get<CodesPtr>(input);
    next_ = 0;
    if (batch_->dictionary == hashed_) return;
    hashed_ = batch_->dictionary;
    amplitudes_.reset();
    if (changed_) return;
    const std::uint64_t hash = hash_of(hashed_->atoms) ^ fingerprint(input_);
    if (*hash_ == 0) *hash_ = hash;
    changed_ = hash != *hash_;
    if (!changed_) return;
    findings_.push_back({"found",
                         "a dictionary that is still learning, so its vectors are not comparable; "
                         "code with the finished one",
                         true});
  }

  std::optional<Chunk> pull() override {
    while (batch_ && next_ < batch_->samples->size()) {
      const Origin& origin = batch_->samples->origins[next_];
      add(origin, next_++);
      if (origin.last != 0) return take_vector(origin);
    }
    batch_ = nullptr;
    return std::nullopt;
  }

  std::vector<Finding> take_findings() override { return std::exchange(findings_, {}); }

  void persist_kept(Archive& archive) override { archive("hash", *hash_); }

  void persist(Archive& archive) override {
    archive("batch", batch_);
    archive("next", next_);
    archive("largest", largest_);
    archive("changed", changed_);
  }

 private:
  void add(const Origin& origin, size_t i) {
    const SparseRows& codes = batch_->coefficients;
    if (!subspaces_) return raise(origin, codes.columns_of(i), codes.values_of(i));
    if (!amplitudes_) amplitudes_.emplace(batch_->dictionary->atoms, input_.group_size);
    SparseRows groups;
    amplitudes_->for_each(
        codes, i, i + 1,
        [&](size_t /*row*/, size_t group, std::span<const float> /*code*/, double amplitude) {
          groups.add(group, static_cast<float>(amplitude));
        });
    raise(origin, groups.columns, groups.values);
  }

  void raise(const Origin& origin, std::span<const std::uint32_t> groups,
             std::span<const float> values) {
    size_t first_cell = 0;
    for (const size_t level : levels_) {
      const size_t cell = cell_of(origin.row, origin.size, origin.height, level) * level +
                          cell_of(origin.column, origin.size, origin.width, level);
      float* largest = &largest_[(first_cell + cell) * groups_];
      for (size_t k = 0; k < groups.size(); ++k) {
        largest[groups[k]] = std::max(largest[groups[k]], std::abs(values[k]));
      }
      first_cell += level * level;
    }
  }

  VectorsPtr take_vector(const Origin& patch) {
    Vectors out(1, largest_.size());
    const double length = std::sqrt(squared_length(largest_));
    shift_and_scale(largest_, 0, length > 0 ? 1 / length : 0, row(out.values, 0));
    std::ranges::fill(largest_, 0);
    out.origins[0] = {.frame = patch.frame,
                      .file = patch.file,
                      .label = patch.label,
                      .clip = patch.clip,
                      .height = patch.height,
                      .width = patch.width,
                      .last = 1,
                      .turn = patch.turn};
    return share(std::move(out));
  }

  Stream input_;
  std::vector<size_t> levels_;
  bool subspaces_;
  size_t groups_;
  std::shared_ptr<std::uint64_t> hash_;  ///< Of the first batch's dictionary; 0 until then.
  DictionaryPtr hashed_;
  std::optional<subspace::Amplitudes> amplitudes_;
  bool changed_ = false;
  std::vector<Finding> findings_;
  CodesPtr batch_;
  size_t next_ = 0;
  std::vector<float> largest_;  ///< Level, row, column, group.
};

}  // namespace

NodeType pyramid_pool_type() {
  return {.name = "pyramid_pool",
          .help =
              "Gives one unit vector a frame: each word's largest absolute code, or each "
              "subspace's largest amplitude, in each cell of a pyramid.",
          .inputs = {Kind::codes},
          .output = Kind::vectors,
          .params = {Param::integers("levels", 1, 64, "Cells along each side, for each level.")
                         .with_default(std::vector<std::int64_t>{1, 2, 4})},
          .create = construct<PyramidPool>};
}

}  // namespace sparseflow
