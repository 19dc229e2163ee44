// Hot plans, replayed as CUDA graphs by the real runtime.

#include "kernels/compiler/placement/placement.h"
#include "kernels/cuda/backend.h"
#include "kernels/runtime/execution_slot.h"
#include "tests/kernels/cpu/random_cases.h"
#include "tests/kernels/cuda/harness/fake_runtime.h"
#include "tests/kernels/cuda/harness/steering.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

constexpr int64_t kRows = 3, kColumns = 9000;

// y = the sum of the row of -x that an index picks.
class ReplayTest : public ::testing::Test {
 protected:
  void Compile(const CudaOptions& options) {
    backend_ = cuda::CreateBackend(cuda::CudaDevice::Open(options).value());
    Builder b;
    const Value x = b.Unary(Opcode::kNeg, b.Input({DType::kFloat32, {kRows, kColumns}}));
    const Value row = b.Gather(x, b.Input({DType::kInt32, {1}}), 0);
    const Value y = b.Reduce(prim::Reduction::kSum, row, {1});
    plan_ = Place(std::move(b).Finish({y}), {{backend_.get()}}, counters_).value();
  }

  // Row r of x holds `scale * r`.
  absl::StatusOr<double> Run(double scale, double index) {
    std::vector<double> x;
    for (int r = 0; r < kRows; ++r) x.insert(x.end(), kColumns, scale * r);
    const std::vector inputs{
        TensorOf({DType::kFloat32, {kRows, kColumns}}, x).To(backend_->device()).value(),
        TensorOf({DType::kInt32, {1}}, {index}).To(backend_->device()).value()};
    ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, slot_.Run(*plan_, inputs));
    if (keeps_tensors) kept_.insert(kept_.end(), {inputs[0], inputs[1], outputs[0]});
    return outputs[0].To(UnmeteredHost())->ToValues()[0];
  }

  // How many graphs were launched in ten runs, each on new values.
  int64_t RunOften() {
    const int64_t before = emu::Count().graphs_launched;
    for (int i = 0; i < 10; ++i) EXPECT_EQ(Run(i, i % kRows).value(), -i * (i % kRows) * kColumns);
    return emu::Count().graphs_launched - before;
  }

  Device& device() const { return backend_->device(); }
  const Counters& counters() const { return counters_; }

  bool keeps_tensors = false;  // So that each run's have new addresses.

 private:
  std::unique_ptr<Backend> backend_;
  std::vector<Tensor> kept_;
  Counters counters_;
  std::optional<Plan> plan_;
  ExecutionSlot slot_{counters_};
};

TEST_F(ReplayTest, AHotPlanIsOneLaunchAndAllocatesNothing) {
  Compile({.device = 1});
  RunOften();
  const int64_t allocations = emu::Count().device_allocations;
  EXPECT_EQ(RunOften(), 10);
  EXPECT_EQ(emu::Count().device_allocations, allocations);
}

TEST_F(ReplayTest, ABadIndexInAReplayFailsThatRunAlone) {
  Compile({.device = 1});
  RunOften();
  EXPECT_THAT(Run(1, kRows), FailsWith(Reason::kIndexOutOfRange, "indices"));
  EXPECT_GT(RunOften(), 0);
}

TEST_F(ReplayTest, TensorsThatStayInPlaceAreNotStaged) {
  Compile({.device = 1});
  RunOften();
  emu::ScopedTrace trace;
  EXPECT_EQ(RunOften(), 10);
  EXPECT_THAT(trace.Take("copy"), ::testing::IsEmpty());
}

TEST_F(ReplayTest, OneGraphServesTensorsAtAnyAddress) {
  Compile({.device = 1});
  keeps_tensors = true;
  EXPECT_EQ(RunOften(), 9);
  EXPECT_EQ(counters().graphs_captured, 2);  // The first was of the tensors where they lay.
}

TEST_F(ReplayTest, AFailedGraphIsCountedAndTriedAgainLessAndLessOften) {
  Compile({.device = 1});
  {
    const emu::ScopedFault fault("instantiate", "refuse");
    EXPECT_EQ(RunOften(), 0);
    EXPECT_EQ(counters().graphs_failed, 3);  // In runs 2, 4 and 7.
  }
  EXPECT_EQ(RunOften(), 9);
}

TEST_F(ReplayTest, ARunWhoseGraphFailsToLaunchIsStillRight) {
  Compile({.device = 1});
  const emu::ScopedFault fault("graph", "refuse");
  EXPECT_EQ(RunOften(), 0);
  EXPECT_EQ(counters().graphs_failed, 3);
}

TEST_F(ReplayTest, AGraphIsCapturedAgainOnceItsMemoryHasMoved) {
  Compile({.device = 1});
  RunOften();
  device().Trim();
  // These take what the slot gave up.
  std::vector<std::shared_ptr<Buffer>> others;
  for (int64_t bytes = 1 << 14; bytes <= 1 << 18; bytes += 1 << 12) {
    others.push_back(device().Allocate(bytes).value());
  }
  EXPECT_GE(RunOften(), 8);
  EXPECT_GT(counters().graphs_captured, 1);
}

TEST_F(ReplayTest, WithLittleRoomARunIsLaunchedRatherThanStaged) {
  Compile({.device = 1, .memory_limit_bytes = 1'000'000});
  EXPECT_EQ(RunOften(), 9);
  const auto where_x_lay = device().Allocate(kRows * kColumns * sizeof(float)).value();
  EXPECT_EQ(RunOften(), 0);
}

TEST_F(ReplayTest, GraphsCanBeTurnedOff) {
  Compile({.device = 1, .capture_graphs = false});
  EXPECT_EQ(RunOften(), 0);
}

}  // namespace
}  // namespace opserve::testing
