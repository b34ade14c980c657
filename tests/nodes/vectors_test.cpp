#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

const std::string kThrough = R"("x": {"type": "load_vectors", "path": "x.npy"},
                                "node": {"type": "normalize", "input": "x"},
                                "kept": {"type": "save", "input": "node", "index": true})";

TEST_CASE_METHOD(Workspace, "normalize: hand-worked values, and constant vectors") {
  const float unit = GENERATE(1.0F, 1e-25F, 1e25F);
  put("x.npy", scaled(Matrix{{1, 3, 5}, {0.1F, 0.1F, 0.1F}, {0, 0, 0}, {2, -1, 2}}, unit));
  const float root = std::sqrt(1.0F / 3);
  CHECK(largest_difference(run(kThrough).saved("kept"),
                           Matrix{{-1, 0, 1}, {0, 0, 0}, {0, 0, 0}, {root, -2 * root, root}}) <
        1e-6);
  CHECK(largest_difference(rows_of(run(kThrough, {"node.mode=unit"}).saved("kept"), 1, 4),
                           Matrix{{root, root, root}, {0, 0, 0}, {2.0F / 3, -1.0F / 3, 2.0F / 3}}) <
        1e-6);
  CHECK(largest_difference(scaled(run(kThrough, {"node.mode=mean"}).saved("kept"), 1 / unit),
                           Matrix{{-2, 0, 2}, {0, 0, 0}, {0, 0, 0}, {1, -2, 1}}) < 1e-6);
}

TEST_CASE_METHOD(Workspace, "normalize: the origin keeps what was removed") {
  put("x.npy", Matrix{{1, 3, 5}});
  check_mentions(read_file(run(kThrough).folder / "kept/index.csv"), {"x.npy\",0,0,0,,3,2\n"});
}

TEST_CASE_METHOD(Workspace, "shuffle: a seeded permutation that other nodes do not disturb") {
  Matrix numbers = uninitialized(3000, 1);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  put("x.npy", numbers);
  const size_t buffer = GENERATE(50, 5000);
  std::vector<std::string> settings{"node.type=shuffle", fmt::format("node.buffer={}", buffer)};
  const Output out = run(kThrough, settings);
  Matrix mixed = out.saved("kept");
  check_mentions(read_file(out.folder / "kept/index.csv"),
                 {fmt::format("scale\n\"{}\",{},", (*this / "x.npy").string(),
                              static_cast<int>(mixed(0, 0)))});
  CHECK(
      same(run(R"("other": {"type": "shuffle", "input": "x"},)" + kThrough, settings).saved("kept"),
           mixed));
  settings.emplace_back("seed=2");
  CHECK(!same(run(kThrough, settings).saved("kept"), mixed));
  int in_sequence = 0;
  for (size_t i = 1; i < 3000; ++i) in_sequence += mixed(i, 0) == mixed(i - 1, 0) + 1 ? 1 : 0;
  CHECK(in_sequence < 100);
  std::sort(mixed.begin(), mixed.end());
  CHECK(same(mixed, numbers));
}

}  // namespace
}  // namespace sparseflow::test
