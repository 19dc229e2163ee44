// A fixture that runs each test on every instruction set that this processor has, with one thread
// and with three:
//
//   using PoolTest = CpuTest;
//   INSTANTIATE_CPU_TESTS(PoolTest);
//   TEST_P(PoolTest, ...) { ... backend() ... }
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <tuple>

#include "kernels/cpu/backend.h"
#include "kernels/cpu/targets.h"

namespace opserve::testing {

class CpuTest : public ::testing::TestWithParam<std::tuple<std::string, int>> {
 public:
  static auto Configurations() {
    return ::testing::Combine(::testing::ValuesIn(cpu::SupportedTargets()),
                              ::testing::Values(1, 3));
  }

  static std::string Name(const ::testing::TestParamInfo<ParamType>& info) {
    return fmt::format("{}_{}_threads", std::get<0>(info.param), std::get<1>(info.param));
  }

 protected:
  CpuTest() {
    cpu::UseTarget(target());
    backend_ = cpu::CreateBackend(UnmeteredHost(), thread_count());
  }

  static const std::string& target() { return std::get<0>(GetParam()); }
  static int thread_count() { return std::get<1>(GetParam()); }
  const Backend& backend() const { return *backend_; }

 private:
  std::unique_ptr<Backend> backend_;
};

}  // namespace opserve::testing

#define INSTANTIATE_CPU_TESTS(Suite)                                               \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::opserve::testing::CpuTest::Configurations(), \
                           ::opserve::testing::CpuTest::Name)
