#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace sparseflow {

/// A parameter's value; `monostate` is an optional one that was not given.
using Value = std::variant<std::monostate, bool, std::int64_t, double, std::string,
                           std::vector<std::string>, std::vector<std::int64_t>>;

/// The one declaration of a parameter, which gives its validation, its default and its help.
struct Param {
  enum class Type {
    flag,
    integer,
    integers,
    positive,
    non_negative,
    choice,
    text,
    node,
    path,
    paths
  };

  /// The largest whole number that every JSON reader holds exactly.
  static constexpr std::int64_t kUnbounded = std::int64_t{1} << 53;

  std::string name;
  Type type = Type::flag;
  std::string help;
  Value fallback{};
  bool required = true;
  bool from_model = false;
  bool decisive = true;  ///< A run cannot be resumed with another value.
  /// What a run with a checkpoint before format 4 recorded when this was left out, if that differs.
  /// `monostate` stands for any value.
  std::optional<Value> former_default{};
  std::int64_t least = 0;
  std::int64_t most = kUnbounded;
  std::vector<std::string> words{};  ///< A choice's values, or words that stand in for a path.

  static Param flag(std::string name, std::string help);
  static Param integer(std::string name, std::int64_t least, std::int64_t most, std::string help);
  /// One whole number or a list of them.
  static Param integers(std::string name, std::int64_t least, std::int64_t most, std::string help);
  /// A number above zero, within the range of float32.
  static Param positive(std::string name, std::string help);
  static Param non_negative(std::string name, std::string help);
  static Param text(std::string name, std::string help);
  static Param choice(std::string name, std::vector<std::string> words, std::string help);
  static Param node(std::string name, std::string help);
  static Param path(std::string name, std::string help, std::vector<std::string> words = {});
  /// One path or a list of them.
  static Param paths(std::string name, std::string help, std::vector<std::string> words = {});

  /// A parameter is required unless it has a default or is optional.
  Param with_default(Value value) const;
  Param optional() const { return with_default({}); }
  /// Unless given, takes the value that the node's dictionary was learned with.
  Param inherited() const;
  /// May take another value when a run is resumed.
  Param changeable() const;
  Param formerly(Value value) const;

  /// What a value must be, such as "a whole number from 1 to 64".
  std::string rule() const;
};

/// A node's validated parameters, with defaults filled in and absolute paths.
class Params {
 public:
  bool has(const std::string& name) const;
  bool flag(const std::string& name) const { return std::get<bool>(values_.at(name)); }
  std::size_t integer(const std::string& name) const {
    return static_cast<std::size_t>(std::get<std::int64_t>(values_.at(name)));
  }
  std::size_t integer_or(const std::string& name, std::size_t otherwise) const {
    return has(name) ? integer(name) : otherwise;
  }
  std::vector<std::size_t> integers(const std::string& name) const;
  double number(const std::string& name) const { return std::get<double>(values_.at(name)); }
  const std::string& text(const std::string& name) const {
    return std::get<std::string>(values_.at(name));
  }
  std::string text_or(const std::string& name, const std::string& otherwise) const {
    return has(name) ? text(name) : otherwise;
  }
  const std::vector<std::string>& list(const std::string& name) const {
    return std::get<std::vector<std::string>>(values_.at(name));
  }

  void set(const std::string& name, Value value) { values_[name] = std::move(value); }
  /// Gives an optional whole number the value that the node worked out, unless the user gave one.
  /// Returns the value in force, which the run's `config.json` records.
  std::size_t resolve(const std::string& name, std::size_t otherwise);

  const std::map<std::string, Value>& values() const { return values_; }

 private:
  std::map<std::string, Value> values_;
};

}  // namespace sparseflow
