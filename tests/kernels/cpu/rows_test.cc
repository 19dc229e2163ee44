// Softmax, LogSoftmax and LayerNorm.
#include "tests/kernels/cpu/cpu_test.h"
#include "tests/kernels/cpu/row_cases.h"

namespace opserve::testing {
namespace {

using RowsTest = CpuTest;
INSTANTIATE_CPU_TESTS(RowsTest);

TEST_P(RowsTest, ShortRowsMatchTheBody) { CheckRowsOfSizes(backend(), {1, 2, 3, 16, 23}); }
TEST_P(RowsTest, RowsWithTailsMatchTheBody) { CheckRowsOfSizes(backend(), {24, 32, 33, 95, 768}); }
TEST_P(RowsTest, RowsOfSeveralSegmentsMatchTheBody) { CheckRowsOfSizes(backend(), {4097, 50'000}); }

TEST_P(RowsTest, AnyViewIsTaken) { CheckRowsOfViews(backend()); }
TEST_P(RowsTest, ExtremeValuesGiveWhatTheBodyDoes) { CheckExtremeRows(backend()); }
TEST_P(RowsTest, EqualValuesGiveExactlyTheBias) { CheckEqualValuesGiveTheBias(backend()); }
TEST_P(RowsTest, SixteenBitFloatsRoundOnce) { CheckRowsRoundOnce(backend()); }
TEST_P(RowsTest, OtherAxesAndDTypesAreInlined) { CheckOtherRowsAreInlined(backend()); }

}  // namespace
}  // namespace opserve::testing
