#include "nodes/learning/learner_base.hpp"

#include "nodes/learning/preprocessing.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow {
namespace {

constexpr std::uint64_t kTrialSamples = 4096;

std::optional<Model> read_init(const Params& params, const std::string& fresh) {
  if (params.text("init") == fresh) return std::nullopt;
  return read_model(params.text("init"), {.in_columns = params.text("atoms_in") == "columns"});
}

}  // namespace

Param atoms_param(size_t usual) {
  return Param::integer(
             "atoms", 1, kMaxAtoms,
             fmt::format("The dictionary's size. Default: that of init, else {}.", usual))
      .optional();
}

Param init_param(const std::string& fresh) {
  return Param::path("init", "How to start; a learner's output folder or a matrix continues it.",
                     {fresh})
      .with_default(fresh);
}

Param atoms_in_param() {
  return Param::choice("atoms_in", {"rows", "columns"}, "Where a matrix in a file has its atoms.")
      .with_default("rows");
}

LearnerBase::LearnerBase(Setup& setup, const std::string& fresh, size_t usual_atoms)
    : init_(read_init(setup.params(), fresh)),
      atoms_(setup.params().resolve("atoms", init_ ? init_->atoms.shape(0) : usual_atoms)),
      dimension_(setup.input.dimension) {
  setup.output.preprocessing = value_steps(
      chain_json(std::span(setup.upstream).first(setup.upstream.size() - 1), setup.input));
  if (!init_) return;
  const std::string& path = setup.params().text("init");
  if (init_->atoms.shape(1) != dimension_) {
    throw DataError("\"{}\" gives vectors of {} values, but the dictionary in {} has atoms of {}{}",
                    setup.upstream.back().params.text("input"), dimension_, path,
                    init_->atoms.shape(1),
                    init_->atoms.shape(0) == dimension_ ? R"(; see "atoms_in")" : "");
  }
  if (init_->atoms.shape(0) != atoms_) {
    throw DataError("\"atoms\" is {}, but the dictionary in {} has {}", atoms_, path,
                    init_->atoms.shape(0));
  }
  counts_ = init_->counts;
  setup.output.coder = init_->coder;
  compare_chains(setup, setup.output.preprocessing, init_->preprocessing);
}

void LearnerBase::describe(Setup& setup, size_t group_size, Step encoder) {
  setup.output.atoms = atoms_;
  setup.output.group_size = group_size;
  recipe_ = {setup.step, setup.upstream, setup.input, std::move(encoder)};
}

void LearnerBase::count(const Codes& batch, bool any_code) {
  counts_.samples += batch.samples->size();
  ++counts_.batches;
  any_code_ = any_code_ || any_code;
  if (any_code_) return;
  for (size_t i = 0; i < batch.samples->size(); ++i) {
    uncoded_samples_ += squared_length(row(batch.samples->values, i)) > 0 ? 1 : 0;
  }
  if (uncoded_samples_ >= kTrialSamples) throw nothing_learned();
}

DataError LearnerBase::nothing_learned() const {
  if (uncoded_samples_ == 0) return DataError("nothing is learned: every vector is zero");
  return DataError("nothing is learned: the first {} non-zero vectors have empty codes, so {}",
                   uncoded_samples_, why_no_codes());
}

void LearnerBase::finish() {
  if (!any_code_) throw nothing_learned();
}

void LearnerBase::write(const std::filesystem::path& folder) const {
  write_model(folder, *dictionary(), recipe_, counts_, continuation());
}

void LearnerBase::persist(Archive& archive) {
  archive("counts", counts_);
  archive("any_code", any_code_);
  archive("uncoded_samples", uncoded_samples_);
}

}  // namespace sparseflow
