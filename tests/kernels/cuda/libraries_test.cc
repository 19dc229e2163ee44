// What happens when cuDNN or cuBLASLt accepts a plan and then fails to execute it.

#include "kernels/compiler/placement/placement.h"
#include "kernels/reference/backend.h"
#include "kernels/runtime/execution_slot.h"
#include "tests/kernels/cuda/backend_fixture.h"
#include "tests/kernels/cuda/conv/conv_case.h"
#include "tests/kernels/cuda/harness/steering.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Ne;

// A layer of ones with a bias of 1 and a residual of 2, by the library of that name.
class CandidatesTest : public CudaBackendTest, public ::testing::WithParamInterface<std::string> {
 protected:
  static constexpr DType kHalf = DType::kFloat16;

  CandidatesTest() {
    Builder b;
    const Epilogue epilogue{.bias = true, .residual = true};
    const auto full = [&](Dims shape, double value) {
      const TensorType type{kHalf, std::move(shape)};
      return b.Constant(type, std::vector(type.element_count(), value));
    };
    const Value y =
        GetParam() == "cudnn"
            ? b.Conv({ConvCase{kHalf, {2, 16, 5, 4}, {8, 16, 2, 2}}.window(), 1, epilogue},
                     {full({2, 16, 5, 4}, 1), full({8, 16, 2, 2}, 1), full({8}, 1),
                      full({2, 8, 4, 3}, 2)})
            : b.Add(prim::MatMul{epilogue},
                    {full({5, 64}, 1), full({64, 8}, 1), full({8}, 1), full({5, 8}, 2)},
                    {kHalf, {5, 8}});
    plan_ = Place(std::move(b).Finish({y}), {{&backend(), reference_.get()}}, counters_).value();
    plan_.id = 0;  // So that it is never replayed.
  }

  absl::Status RunLayer() {
    ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, slot_.Run(plan_, {}));
    EXPECT_THAT(outputs[0].To(UnmeteredHost())->ToValues(), Each(64 + 1 + 2));
    return absl::OkStatus();
  }

  std::vector<std::string> CallsOfARun() {
    emu::ScopedTrace trace;
    EXPECT_OK(RunLayer());
    return trace.Take(GetParam());
  }

 private:
  std::unique_ptr<Backend> reference_ = reference::CreateBackend(UnmeteredHost());
  Counters counters_;
  Plan plan_;
  ExecutionSlot slot_{counters_};
};

TEST_P(CandidatesTest, TheNextOneTakesOverForGood) {
  const std::string first = CallsOfARun().at(0);
  std::vector<std::string> second;
  {
    const emu::ScopedFault fault(first, "refuse");
    second = CallsOfARun();
  }
  EXPECT_THAT(second, ElementsAre(Ne(first)));
  EXPECT_EQ(CallsOfARun(), second);
}

TEST_P(CandidatesTest, OurOwnKernelIsTheLast) {
  const emu::ScopedFault fault(GetParam() + "*", "refuse");
  EXPECT_THAT(CallsOfARun(), ::testing::IsEmpty());
}

TEST_P(CandidatesTest, WithNoneLeftTheRunFailsAndTheNextStartsAfresh) {
  const std::vector<std::string> first = CallsOfARun();
  {
    const emu::ScopedFault fault("*", "refuse");
    EXPECT_THAT(RunLayer(), FailsWith(Reason::kInternal, "every candidate failed"));
  }
  EXPECT_EQ(CallsOfARun(), first);
}

INSTANTIATE_TEST_SUITE_P(, CandidatesTest, ::testing::Values("cudnn", "cublasLt"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace opserve::testing
