#pragma once

// The node contract. A node derives from one of Transform, Stateful, Coder, DictionarySource and
// Learner, and holds no threading code: the engine orders its calls and runs them in parallel where
// that is safe. A node must be a pure function of its parameters and its input sequence.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "pipeline/archive.hpp"
#include "pipeline/error.hpp"
#include "pipeline/items.hpp"
#include "pipeline/params.hpp"
#include "pipeline/random.hpp"

namespace sparseflow {

class Team;

/// The names that an `Origin` indexes.
struct Catalog {
  std::vector<std::string> files;
  std::vector<std::string> labels;
};

/// A node of the config, as a saved model records it.
struct Step {
  std::string name;
  std::string type;
  Params params;
  std::shared_ptr<const Step> dictionary{};  ///< Of a coder that does not feed it.
};

/// What is known about an edge before anything runs.
struct Stream {
  Kind kind = Kind::none;
  /// Rows, columns and channels of the first frame, or of the patch that a vector holds. Empty for
  /// vectors that are not known to be pictures. A live source's rows and columns are 0.
  std::vector<size_t> shape;
  std::vector<size_t> frame_shape;  ///< Of the first frame that vectors were cut from.
  size_t depth = 1;                 ///< The frames in a patch.
  size_t dimension = 0;             ///< The length of a vector or an atom.
  size_t atoms = 0;                 ///< Of a dictionary or its codes.
  size_t group_size = 1;
  /// About how many items will come, or a learner or sink will take; NaN if that is unknown.
  double items = NAN;
  double per_turn = 1;    ///< About how many of them have one `Origin::turn`.
  bool regular = true;    ///< Whether that number is exact, and the turns come in order.
  double per_pass = NAN;  ///< About how many come from one pass of the source over its files.
  bool even = false;      ///< Whether its first items are an even sample of them all.
  std::shared_ptr<const Catalog> catalog;
  bool brightness = true;  ///< False once a filter has taken the pixels off the scale of 0..1.
  std::string cut_by;      ///< The type of the node that cut the vectors from frames, if one did.
  std::string mixed_by;    ///< A node that has reordered the frames, or split up a frame's vectors.
  /// The changes of basis between the patches and these vectors, from the first on. Each is filled
  /// in before the first vector flows.
  std::vector<std::shared_ptr<const LinearMap>> maps;
  /// Of pooled codes or amplitudes: a hash of their dictionary, filled in before the first one
  /// flows.
  std::shared_ptr<const std::uint64_t> codebook_hash;

  // Of a dictionary:
  std::string source;                      ///< The path that it was loaded from.
  Step coder;                              ///< The node that coded its training samples, if known,
  std::vector<std::string> preprocessing;  ///< and what had been done to them.
  bool needs_exact_codes = false;          ///< Whether its learner cannot do with rough ones.

  /// Says that about this many items come for each one of the input.
  void multiply_items(double factor) {
    items *= factor;
    per_turn *= factor;
    per_pass *= factor;
    regular = false;
  }
  /// The bytes of the first frame, or of a vector.
  double item_bytes() const {
    return sizeof(float) * (kind == Kind::frames ? values_in(shape) : dimension) + sizeof(Origin);
  }
  /// The name of an item's file, for messages.
  std::string file_of(const Origin& origin) const {
    return catalog ? catalog->files.at(origin.file) : "the frame";
  }
};

/// The memory that a node takes beside its chunks, for the estimate before a run.
struct Footprint {
  double state = 0;     ///< Bytes that go into a checkpoint.
  double fixed = 0;     ///< Other bytes that it holds throughout.
  double job = 0;       ///< Bytes for each call while it runs.
  double bound = 0;     ///< A coder's bytes for each dictionary that it is bound to.
  double buffered = 0;  ///< The most items of its input that it holds.
};

/// How a node works when a run has several ranks.
enum class Spread {
  none,     ///< It cannot. This is the default for a `Stateful` node.
  local,    ///< On its rank's items alone. This is the default for all others.
  deals,    ///< From the whole stream, it gives only its rank's turns. Sources do this.
  meets,    ///< It meets the other ranks once, before its first output.
  gathers,  ///< A sink that gets all ranks' items, on the first. Codes come without a dictionary.
};

/// What a learner keeps of its stream, to replay once that has ended.
struct ReplayMemory {
  size_t capacity = 0;  ///< The most vectors to keep, drawn evenly. 0 is no memory.
  size_t reviewed = 0;  ///< How many of them `Learner::review` is shown.
  std::uint64_t from_first = UINT64_MAX;  ///< Later vectors than these are not drawn from.
};

/// What a node's constructor works from. The constructor checks its input, opens what it reads and
/// describes its output; it writes nothing.
struct Setup {
  Step step;
  Random random{0};   ///< Derived from the config's seed and the node's name.
  Stream input;       ///< For a learner: the vectors that enter its loop.
  Stream dictionary;  ///< For a coder.
  Stream output;      ///< Starts as a copy of `input`, with the declared kind.
  /// The nodes above this one, from the source down. A learner's ends with its coder.
  std::vector<Step> upstream;
  /// For a coder with `validate`: those vectors, and the nodes from their source down.
  Stream held_out;
  std::vector<Step> held_out_steps;
  /// For a coder: whether its learner reads its codes, and whether any other node does.
  bool learner_reads = false;
  bool others_read = false;
  /// Set by a node whose calls mostly wait, as for a GPU. They then run on threads of their own,
  /// and leave the graph's workers free.
  bool waits = false;
  /// Whatever the node leaves here is here again when it is constructed for a later stage, so that
  /// a replay can give the same items.
  std::shared_ptr<void> kept;
  /// Set by a source whose input, named here, can be read only once and by one node.
  std::string reads_once;
  /// How many vectors the node wants for `Node::survey`.
  size_t survey = 0;
  /// Set by a source that can be read again, and that follows `Stateful::thin`.
  bool thins = false;
  /// Set by a node that treats the first items apart, so that its input must not be thinned.
  bool positional = false;
  /// How many consecutive frames of one shot the node needs from its source.
  size_t consecutive = 1;
  ReplayMemory replay;
  /// What is allowed but probably not meant; shown before the run.
  std::vector<std::string> warnings;
  Footprint memory;
  std::optional<Spread> spread;
  std::string undivided;  ///< For `Spread::none`: what cannot be divided, if not its whole type.

  Params& params() { return step.params; }
  /// What is in `kept`, which `make()` gives the first time.
  template <class Make>
  auto keep(Make make) {
    using Kept = decltype(make());
    if (!kept) kept = std::shared_ptr<Kept>(new Kept(make()));
    return std::static_pointer_cast<Kept>(kept);
  }
};

/// An entry of a node's part of `summary.json`.
struct Finding {
  std::string key;
  Value value;
  /// Makes the key a list of all its distinct values, each of which is also a warning.
  bool problem = false;
};

/// One batch's measurements, in the order in which the node's type declares them.
using Figures = std::vector<double>;

class Node {
 public:
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node() = default;

  /// Shows the node up to `Setup::survey` vectors, drawn evenly from the whole of its input, before
  /// any input flows. It is not called where the input cannot be read twice, or mostly if it is
  /// `Stream::even`; the node then makes do with the first vectors. A learner is shown no zero
  /// vectors, and returns whether it has started from them.
  virtual bool survey(const Vectors& /*sample*/) { return false; }
  /// Entries for the summary that have come up since the last call. It is called after each `pull`
  /// of a `Stateful` node, and when a learner has finished.
  virtual std::vector<Finding> take_findings() { return {}; }
  /// Saves or restores what is in `Setup::kept` and cannot be made again, in any stage.
  virtual void persist_kept(Archive& /*archive*/) {}
};

/// A node without state. Many chunks, and many parts of one chunk, are processed at once.
class Transform : public Node {
 public:
  struct Position {
    std::uint64_t item;  ///< The stream index of the chunk's first item.
    size_t part;
  };

  /// How many bounded chunks this input yields; none drops it.
  virtual size_t parts(const Chunk& /*input*/) const { return 1; }
  virtual Chunk apply(const Chunk& input, Position position) const = 0;
};

/// A node that sees its stream in order, one call at a time: a source, a buffer or a sink. After
/// each `push` and after `finish`, `pull` is called until it returns nothing.
class Stateful : public Node {
 public:
  /// Called before all else, if the run has several ranks and this node is to do its part.
  virtual void join(Team& /*team*/) {}
  /// Tells a source, before `begin`, that a node below needs this many consecutive frames.
  virtual void keep_consecutive(size_t /*frames*/) {}
  /// Tells a source, before `begin`, that it feeds a survey. About this many turns are then enough,
  /// if they are spread evenly over its stream.
  virtual void thin(std::uint64_t /*turns*/) {}
  /// Called first, with the folder that is the node's to create and write in.
  virtual void begin(const std::filesystem::path& /*folder*/) {}
  virtual void push(const Chunk& /*input*/) {}
  /// The input has ended. A source gets this at once.
  virtual void finish() {}
  /// A long search may return the empty `Chunk()`, to be called again after the run can pause.
  virtual std::optional<Chunk> pull() { return std::nullopt; }
  /// True once no further input can matter, which ends the stream early.
  virtual bool satisfied() const { return false; }
  /// Saves or restores all that has changed since `begin`.
  virtual void persist(Archive& archive) = 0;
};

/// Codes batches of vectors against a dictionary. It declares `batch`, and `lag` if it can learn.
/// With `validate`, its type's last figure is the engine's: the first one, on the held-out vectors.
class Coder : public Node {
 public:
  struct Result {
    Codes codes;  ///< The engine fills in `samples` and `dictionary`.
    Figures figures;
  };
  /// May be called from several threads at once.
  using Encode = std::function<Result(const Vectors&)>;

  /// Does the work that all batches against this snapshot share.
  virtual Encode bind(const DictionaryPtr& dictionary) const = 0;
  /// The same for held-out vectors, which are coded exactly even where training codes are rough.
  virtual Encode bind_exactly(const DictionaryPtr& dictionary) const { return bind(dictionary); }
  /// False while it still needs a `survey`. It is then shown the next vectors of its input.
  virtual bool calibrated() const { return true; }
};

class DictionarySource : public Node {
 public:
  virtual DictionaryPtr dictionary() const = 0;
};

/// The update half of a learning loop. It is called in order, one call at a time.
class Learner : public DictionarySource {
 public:
  /// How many of the stream's first vectors `start` wants; at least 1.
  virtual size_t start_samples() const { return 1; }
  /// Makes the first dictionary. A short stream gives fewer samples than were asked for.
  virtual void start(const Vectors& samples) = 0;
  virtual Figures learn(const Codes& batch) = 0;
  /// If all that it learns from a batch is a sum over the samples, how many values that has. The
  /// coder's parallel jobs then form the sums, and ranks exchange them in place of their codes.
  virtual size_t summary_size() const { return 0; }
  /// Fills `sums`, which are zeros. It runs beside `learn`, so it may read nothing that changes.
  virtual void summarize(const Codes& /*batch*/, std::span<float> /*sums*/) const {}
  /// `learn`, given the sums over all `samples` and all or a few of their codes.
  virtual Figures learn_summed(const Codes& few, size_t /*samples*/,
                               std::span<const float> /*sums*/) {
    return learn(few);
  }
  /// The share of its recent codes in which each group was active, if it keeps count.
  virtual std::vector<double> usage() const { return {}; }
  /// True once no further batch can matter, which ends the loop if nothing else reads its codes.
  virtual bool satisfied() const { return false; }
  /// With `Setup::replay`, this is called when the input has ended. `sample` is an even sample of
  /// its non-zero vectors, in their order. Returns how many vectors to replay from the memory.
  virtual std::uint64_t review(const Vectors& /*sample*/) { return 0; }
  /// The input, and any replay, has ended.
  virtual void finish() {}
  /// Writes the model as it stands into `folder`.
  virtual void write(const std::filesystem::path& folder) const = 0;
  /// Saves or restores all that has changed since construction. Only called once started.
  virtual void persist(Archive& archive) = 0;
};

}  // namespace sparseflow
