#pragma once

#include <cmath>
#include <filesystem>

namespace sparseflow {

/// What a container or a job scheduler allows this process.
struct Allowance {
  double cpus = INFINITY;
  double bytes = INFINITY;
};

/// The tightest limits of the process's cgroups, of version 1 or 2, and of those above them.
/// `root` is the folder that holds `proc` and `sys`.
Allowance cgroup_allowance(const std::filesystem::path& root = "/");

/// The bytes of memory and swap, or the cgroup's or `ulimit`'s limit if that is lower.
double available_memory();

}  // namespace sparseflow
