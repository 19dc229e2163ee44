// The prepacked weights of a composites::kBlockQuantizedMatMul.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_MATMUL_CODE_PANEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_MATMUL_CODE_PANEL_INL_H_
#undef OPSERVE_CPU_MATMUL_CODE_PANEL_INL_H_
#else
#define OPSERVE_CPU_MATMUL_CODE_PANEL_INL_H_
#endif

#include "kernels/cpu/matmul/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

using Words = hn::RebindToUnsigned<Floats>;

inline constexpr int kWordBits = 32;
// The inputs.
inline constexpr int kLeft = 0, kCodes = 1, kScales = 2, kZeroPoints = 3;

struct BlockSizes {
  int64_t depth, columns, blocks, block_size;
};

// The codes, scales and zero points of one panel of columns, each as [row][kPanelWidth]. A code's
// row is a word of them.
template <int kBits>
class CodePanel {
 public:
  static constexpr int kCodesPerWord = kWordBits / kBits;

  CodePanel(const KernelArgs& args, const BlockSizes& sizes, int64_t column)
      : block_size_(sizes.block_size),
        words_(args.input<uint32_t>(kCodes) +
               column * (sizes.blocks * sizes.block_size / kCodesPerWord)),
        scales_(args.input<float>(kScales) + column * sizes.blocks),
        zero_points_(args.inputs.size() > kZeroPoints
                         ? args.input<float>(kZeroPoints) + column * sizes.blocks
                         : nullptr) {}

  // Those that hold row `k`. It also fetches later ones.
  HWY_INLINE const uint32_t* WordsAt(uint64_t k) const {
    constexpr int kWordsAhead = 256;
    const uint32_t* const words = words_ + k / kCodesPerWord * kPanelWidth;
    Prefetch<kPanelWidth * sizeof(uint32_t)>(words + kWordsAhead);
    return words;
  }

  HWY_INLINE FloatVector Scales(int64_t block, int i) const {
    return hn::LoadU(Floats(), scales_ + block * kPanelWidth + i * kFloatLanes);
  }

  HWY_INLINE FloatVector ZeroPoints(int64_t block, int i) const {
    if (zero_points_ == nullptr) return hn::Set(Floats(), 1 << (kBits - 1));
    return hn::LoadU(Floats(), zero_points_ + block * kPanelWidth + i * kFloatLanes);
  }

  // Calls `visit(k, its place in its word, i, weights)` for vector `i` of each row `k` of `depth`,
  // which starts a word, and `end_block()` after each block.
  HWY_INLINE void ForEachWeight(Range depth, auto visit, auto end_block) const {
    const Floats d;
    int64_t block = depth.first / block_size_;
    for (int64_t k = depth.first; k < depth.end(); ++block) {
      FloatVector scale[kPanelVectors], zero[kPanelVectors];
      OPSERVE_UNROLL
      for (int i = 0; i < kPanelVectors; ++i) {
        scale[i] = Scales(block, i);
        zero[i] = ZeroPoints(block, i);
      }
      const auto visit_word = [&](auto count) HWY_ATTR {
        const uint32_t* const words = WordsAt(k);
        hn::Vec<Words> codes[kPanelVectors];
        OPSERVE_UNROLL
        for (int i = 0; i < kPanelVectors; ++i)
          codes[i] = hn::LoadU(Words(), words + i * kFloatLanes);
        OPSERVE_UNROLL
        for (int place = 0; place < kCodesPerWord; ++place) {
          if (place >= count) break;
          OPSERVE_UNROLL
          for (int i = 0; i < kPanelVectors; ++i) {
            const auto code = hn::And(codes[i], hn::Set(Words(), (1 << kBits) - 1));
            const FloatVector steps =
                hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<Words>(), code));
            visit(k + place, place, i, hn::Mul(hn::Sub(steps, zero[i]), scale[i]));
            codes[i] = hn::ShiftRight<kBits>(codes[i]);
          }
        }
        k += count;
      };
      const int64_t end = std::min((block + 1) * block_size_, depth.end());
      while (k + kCodesPerWord <= end) visit_word(std::integral_constant<int, kCodesPerWord>());
      if (k < end) visit_word(end - k);
      end_block();
    }
  }

 private:
  int64_t block_size_;
  const uint32_t* words_;
  const float *scales_, *zero_points_;
};

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
