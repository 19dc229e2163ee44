#include "server/main/machine.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <string>

namespace opserve {
namespace {

CgroupLimits LimitsWith(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root =
      std::filesystem::path(::testing::TempDir()) /
      ::testing::UnitTest::GetInstance()->current_test_info()->name();
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  return ReadCgroupLimits(root);
}

TEST(MachineTest, TakesTheTightestOfNestedVersion2Groups) {
  const CgroupLimits limits = LimitsWith({{"proc/self/cgroup", "0::/pod/app"},
                                          {"sys/fs/cgroup/pod/cpu.max", "150000 100000"},
                                          {"sys/fs/cgroup/pod/memory.max", "4096"},
                                          {"sys/fs/cgroup/pod/app/cpu.max", "max 100000"},
                                          {"sys/fs/cgroup/pod/app/memory.max", "8192"}});
  EXPECT_EQ(limits.cpus, 2);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(MachineTest, ReadsVersion1GroupsThatAreMountedAtTheRoot) {
  const CgroupLimits limits =
      LimitsWith({{"proc/self/cgroup", "4:cpu,cpuacct:/docker/1\n3:memory:/docker/1"},
                  {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000"},
                  {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"},
                  {"sys/fs/cgroup/memory/memory.limit_in_bytes", "1024"}});
  EXPECT_EQ(limits.cpus, 3);
  EXPECT_EQ(limits.memory_bytes, 1024);
}

TEST(MachineTest, NoQuotaIsNoLimit) {
  const CgroupLimits limits = LimitsWith({{"proc/self/cgroup", "4:cpu:/\n0::/"},
                                          {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                                          {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"},
                                          {"sys/fs/cgroup/memory.max", "max"}});
  EXPECT_EQ(limits.cpus, std::nullopt);
  EXPECT_EQ(limits.memory_bytes, std::nullopt);
}

}  // namespace
}  // namespace opserve
