// A long plan on an accelerator is cut into segments, between which its run yields.

#include <cmath>

#include "kernels/backend/yield_point.h"
#include "kernels/compiler/placement/placement.h"
#include "kernels/ir/builder.h"
#include "kernels/runtime/execution_slot.h"
#include "tests/kernels/engine/fake_accelerator.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

// y = x to the seventh, in six products.
class SegmentsTest : public ::testing::Test {
 protected:
  SegmentsTest() {
    Builder b;
    const Value x = b.Input(type_);
    Value y = x;
    for (int i = 0; i < 6; ++i) y = b.Add(prim::MatMul{}, {y, x}, type_);
    plan_ = Place(std::move(b).Finish({y}), {{backend_.get()}}, counters_).value();
  }

  // Each step then seems to take 60 ms, and its kernel stays as it is.
  void Exaggerate() {
    for (Step& step : plan_.steps) step.inputs[0].layout.shape.back() = 1'500'000'000'000;
  }

  absl::StatusOr<double> Run(double x, const RunControl& control = {}) {
    Tensor input = Tensor::Allocate(type_).value();
    input.elements<double>()[0] = x;
    kept_.push_back(input.To(backend_->device()).value());
    ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                     slot_.Run(plan_, std::span(kept_).last(1), control));
    return outputs[0].To(UnmeteredHost())->ToValues()[0];
  }

  const TensorType type_{DType::kFloat64, {1, 1}};
  std::unique_ptr<Backend> backend_ = CreateFakeAccelerator();
  std::vector<Tensor> kept_;  // So that each run's input lies elsewhere, and is staged.
  Counters counters_;
  Plan plan_;
  ExecutionSlot slot_{counters_};
};

TEST_F(SegmentsTest, AShortPlanIsOneGraph) {
  for (const double x : {1, 2, 3, 4}) EXPECT_EQ(Run(x).value(), std::pow(x, 7));
  EXPECT_EQ(counters_.graphs_replayed, 3);
}

TEST_F(SegmentsTest, ALongPlanYieldsBetweenSegmentsWhetherLaunchedOrReplayed) {
  Exaggerate();
  int yields = 0;
  const std::atomic<bool> is_suspended = true;
  const auto count = [&] { return ++yields, absl::OkStatus(); };
  YieldPoint point(is_suspended, count);
  const YieldPoint::Scope scope(&point);
  for (const double x : {1, 2, 3, 4}) {
    yields = 0;
    EXPECT_EQ(Run(x).value(), std::pow(x, 7));
    EXPECT_EQ(yields,
              2 + 6);  // The reference, which plays the device, yields once in each product.
  }
  EXPECT_EQ(counters_.graphs_replayed, 3 * 3);
}

TEST_F(SegmentsTest, ACancelledReplayStopsAtTheNextGraph) {
  Exaggerate();
  for (const double x : {1, 2, 3}) ASSERT_OK(Run(x));
  counters_.graphs_replayed = 0;
  EXPECT_THAT(Run(4, {{.is_cancelled = [&] { return counters_.graphs_replayed > 0; }}}),
              FailsWith(Reason::kCancelled, ""));
  EXPECT_EQ(counters_.graphs_replayed, 1);
  EXPECT_EQ(Run(2).value(), 128);
  EXPECT_EQ(counters_.graphs_failed, 0);
}

}  // namespace
}  // namespace opserve::testing
