// A row times 4-bit weights, in integers. Each part of the row is scaled to 16 bits, as two signed
// digits of a byte each. That is quick enough to be bound by reading the weights.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_MATMUL_DIGITS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_MATMUL_DIGITS_INL_H_
#undef OPSERVE_CPU_MATMUL_DIGITS_INL_H_
#else
#define OPSERVE_CPU_MATMUL_DIGITS_INL_H_
#endif

#include <bit>
#include <cstring>

#include "kernels/cpu/matmul/code_panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

// A part of a row. So many products with a digit, in pairs, fit 16 bits.
struct Digits {
  static constexpr int64_t kDepth = 32, kWordDepth = CodePanel<4>::kCodesPerWord;

  // Fails if the values are not finite, or so small that a step would be subnormal.
  bool Set(const float* values, int64_t count) {
    constexpr float kLargest = INT8_MAX * 256, kSmallest = 1e-30f, kHugest = 1e30f;
    const Floats d;
    FloatVector parts[kDepth / kFloatLanes], peaks = hn::Zero(d);
    for (int64_t i = 0; i < kDepth; i += kFloatLanes) {
      parts[i / kFloatLanes] = LoadWideBefore(d, values + std::min(i, count), values + count);
      if (!hn::AllTrue(d, hn::IsFinite(parts[i / kFloatLanes]))) return false;
      peaks = hn::Max(peaks, hn::Abs(parts[i / kFloatLanes]));
    }
    const float peak = hn::ReduceMax(d, peaks);
    if ((peak > 0 && peak < kSmallest) || peak > kHugest) return false;
    HWY_ALIGN int32_t steps[kDepth];
    const FloatVector factor = hn::Set(d, peak > 0 ? kLargest / peak : 0);
    for (int64_t i = 0; i < kDepth; i += kFloatLanes) {
      hn::Store(hn::NearestInt(hn::Mul(parts[i / kFloatLanes], factor)), Int32s(), steps + i);
    }
    int32_t sum = 0;
    OPSERVE_UNROLL
    for (int64_t k = 0; k < kDepth; ++k) {
      auto& word = digits[k / kWordDepth];
      word[0][k % 2][k % kWordDepth / 2] = static_cast<int8_t>(steps[k]);
      word[1][k % 2][k % kWordDepth / 2] = static_cast<int8_t>((steps[k] + 128) >> 8);
      sum += steps[k];
    }
    step = peak / kLargest;
    total = static_cast<float>(sum);
    return true;
  }

  // [word of codes][low, high][the even rows, the odd rows][quad]
  int8_t digits[kDepth / kWordDepth][2][2][4];
  float step, total;  // The second is in steps.
};

// Fills `digits` from the rows of a dense matrix, unless a part fails.
inline bool SetDigits(const float* row, int64_t depth, std::span<Digits> digits) {
  for (auto part = digits.begin(); part != digits.end(); row += depth) {
    for (int64_t k = 0; k < depth; k += Digits::kDepth, ++part) {
      if (!part->Set(row + k, depth - k)) return false;
    }
  }
  return true;
}

// One row by the panel at `column`. A block is whole parts of the row.
inline HWY_NOINLINE HWY_FLATTEN void StreamDigits(const KernelArgs& args, const BlockSizes sizes,
                                                  std::span<const Digits> row, int64_t column,
                                                  float* output) {
  const Floats d;
  const Int16s halves;
  const CodePanel<4> panel(args, sizes, column);
  const int block_bits = std::countr_zero<uint64_t>(sizes.block_size);
  FloatVector totals[1][kPanelVectors];
  ClearTile(totals);
  int64_t k = 0;
  for (const Digits& part : row) {
    const int64_t block = k >> block_bits;
    hn::Vec<Int16s> sums[kPanelVectors][2];
    OPSERVE_UNROLL
    for (int n = 0; n < 2 * kPanelVectors; ++n) sums[n / 2][n % 2] = hn::Zero(halves);
    OPSERVE_UNROLL
    for (const auto& word : part.digits) {
      const uint32_t* const words = panel.WordsAt(std::exchange(k, k + Digits::kWordDepth));
      OPSERVE_UNROLL
      for (int n = 0; n < 2 * kPanelVectors; ++n) {
        const int i = n % kPanelVectors, is_odd = n / kPanelVectors;
        const auto both = hn::LoadU(Words(), words + i * kFloatLanes);
        const auto codes =
            hn::And(is_odd != 0 ? hn::ShiftRight<4>(both) : both, hn::Set(Words(), 0x0F0F0F0F));
        OPSERVE_UNROLL
        for (int digit = 0; digit < 2; ++digit) {
          int32_t quad = 0;
          std::memcpy(&quad, word[digit][is_odd], sizeof(quad));
          sums[i][digit] = hn::Add(sums[i][digit],
                                   PairSums(hn::BitCast(Int32s(), codes), hn::Set(Int32s(), quad)));
          KeepInOrder(sums[i][digit]);
        }
      }
    }
    OPSERVE_UNROLL
    for (int i = 0; i < kPanelVectors; ++i) {
      const Int32Vector whole =
          hn::Add(hn::WidenMulPairwiseAdd(Int32s(), sums[i][0], hn::Set(halves, 1)),
                  hn::WidenMulPairwiseAdd(Int32s(), sums[i][1], hn::Set(halves, 256)));
      const FloatVector centred = hn::NegMulAdd(panel.ZeroPoints(block, i), hn::Set(d, part.total),
                                                hn::ConvertTo(d, whole));
      totals[0][i] =
          hn::MulAdd(hn::Mul(centred, hn::Set(d, part.step)), panel.Scales(block, i), totals[0][i]);
    }
  }
  HWY_ALIGN float results[kPanelWidth];
  StoreTile(totals, results, kPanelWidth);
  std::copy_n(results, std::min(kPanelWidth, sizes.columns - column), output + column);
}

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
