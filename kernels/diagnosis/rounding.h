// How much a correct kernel may round.
#pragma once

#include "kernels/diagnosis/difference.h"
#include "kernels/runtime/plan.h"

namespace opserve::diagnosis {

// What a request lets kernels do.
struct NumericsFlags {
  double operand_roundoff = 0;  // Of a float32 product's operands.
  bool winograd = false;
};

inline constexpr double kTf32Roundoff = 0x1p-11;
inline constexpr double kLargestFloat16 = 65504;

// Whether a tensor with this largest magnitude keeps float16's full precision there.
constexpr bool FitsFloat16(double peak) { return peak >= 0x1p-14 && peak <= kLargestFloat16; }

// The largest relative error of one rounding to a float dtype.
double UnitRoundoff(DType dtype);
// Differences below this are lost to subnormals.
double Underflow(DType dtype);

// Whether back ends approximate it, each in its own way. All others give the same bits everywhere.
bool IsApproximate(const Instruction& instruction);
// The relative error of such a function. The default is that of a typical one.
double ApproximationError(DType dtype, int ulps = 16);
// Of a Map or a Reduce. Null for any other primitive.
const Program* ProgramOf(const Primitive& primitive);

bool MayUseWinograd(const Primitive& primitive, const NumericsFlags& flags);

// The error of the sums in one step. Both are 0 if it has none.
struct SumError {
  // Times the sum of the terms' magnitudes. Roundings of either sign grow as a random walk does.
  double spread = 0;
  // Times the result. Terms that are alike all round one way.
  double drift = 0;
};

// For a step that has a primitive, as if it computed in `dtype`.
SumError SumErrorOf(const Step& step, DType dtype, const NumericsFlags& flags);

// For the output of one such step, where nothing cancels.
Allowance AllowanceOf(const Step& step, const NumericsFlags& flags);

}  // namespace opserve::diagnosis
