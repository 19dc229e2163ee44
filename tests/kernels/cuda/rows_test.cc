// Softmax, LogSoftmax and LayerNorm.
#include "tests/kernels/cpu/row_cases.h"
#include "tests/kernels/cuda/backend_fixture.h"

namespace opserve::testing {
namespace {

using RowsTest = CudaBackendTest;

TEST_F(RowsTest, TeamsWithinAWarpMatchTheBody) { CheckRowsOfSizes(backend(), {1, 3, 8, 24, 197}); }
TEST_F(RowsTest, TeamsOfABlockMatchTheBody) { CheckRowsOfSizes(backend(), {301, 2056, 10'001}); }

TEST_F(RowsTest, AnyViewIsTaken) { CheckRowsOfViews(backend()); }
TEST_F(RowsTest, ExtremeValuesGiveWhatTheBodyDoes) { CheckExtremeRows(backend()); }
TEST_F(RowsTest, EqualValuesGiveExactlyTheBias) { CheckEqualValuesGiveTheBias(backend()); }
TEST_F(RowsTest, SixteenBitFloatsRoundOnce) { CheckRowsRoundOnce(backend()); }
TEST_F(RowsTest, OtherAxesAndDTypesAreInlined) { CheckOtherRowsAreInlined(backend()); }

}  // namespace
}  // namespace opserve::testing
