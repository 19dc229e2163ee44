// What this process may use of the machine, within the limits of its container.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace opserve {

struct CgroupLimits {
  std::optional<int> cpus;  // The quota, rounded up.
  std::optional<int64_t> memory_bytes;
};

// The tightest limits on the process's cgroups and their ancestors, in version 1 or 2. `root` is
// where /proc and /sys are found.
CgroupLimits ReadCgroupLimits(const std::filesystem::path& root = "/");

int AvailableCpus();
int64_t AvailableMemoryBytes();

// Lifts the soft limit on open files to the hard one, and returns it.
int64_t RaiseDescriptorLimit();

}  // namespace opserve
