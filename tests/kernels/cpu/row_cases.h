// Checks of the row kernels that the CPU and the CUDA back end both pass. Each holds the kernels to
// the composites' bodies on the reference, and reports its own failures.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve::testing {

// Rows of each of `sizes`, in every dtype that the kernels take, with normal and awkward values.
void CheckRowsOfSizes(const Backend& backend, const Dims& sizes);
void CheckRowsOfViews(const Backend& backend);
// Masks, infinities, large offsets, and values near the ends of the range.
void CheckExtremeRows(const Backend& backend);
void CheckEqualValuesGiveTheBias(const Backend& backend);
void CheckRowsRoundOnce(const Backend& backend);
void CheckOtherRowsAreInlined(const Backend& backend);

}  // namespace opserve::testing
