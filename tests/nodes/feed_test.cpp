#include "nodes/sources/frame_feed.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

struct Feeding : Workspace {
  Feeding() { registry.add(feed.node_type()); }

  void start(const std::string& more, const std::vector<std::string>& overrides = {}) {
    feed.start(config(R"("in": {"type": "feed"},)" + more, overrides),
               {.out = *this / "run", .threads = 1});
  }
  static xt::xtensor<float, 3> frame(float value, size_t channels = 1) {
    return xt::xtensor<float, 3>({1, 1, channels}, value);
  }

  FrameFeed feed;
};

TEST_CASE_METHOD(Feeding, "feed: pushed frames arrive in order, through checkpoints") {
  start(R"("kept": {"type": "save", "input": "in"})", {"checkpoint_seconds=1e-6"});
  CHECK_THROWS_AS(feed.push(frame(0, 3)), DataError);
  CHECK_THROWS_AS(feed.push(frame(NAN)), DataError);
  const Matrix values = random_matrix(30, 1, 1);
  for (const float value : values) CHECK(feed.push(frame(value)));
  CHECK(feed.finish().finished);
  CHECK(same(Output{*this / "run"}.saved("kept"), values));
}

TEST_CASE_METHOD(Feeding, "feed: pushing ends when the run does") {
  const bool fails = GENERATE(false, true);
  start(fails ? R"("x": {"type": "sample_patches", "input": "in"})"
              : R"("x": {"type": "limit", "input": "in", "count": 3})");
  while (feed.push(frame(1))) {
  }
  if (fails) {
    check_mentions(message_of<DataError>([&] { feed.finish(); }), {"\"x\"", "needs a frame"});
  } else {
    CHECK(feed.finish().finished);
    CHECK(Output{*this / "run"}.summary("x")["items"] == 3);
  }
}

TEST_CASE_METHOD(Workspace, "feed: one that is dropped stops its run at a checkpoint") {
  {
    FrameFeed feed;
    registry.add(feed.node_type());
    feed.start(config(R"("in": {"type": "feed"})"), {.out = *this / "run"});
  }
  CHECK(fs::exists(*this / "run/checkpoint/state"));
}

}  // namespace
}  // namespace sparseflow::test
