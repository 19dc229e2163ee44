// RNN, GRU and LSTM.
#include "tests/kernels/cpu/recurrent_cases.h"
#include "tests/kernels/cuda/backend_fixture.h"

namespace opserve::testing {
namespace {

using RecurrentTest = CudaBackendTest;

TEST_F(RecurrentTest, EveryOptionMatchesTheBody) { CheckRecurrencesMatchTheBody(backend(), 60); }

TEST_F(RecurrentTest, MoreColumnsThanThreadsMatchTheReference) {
  CheckRecurrencesOfSize(backend(), /*batch=*/4, /*units=*/181, "fused steps");
}

TEST_F(RecurrentTest, SequencesAreApart) { CheckSequencesAreApart(backend()); }
TEST_F(RecurrentTest, BadLengthsFail) { CheckBadLengthsFail(backend()); }

}  // namespace
}  // namespace opserve::testing
