#include "nodes/learning/learner_base.hpp"

#include "nodes/learning/preprocessing.hpp"
#include "nodes/learning/sample_statistics.hpp"
#include "nodes/numeric/kernels.hpp"

namespace sparseflow {
namespace {

/// A run ends early once this many samples have all had empty codes. It takes far fewer if they are
/// known to be as loud as the whole stream, rather than its quiet start.
constexpr std::uint64_t kTrialSamples = 1 << 18;
constexpr std::uint64_t kTypicalTrialSamples = 4096;
/// Enough to tell whether a stream is ordered.
constexpr size_t kReviewedSamples = 16384;
/// A memory of long vectors takes up to this many values, or this many dictionaries if that is
/// more.
constexpr size_t kMemoryValues = size_t{1} << 25;
constexpr size_t kMemoryDictionaries = 16;

size_t filled_in(const Vectors& samples) {
  size_t filled = 0;
  for (size_t i = 0; i < samples.size(); ++i) filled += is_zero(row(samples.values, i)) ? 0 : 1;
  return filled;
}

/// The mean squared length of the samples that are neither blank nor wild.
double loudness_of(const Vectors& samples) {
  const Matrix usual = usual_samples(samples.values);
  return squared_length({usual.data(), usual.size()}) / std::max<double>(1, usual.shape(0));
}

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

Param replay_param() {
  return Param::integer("replay", 0, Param::kUnbounded,
                        "Further samples to learn from after the stream, drawn from its memory of "
                        "that. 0 is strictly online. Default: as many as the stream's order and "
                        "length call for.")
      .optional();
}

LearnerBase::LearnerBase(Setup& setup, const std::string& fresh, size_t usual_atoms)
    : init_(read_init(setup.params(), fresh)),
      atoms_(setup.params().resolve("atoms", init_ ? init_->atoms.shape(0) : usual_atoms)),
      dimension_(setup.input.dimension),
      lag_(setup.upstream.back().params.integer("lag")) {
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

void LearnerBase::describe(Setup& setup, size_t group_size, Step encoder, const Needs& needs) {
  setup.output.atoms = atoms_;
  setup.output.group_size = group_size;
  recipe_ = {setup.step, setup.upstream, setup.input, std::move(encoder)};
  needs_ = needs;
  even_start_ = setup.input.even;
  if (needs.start_samples > 1 && !needs.first_samples) setup.survey = needs.start_samples;

  // A trained dictionary is not topped up, or a few samples would overwrite what it knows.
  Schedule::Options plan{
      .expected = setup.input.items, .least = init_ ? 0 : needs.least, .closing = needs.closing};
  if (needs.most_samples != UINT64_MAX)
    plan.expected = std::fmin(plan.expected, needs.most_samples);
  if (!needs.replays) plan.replay = 0;
  if (setup.params().has("replay")) plan.replay = setup.params().integer("replay");
  schedule_ = Schedule(plan);
  if (needs.memory == 0 || setup.params().integer_or("replay", 1) == 0) return;
  const size_t affordable = std::max(kMemoryValues / dimension_, kMemoryDictionaries * atoms_);
  setup.replay = {.capacity = std::min(needs.memory, affordable),
                  .reviewed = std::max(kReviewedSamples, needs.reviewed),
                  .from_first = needs.most_samples};
}

bool LearnerBase::survey(const Vectors& sample) {
  if (sample.size() < needs_.least_start) return false;
  even_start_ = true;
  loudness_ = loudness_of(sample);
  begin(sample);
  return true;
}

void LearnerBase::start(const Vectors& samples) {
  provisional_ = needs_.start_samples > 1 && !needs_.first_samples &&
                 samples.size() >= needs_.start_samples && 2 * filled_in(samples) < samples.size();
  begin(samples);
}

void LearnerBase::collect(const Vectors& samples) {
  Vectors filled(filled_in(samples), dimension_);
  for (size_t i = 0, next = 0; i < samples.size(); ++i) {
    if (!is_zero(row(samples.values, i))) filled.copy_from(samples, i, next++);
  }
  if (filled.size() > 0) collected_.push(share(std::move(filled)));
  if (collected_.size() < needs_.start_samples) return;
  start_late();
  stale_batches_ = lag_;
}

void LearnerBase::start_late() {
  if (collected_.size() >= needs_.least_start) begin(*collected_.peek(collected_.size()).joined());
  collected_ = {};
  provisional_ = false;
}

// The sums begin with the number of samples that are not blank.
size_t LearnerBase::summary_size() const {
  return own_summary_size() > 0 ? 1 + own_summary_size() : 0;
}

void LearnerBase::summarize(const Codes& batch, std::span<float> sums) const {
  sums[0] = static_cast<float>(filled_in(*batch.samples));
  own_summarize(batch, sums.subspan(1));
}

Figures LearnerBase::learn(const Codes& batch) {
  std::vector<float> sums(summary_size());
  if (!sums.empty()) summarize(batch, sums);
  return learn_summed(batch, batch.samples->size(), sums);
}

Figures LearnerBase::learn_summed(const Codes& batch, size_t samples, std::span<const float> sums) {
  const size_t filled = sums.empty() ? filled_in(*batch.samples) : static_cast<size_t>(sums[0]);
  const bool stale = stale_batches_ > 0;
  stale_batches_ -= stale ? 1 : 0;
  const Lesson lesson =
      stale ? Lesson{idle_figures()}
            : take_step(batch, samples, filled, sums.empty() ? sums : sums.subspan(1),
                        schedule_.level(samples));
  schedule_.advance(samples, filled);
  counts_.samples += samples;
  counts_.batches += filled > 0 ? 1 : 0;
  any_code_ = any_code_ || lesson.any_code;
  if (provisional_) {
    collect(*batch.samples);
  } else if (!any_code_ && !stale) {
    // Blank samples, such as a film's black opening, are not held against the settings.
    uncoded_samples_ += filled;
    if (even_start_ && 2 * loudness_of(*batch.samples) >= loudness_) typical_uncoded_ += filled;
    if (even_start_ ? typical_uncoded_ >= kTypicalTrialSamples : uncoded_samples_ >= kTrialSamples)
      throw nothing_learned();
  }
  return lesson.figures;
}

std::uint64_t LearnerBase::review(const Vectors& sample) {
  const bool late = provisional_ || stale_batches_ > 0;
  if (provisional_) start_late();
  stale_batches_ = 0;
  if (!late && !any_code_ && uncoded_samples_ > 0) return 0;  // `finish` then says why.
  const bool ordered = is_ordered(sample.values);
  const bool anew = reconsider(sample, ordered, even_start_);
  return schedule_.plan_replay(ordered || late || anew);
}

DataError LearnerBase::nothing_learned() const {
  if (uncoded_samples_ == 0) return DataError("nothing is learned: every vector is zero");
  return DataError("nothing is learned: the first {} non-zero vectors have empty codes, so {}",
                   uncoded_samples_, why_no_codes());
}

void LearnerBase::finish() {
  uncoded_samples_ += collected_.size();
  if (!any_code_) throw nothing_learned();
}

void LearnerBase::write(const std::filesystem::path& folder) const {
  Recipe recipe = recipe_;
  complete(recipe.upstream.back());
  complete(recipe.encoder);
  write_model(folder, *dictionary(), recipe, counts_, continuation());
}

void LearnerBase::persist(Archive& archive) {
  archive("counts", counts_);
  archive("any_code", any_code_);
  archive("uncoded_samples", uncoded_samples_);
  if (!archive.since_format(4)) return schedule_.take_up(own_samples());
  archive("schedule", schedule_);
  archive("even_start", even_start_);
  archive("loudness", loudness_);
  archive("typical_uncoded", typical_uncoded_);
  archive("provisional", provisional_);
  archive("collected", collected_);
  archive("stale_batches", stale_batches_);
}

}  // namespace sparseflow
