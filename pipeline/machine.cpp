#include "pipeline/machine.hpp"

#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <fstream>

namespace sparseflow {
namespace {

namespace fs = std::filesystem;

/// A file's number at this place. Infinite if there is none, or it is "max" or -1.
double limit_in(const fs::path& file, int place = 0) {
  std::ifstream words(file);
  double value = 0;
  for (int i = 0; i <= place; ++i) words >> value;
  return words && value > 0 ? value : INFINITY;
}

}  // namespace

Allowance cgroup_allowance(const fs::path& root) {
  Allowance allowance;
  const auto tighten = [&](const fs::path& group) {
    // fmin passes over the NaN of a quota and a period that are both missing.
    allowance.cpus = std::fmin(
        allowance.cpus,
        std::fmin(limit_in(group / "cpu.max") / limit_in(group / "cpu.max", 1),
                  limit_in(group / "cpu.cfs_quota_us") / limit_in(group / "cpu.cfs_period_us")));
    allowance.bytes = std::min({allowance.bytes, limit_in(group / "memory.max"),
                                limit_in(group / "memory.limit_in_bytes")});
  };
  // Each line is NUMBER:CONTROLLERS:PATH, and version 1 mounts each under its controllers' names.
  std::ifstream lines(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(lines, number, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    fs::path group = root / "sys/fs/cgroup" / controllers;
    tighten(group);
    for (const fs::path& part : fs::path(path).relative_path()) tighten(group /= part);
  }
  return allowance;
}

double available_memory() {
  struct sysinfo machine {};
  rlimit address_space{};
  ::sysinfo(&machine);
  ::getrlimit(RLIMIT_AS, &address_space);
  return std::min({static_cast<double>(machine.totalram + machine.totalswap) * machine.mem_unit,
                   static_cast<double>(address_space.rlim_cur), cgroup_allowance().bytes});
}

}  // namespace sparseflow
