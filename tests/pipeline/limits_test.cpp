#include "pipeline/machine.hpp"
#include "pipeline/memory.hpp"
#include "tests/support/support.hpp"

namespace sparseflow::test {
namespace {

TEST_CASE_METHOD(Workspace, "limits: the tightest cgroup above the process counts") {
  const auto file = [&](const std::string& name, const std::string& text) {
    put("sys/fs/cgroup/" + name, text);
  };
  CHECK(std::isinf(cgroup_allowance(*this / "").cpus));
  SECTION("version 2") {
    put("proc/self/cgroup", std::string("0::/slurm/job/step\n"));
    file("slurm/cpu.max", "max 100000\n");
    file("slurm/memory.max", "4096\n");
    file("slurm/job/cpu.max", "125000 50000\n");
    file("slurm/job/step/cpu.max", "800000 100000\n");
    file("slurm/job/step/memory.max", "max\n");
    file("slurm/other/cpu.max", "1 100000\n");
  }
  SECTION("version 1, in a container that sees only its own group") {
    put("proc/self/cgroup", std::string("5:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n0::/\n"));
    file("cpu,cpuacct/cpu.cfs_quota_us", "250000\n");
    file("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    file("cpu,cpuacct/docker/cpu.cfs_quota_us", "-1\n");
    file("cpu,cpuacct/docker/cpu.cfs_period_us", "100000\n");
    file("memory/memory.limit_in_bytes", "4096\n");
  }
  CHECK(cgroup_allowance(*this / "").cpus == 2.5);
  CHECK(cgroup_allowance(*this / "").bytes == 4096);
}

TEST_CASE_METHOD(Shell, "limits: the default threads follow the CPU affinity") {
  put("one.sh", std::string(R"(taskset -c $(taskset -cp $$ | grep -o '[0-9]*$') "$@")"));
  REQUIRE(call("check " + kMovie, "sh one.sh") == 0);
  check_mentions(out, {"with 1 thread."});
}

TEST_CASE_METHOD(Workspace, "limits: a buffer counts as far as the stream can fill it") {
  put("x.npy", random_matrix(10, 1008, 1));  // With its origin, a vector takes about 4 KiB.
  const std::string nodes = R"("x": {"type": "load_vectors", "path": "x.npy"},
      "mixed": {"type": "shuffle", "input": "x", "buffer": 4e9})";
  CHECK(run(nodes).summary("mixed")["items"] == 10);
  const MemoryEstimate estimate = estimate_memory(Pipeline(config(nodes, {"x.repeat=1e6"})), 2);
  CHECK(estimate.least == Approx(1e7 * 4096).epsilon(0.01));
  CHECK(estimate.peak == Approx(2 * estimate.least).epsilon(0.01));
  const RunOptions options{.out = *this / "run"};
  check_mentions(message_of<DataError>([&] { run(nodes, {"x.repeat=1e9"}, options); }),
                 {"needs at least 15", "GiB", "\"mixed\""});
  CHECK(!fs::exists(options.out));
}

TEST_CASE("progress: a curve keeps a bounded number of means") {
  Curve curve;
  for (int i = 0; i < 1024; ++i) curve.add({static_cast<double>(i), i % 2 == 0 ? 1.0 : 3.0});
  REQUIRE(curve.points().size() == 256);
  for (size_t i = 0; i < 256; ++i) {
    CHECK(curve.points()[i].samples == Approx(4 * i + 1.5));
    CHECK(curve.points()[i].value == Approx(2));
  }
}

TEST_CASE_METHOD(Workspace, "progress: the time left follows the costly branch, and its limit") {
  put("x.npy", random_matrix(100, 2, 1));
  const Pipeline pipeline(config(R"("x": {"type": "load_vectors", "path": "x.npy", "repeat": 100},
      "slow": {"type": "normalize", "input": "x"}, "few": {"type": "limit", "input": "slow", "count": 400})"));
  Progress progress;
  progress.nodes.resize(3);
  CHECK(std::isnan(forecast(pipeline, progress).seconds_left));
  // Resumed at 50 items, with two threads.
  progress.stage_seconds = 5;
  for (Progress::Node& node : progress.nodes) node.items = 100;
  progress.nodes[1].recent = {50, 10};
  CHECK(forecast(pipeline, progress).share_done == Approx(0.25));
  CHECK(forecast(pipeline, progress).seconds_left == Approx(30));
}

}  // namespace
}  // namespace sparseflow::test
