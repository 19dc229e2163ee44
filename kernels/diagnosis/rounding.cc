#include "kernels/diagnosis/rounding.h"

#include <algorithm>
#include <cmath>

namespace opserve::diagnosis {
namespace {

// In roundings: the epilogue, the division of a mean, and room for the worst of millions.
constexpr double kFixedRoundings = 16;
// What Winograd's transforms add to that, with output tiles of up to 4x4.
constexpr double kWinogradRoundings = 256;
// A kernel adds a longer sum in blocks, or else it deserves the blame.
constexpr double kLongestRun = 16384;

int64_t SmallestOutput(const Step& step) {
  int64_t smallest = step.output.layout.element_count();
  for (const Operand& extra : step.extra_outputs)
    smallest = std::min(smallest, extra.layout.element_count());
  return smallest;
}

// How many terms go into each element of the result. 0 if it is no sum or product.
int64_t TermCount(const Step& step) {
  const auto per_filter = [&] { return step.inputs[1].layout.WithDim(0, 1).element_count(); };
  return std::visit(
      Overloaded{[&](const prim::Conv&) { return per_filter(); },
                 [&](const prim::DeformConv&) { return per_filter(); },
                 [&](const prim::MatMul&) { return step.inputs[0].layout.dim(-1); },
                 [&](const prim::CumSum& sum) { return step.inputs[0].layout.dim(sum.axis); },
                 [](const prim::Pool& pool) {
                   return pool.pooling == prim::Pooling::kMax ? 0 : Product(pool.window.size);
                 },
                 [&](const prim::Reduce& reduce) {
                   using enum prim::Reduction;
                   if (reduce.reduction == kMin || reduce.reduction == kMax) return int64_t{0};
                   return Product(reduce.domain) / step.output.layout.element_count();
                 },
                 // A plugin's op that shrinks its input is taken to sum it.
                 [&](const prim::Custom&) {
                   int64_t largest = 0;
                   for (const Operand& input : step.inputs)
                     largest = std::max(largest, input.layout.element_count());
                   const int64_t ratio = largest / std::max<int64_t>(SmallestOutput(step), 1);
                   return ratio > 1 ? ratio : 0;
                 },
                 [](const auto&) { return int64_t{0}; }},
      *step.primitive);
}

}  // namespace

double UnitRoundoff(DType dtype) {
  switch (PartOf(dtype)) {
    case DType::kFloat16: return 0x1p-11;
    case DType::kBFloat16: return 0x1p-8;
    case DType::kFloat32: return 0x1p-24;
    default: return 0x1p-53;
  }
}

double Underflow(DType dtype) {
  // float16 is computed in float32, which holds its subnormals. A processor may flush the others.
  return dtype == DType::kFloat16           ? 0x1p-23
         : PartOf(dtype) == DType::kFloat64 ? 0x1p-1022
                                            : 0x1p-126;
}

bool IsApproximate(const Instruction& instruction) {
  return IsFloat(instruction.dtype) && TraitsOf(instruction.opcode).ulps > 0;
}

double ApproximationError(DType dtype, int ulps) {
  // An error in float32 moves a 16-bit result at most to its neighbour.
  return 2 * (IsFloat16Bit(dtype) ? 2 : ulps) * UnitRoundoff(dtype);
}

const Program* ProgramOf(const Primitive& primitive) {
  if (const auto* map = std::get_if<prim::Map>(&primitive)) return &map->program;
  if (const auto* reduce = std::get_if<prim::Reduce>(&primitive)) return &reduce->producer;
  return nullptr;
}

bool MayUseWinograd(const Primitive& primitive, const NumericsFlags& flags) {
  const auto* conv = std::get_if<prim::Conv>(&primitive);
  if (!flags.winograd || conv == nullptr) return false;
  const Dims& size = conv->window.size;
  return std::ranges::count(size, 3) > 0 || (size.back() > 3 && Product(size) == size.back());
}

SumError SumErrorOf(const Step& step, DType dtype, const NumericsFlags& flags) {
  const auto terms = static_cast<double>(TermCount(step));
  if (terms == 0 || !IsInexact(dtype)) return {};
  const Primitive& primitive = *step.primitive;
  const double unit = UnitRoundoff(AccumulatorOf(dtype));
  SumError error{.spread = (kFixedRoundings + std::sqrt(terms)) * unit,
                 .drift = std::min(terms, kLongestRun) / 2 * unit};
  if (MayUseWinograd(primitive, flags)) error.spread += kWinogradRoundings * unit;
  if (dtype == DType::kFloat32 && EpilogueOf(primitive) != nullptr) {
    error.spread += 4 * flags.operand_roundoff;
  }
  if (Is<prim::DeformConv>(primitive)) {
    // A position rounds in proportion to the image's size, and a sample may round to the dtype.
    const Layout& image = step.inputs[0].layout;
    error.spread += 2 * (image.dim(2) + image.dim(3)) * unit + 2 * UnitRoundoff(image.dtype);
  }
  return error;
}

Allowance AllowanceOf(const Step& step, const NumericsFlags& flags) {
  const DType dtype = step.output.layout.dtype;
  const SumError sums = SumErrorOf(step, dtype, flags);
  // Two results that are as good as equal may still round to neighbours.
  const double last_place = 2 * UnitRoundoff(dtype);
  Allowance allowance{.rtol = sums.drift + last_place, .atol = Underflow(dtype)};
  if (EpilogueOf(*step.primitive) != nullptr) {
    // Some of a product's many results always cancel, but they are made of terms like the others'.
    allowance.normwise = sums.spread + last_place;
  } else {
    allowance.rtol += sums.spread;
  }
  // A series rounds at each term, and near a zero of the function its error is absolute.
  if (Is<prim::Special>(*step.primitive)) return {.rtol = 0x1p-36, .atol = 0x1p-46};
  const Epilogue* epilogue = EpilogueOf(*step.primitive);
  const Program* program = epilogue != nullptr && !epilogue->is_simple()
                               ? &epilogue->activation
                               : ProgramOf(*step.primitive);
  if (program == nullptr) return allowance;
  int ulps = 0;
  for (const Instruction& instruction : program->instructions) {
    if (IsApproximate(instruction)) ulps = std::max(ulps, TraitsOf(instruction.opcode).ulps);
  }
  if (ulps > 0) allowance.rtol += ApproximationError(dtype, ulps);
  return allowance;
}

}  // namespace opserve::diagnosis
