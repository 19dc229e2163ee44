#include "server/main/machine.h"

#include <absl/strings/str_split.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace opserve {
namespace {

namespace fs = std::filesystem;

// The numbers that a file starts with. A word such as "max" ends them.
std::vector<int64_t> ReadNumbers(const fs::path& path) {
  std::ifstream file(path);
  return {std::istream_iterator<int64_t>(file), {}};
}

template <typename T>
void Tighten(std::optional<T>& limit, int64_t value) {
  if (value > 0)
    limit = static_cast<T>(std::min<int64_t>(value, limit.value_or(std::numeric_limits<T>::max())));
}

void ReadGroup(const fs::path& group, CgroupLimits& limits) {
  std::vector<int64_t> quota_and_period;
  for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    std::ranges::copy(ReadNumbers(group / name), std::back_inserter(quota_and_period));
  }
  if (quota_and_period.size() == 2 && quota_and_period[1] > 0) {
    Tighten(limits.cpus, (quota_and_period[0] + quota_and_period[1] - 1) / quota_and_period[1]);
  }
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    for (const int64_t bytes : ReadNumbers(group / name)) Tighten(limits.memory_bytes, bytes);
  }
}

}  // namespace

CgroupLimits ReadCgroupLimits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is "id:controllers:path", and version 2 names no controllers.
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    fs::path group = root / "sys/fs/cgroup" / fields[1];
    ReadGroup(group, limits);
    for (const fs::path& part : fs::path(fields[2]).relative_path())
      ReadGroup(group /= part, limits);
  }
  return limits;
}

int AvailableCpus() {
  cpu_set_t allowed;
  const int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : static_cast<int>(std::thread::hardware_concurrency());
  return std::min(cpus, ReadCgroupLimits().cpus.value_or(cpus));
}

int64_t AvailableMemoryBytes() {
  const int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(installed, ReadCgroupLimits().memory_bytes.value_or(installed));
}

int64_t RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return static_cast<int64_t>(setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur
                                                                     : limit.rlim_cur);
}

}  // namespace opserve
