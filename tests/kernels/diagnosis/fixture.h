// Compares networks on an engine whose first back end can be given a fault.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/diagnosis/comparison.h"
#include "kernels/diagnosis/reproduce.h"
#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {

// The back end "faulty" is the cpu's, but for the float32 kernels that `strikes` picks. Of one of
// their results, it changes the element that lies last in memory.
struct Fault {
  std::function<bool(const KernelRequest&)> strikes;
  std::function<float(float)> change = [](float value) { return value + 1; };
  size_t result = 0;  // Which one, of a kernel that has several.
};

// The back ends are fake, faulty, cpu and reference.
class DiagnosisTest : public ::testing::Test {
 protected:
  DiagnosisTest();

  // These two end the test program on an error.
  diagnosis::Comparison Compare(const TestNetwork& net, const RunOptions& options,
                                std::optional<diagnosis::Tolerance> tolerance = {});
  diagnosis::Reproducer Reproduce(const TestNetwork& net, const RunOptions& options);

  Engine& engine() { return *engine_; }

  Fault fault_;
  FakeAcceleratorOptions fake_;
  HostDevice host_;

 private:
  std::unique_ptr<Backend> cpu_;
  std::unique_ptr<Engine> engine_;
};

// Each as "wrong v1", or "wrong v1 v2" for a group.
std::vector<std::string> Findings(const diagnosis::Comparison& comparison);
std::vector<diagnosis::Verdict> Verdicts(const diagnosis::Comparison& comparison);

Tensor Floats(const std::vector<double>& values);

}  // namespace opserve::testing
