// RNN, GRU and LSTM.
#include "kernels/backend/yield_point.h"
#include "kernels/ir/recurrent_composite.h"
#include "kernels/reference/backend.h"
#include "tests/kernels/cpu/cpu_test.h"
#include "tests/kernels/cpu/recurrent_cases.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

TEST(ReferenceRecurrentTest, TheKernelMatchesTheBody) {
  const auto backend = reference::CreateBackend(UnmeteredHost());
  CheckRecurrencesMatchTheBody(*backend, 160);
  CheckSequencesAreApart(*backend);
  CheckBadLengthsFail(*backend);
}

using RecurrentTest = CpuTest;
INSTANTIATE_CPU_TESTS(RecurrentTest);

TEST_P(RecurrentTest, EveryOptionMatchesTheBody) { CheckRecurrencesMatchTheBody(backend(), 60); }

TEST_P(RecurrentTest, EveryTileMatchesTheReference) {
  for (const int64_t batch : {1, 2, 3, 5, 13, 110}) {
    CheckRecurrencesOfSize(backend(), batch, batch < 100 ? 67 : 9, "by sequence");
  }
}

TEST_P(RecurrentTest, ThreadsShareTheLongStepsOfFewSequences) {
  for (const int64_t batch : {1, 5}) {
    CheckRecurrencesOfSize(backend(), batch, 301, thread_count() > 1 ? "by unit" : "by sequence");
  }
}

TEST_P(RecurrentTest, AStoppedRunEndsBeforeTheLastStep) {
  const auto floats = [](Dims shape) {
    return Layout::RowMajor({DType::kFloat32, std::move(shape)});
  };
  const auto filled = [](int64_t bytes, double value) {
    const int64_t count = bytes / int64_t{sizeof(float)};
    return Tensor::FromValues({DType::kFloat32, {count}}, std::vector(count, value)).value();
  };
  for (const int64_t units : {64, 1024}) {
    const Layout y = floats({500, 1, 1, units});
    const KernelRequest request{
        .primitive = composites::ToComposite(
            {.inputs = 1U << Recurrence::kProducts | 1U << Recurrence::kWeights}),
        .inputs = {y, floats({1, units, units})},
        .output = y,
        .is_constant = {false, true},
        .extra_outputs = {floats({1, 1, units})}};
    ASSERT_OK_AND_ASSIGN(const auto kernel, backend().Prepare(request));
    ASSERT_OK_AND_ASSIGN(const auto stream, backend().device().NewStream());
    const Tensor products = filled(y.byte_size(), 0), outputs = filled(y.byte_size(), 7);
    const Tensor weights = filled(kernel->spec().inputs[1].packing.value().bytes, 0);
    const Tensor last = filled(4 * units, 0), scratch = filled(kernel->spec().scratch_bytes, 0);
    const std::byte* const inputs[] = {products.data(), weights.data()};
    std::byte* const extra_outputs[] = {last.data()};

    const std::atomic<bool> is_suspended = false;
    const auto stop = [] { return absl::CancelledError(""); };
    YieldPoint point(is_suspended, stop);
    const YieldPoint::Scope scope(&point);
    ASSERT_OK(kernel->Run({inputs, outputs.data(), scratch.data(), extra_outputs}, *stream));
    EXPECT_TRUE(point.is_stopped());
    EXPECT_EQ(outputs.elements<float>().back(), 7) << kernel->spec().name;
  }
}

TEST_P(RecurrentTest, SequencesAreApart) { CheckSequencesAreApart(backend()); }
TEST_P(RecurrentTest, BadLengthsFail) { CheckBadLengthsFail(backend()); }

}  // namespace
}  // namespace opserve::testing
