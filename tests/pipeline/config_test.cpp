#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

const std::string kLoop = R"(
    "x": {"type": "load_vectors", "path": "x.npy"},
    "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model"},
    "model": {"type": "subspace_update", "input": "codes", "atoms": 8})";

std::string config_error(const std::string& nodes, const std::vector<std::string>& overrides = {}) {
  return message_of<ConfigError>([&] { make_plan(Workspace().config(nodes, overrides)); });
}

std::string text_error(const std::string& text) {
  return message_of<ConfigError>([&] { parse_config(text, builtin_nodes()); });
}

TEST_CASE("config: a misspelt name suggests the right one") {
  CHECK(config_error(kLoop, {"codes.lamda=2"}) ==
        R"(node "codes": "lamda" is not a parameter of subspace_infer; did you mean "lambda"?)");
  check_mentions(config_error(R"("a": {"type": "Whiten"})"), {"\"a\"", "did you mean \"whiten\""});
  check_mentions(config_error(kLoop, {"code.lambda=2"}), {"did you mean \"codes\""});
  check_mentions(config_error(kLoop, {"model.input=cdoes"}),
                 {"\"model\"", "did you mean \"codes\""});
  check_mentions(config_error(kLoop, {"sead=2"}), {"did you mean \"seed\""});
}

TEST_CASE("config: a bad value is named with its rule") {
  check_mentions(config_error(kLoop, {"codes.lambda=-1"}), {"\"lambda\" is -1", "above 0"});
  check_mentions(config_error(kLoop, {"codes.lambda=0,5"}), {"\"0,5\"", "a number"});
  check_mentions(config_error(kLoop, {"codes.lambda=nan"}), {"\"nan\""});
  check_mentions(config_error(kLoop, {"codes.batch=2.5"}), {"2.5", "a whole number from 1"});
  check_mentions(config_error(kLoop, {"codes.energy=E3"}), {"\"E3\"", "E2 or E1"});
  check_mentions(config_error(kLoop, {"codes.lambda"}), {"NODE.PARAM=VALUE"});
  check_mentions(config_error(R"("a": {"type": "load_vectors"})"), {"\"path\" is missing"});
  check_mentions(config_error(R"("../a": {"type": "whiten"})"), {"letters, digits"});
  check_mentions(config_error(R"("checkpoint": {"type": "whiten"})"), {"not \"checkpoint\""});
}

TEST_CASE("config: malformed JSON is refused") {
  check_mentions(text_error(R"({"seed": 1, "seed": 2})"), {"\"seed\" appears twice"});
  check_mentions(text_error("{\n\"nodes\": {,}}"), {"line 2"});
  check_mentions(text_error(std::string(100000, '[')), {"deeper than"});
  check_mentions(text_error("[]"), {"must be an object"});
  check_mentions(text_error("{}"), {"\"nodes\""});
}

TEST_CASE("config: comments, CRLF and a byte-order mark change nothing") {
  const Registry registry = builtin_nodes();
  const std::string nodes = R"("nodes": {)" + kLoop + "}}";
  CHECK(parse_config("\xEF\xBB\xBF// A title\r\n{ /* note */\r\n" + nodes + "\r\n", registry)
            .text() == parse_config("{" + nodes, registry).text());
}

TEST_CASE("config: --set reads the declared type, and paths from the working folder") {
  const Workspace space;
  CHECK(space.config(kLoop).nodes[0].params.text("path") == space / "x.npy");
  const Config config =
      space.config(kLoop, {"seed=7", "x.path=123", "codes.lambda=.5", "x.count=1e3"});
  CHECK(config.settings.integer("seed") == 7);
  CHECK(config.nodes[0].params.text("path") == fs::current_path() / "123");
  CHECK(config.nodes[0].params.integer("count") == 1000);
  CHECK(config.nodes[1].params.number("lambda") == 0.5);
}

TEST_CASE("config: every declared default obeys its own rule") {
  const Registry registry = builtin_nodes();
  for (const NodeType& type : registry.types()) {
    for (const Param& param : type.params) {
      INFO(type.name << "." << param.name);
      CHECK(!param.help.empty());
      if (param.fallback.index() == 0) continue;
      CHECK(read_value(param, json_of(param.fallback), "/") == param.fallback);
    }
  }
}

TEST_CASE("plan: wrong edges and cycles are refused") {
  CHECK(config_error(kLoop + R"(, "w": {"type": "whiten", "input": "x"})") ==
        R"(node "w": whiten takes frames, but its input "x" gives vectors)");
  check_mentions(config_error(kLoop + R"(, "s": {"type": "save", "input": "model"})"),
                 {"a dictionary"});
  check_mentions(config_error(kLoop, {"codes.dictionary=x"}), {"gives no dictionary"});
  check_mentions(config_error(R"("a": {"type": "normalize", "input": "b"},
                                 "b": {"type": "shuffle", "input": "a"})"),
                 {"cycle (a -> b -> a)"});
  check_mentions(config_error(kLoop + R"(, "few": {"type": "limit", "input": "codes", "count": 9})",
                              {"model.input=few"}),
                 {"cycle", "directly"});
  check_mentions(config_error(kLoop, {"model.type=llc_update"}), {"llc_infer", "subspace_infer"});
  check_mentions(config_error(kLoop + R"(, "twin": {"type": "subspace_update", "input": "codes"})"),
                 {"\"twin\"", "must name it"});
}

TEST_CASE("plan: a node that waits for a learner runs in a later stage") {
  const Workspace space;
  const Plan plan = make_plan(space.config(kLoop + R"(,
      "again": {"type": "llc_encode", "input": "x", "dictionary": "model"},
      "late": {"type": "save", "input": "again"},
      "early": {"type": "save", "input": "x"})"));
  CHECK(plan.stages == std::vector<std::vector<size_t>>{{0, 1, 2, 5}, {0, 3, 4}});
}

TEST_CASE("plan: replaying through a learning loop is refused") {
  Workspace space;
  space.registry.add({.name = "decode",
                      .help = "",
                      .inputs = {Kind::codes},
                      .output = Kind::vectors,
                      .create = {}});
  check_mentions(space.failure<ConfigError>(kLoop + R"(,
      "back": {"type": "decode", "input": "codes"},
      "again": {"type": "llc_encode", "input": "back", "dictionary": "model"})"),
                 {"\"again\"", "learning loop of \"codes\""});
}

}  // namespace
}  // namespace sparseflow::test
