#include "kernels/cpu/matmul/block_quantized.h"

#include "kernels/cpu/matmul/operands.h"
#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/block_quantized.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/matmul/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<Floats>;

constexpr int kWordBits = 32, kMaxStreamingRows = 3;
// The inputs.
constexpr int kLeft = 0, kCodes = 1, kScales = 2, kZeroPoints = 3;

struct Sizes {
  int64_t depth, columns, blocks, block_size;
};

// The codes, scales and zero points of one panel of columns, each as [row][kPanelWidth]. A code's
// row is a word of them.
template <int kBits>
class Panel {
 public:
  static constexpr int kCodesPerWord = kWordBits / kBits;

  Panel(const KernelArgs& args, const Sizes& sizes, int64_t column)
      : block_size_(sizes.block_size),
        words_(args.input<uint32_t>(kCodes) +
               column * (sizes.blocks * sizes.block_size / kCodesPerWord)),
        scales_(args.input<float>(kScales) + column * sizes.blocks),
        zero_points_(args.inputs.size() > kZeroPoints
                         ? args.input<float>(kZeroPoints) + column * sizes.blocks
                         : nullptr) {}

  // Calls `visit(k, its place in its word, i, weights)` for vector `i` of each row `k` of `depth`,
  // which starts a word, and `end_block()` after each block.
  HWY_INLINE void ForEachWeight(Range depth, auto visit, auto end_block) const {
    constexpr int kWordsAhead = 256;
    const Floats d;
    int64_t block = depth.first / block_size_;
    for (int64_t k = depth.first; k < depth.end(); ++block) {
      FloatVector scale[kPanelVectors], zero[kPanelVectors];
      OPSERVE_UNROLL
      for (int i = 0; i < kPanelVectors; ++i) {
        const int64_t place = block * kPanelWidth + i * kFloatLanes;
        scale[i] = hn::LoadU(d, scales_ + place);
        zero[i] = zero_points_ != nullptr ? hn::LoadU(d, zero_points_ + place)
                                          : hn::Set(d, 1 << (kBits - 1));
      }
      const auto visit_word = [&](auto count) HWY_ATTR {
        const uint32_t* const words = words_ + k / kCodesPerWord * kPanelWidth;
        Prefetch<kPanelWidth * sizeof(uint32_t)>(words + kWordsAhead);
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

template <int kBits>
HWY_NOINLINE HWY_FLATTEN void WidenPanel(const Panel<kBits> panel, Range depth, float* to) {
  panel.ForEachWeight(
      depth,
      [&](int64_t k, int, int i, FloatVector weights) HWY_ATTR {
        hn::StoreU(weights, Floats(), to + (k - depth.first) * kPanelWidth + i * kFloatLanes);
      },
      [] {});
}

// All rows by the panel at `column`. Each block is summed apart, so a long sum does not drift.
template <int kBits, int kRows>
HWY_NOINLINE HWY_FLATTEN void StreamPanel(const KernelArgs& args, const Sizes sizes,
                                          int64_t column) {
  // One row has too few sums to hide the latency of adding to them.
  constexpr int kChains = kRows == 1 ? 2 : 1;
  const Floats d;
  const auto* const left = args.input<float>(kLeft);
  HWY_ALIGN float totals[kRows * kPanelWidth] = {};
  FloatVector sums[kRows * kChains][kPanelVectors];
  ClearTile(sums);
  Panel<kBits>(args, sizes, column)
      .ForEachWeight(
          {0, sizes.depth},
          [&](int64_t k, int place, int i, FloatVector weights) HWY_ATTR {
            OPSERVE_UNROLL
            for (int row = 0; row < kRows; ++row) {
              FloatVector& sum = sums[row * kChains + place % kChains][i];
              sum = hn::MulAdd(hn::Set(d, left[row * sizes.depth + k]), weights, sum);
            }
          },
          [&]() HWY_ATTR {
            OPSERVE_UNROLL
            for (int n = 0; n < kRows * kChains * kPanelVectors; ++n) {
              const int chain = n / kPanelVectors, i = n % kPanelVectors;
              float* const total = totals + chain / kChains * kPanelWidth + i * kFloatLanes;
              hn::Store(hn::Add(hn::Load(d, total), sums[chain][i]), d, total);
            }
            ClearTile(sums);
          });
  for (int row = 0; row < kRows; ++row) {
    std::copy_n(totals + row * kPanelWidth, std::min(kPanelWidth, sizes.columns - column),
                args.output_as<float>() + row * sizes.columns + column);
  }
}

template <int kBits>
std::unique_ptr<Kernel> MakeKernelFor(KernelSpec spec, const Sizes& sizes, ThreadPool& pool) {
  const int64_t rows = spec.output.element_count() / sizes.columns;
  if (rows > kMaxStreamingRows) {
    const auto left = [sizes, reader = MatrixReader({sizes.depth, 1})](
                          const KernelArgs& args, int64_t, Range band, Range depth, float* spare) {
      return reader.Left(args.input<float>(kLeft), band, depth, sizes.columns, spare);
    };
    const auto right = [sizes](const KernelArgs& args, int64_t, Range depth, Range columns,
                               float* panel) {
      WidenPanel<kBits>({args, sizes, columns.first}, depth, panel);
    };
    return MakeGemmKernel(std::move(spec), {1, rows, sizes.columns, sizes.depth},
                          {.left = left, .right = right}, {}, pool);
  }
  const auto stream =
      std::array{StreamPanel<kBits, 1>, StreamPanel<kBits, 2>, StreamPanel<kBits, 3>}[rows - 1];
  const double cost = 0.5 * kPanelVectors * static_cast<double>(sizes.depth);
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    pool.ParallelFor(CeilDiv(sizes.columns, kPanelWidth), cost,
                     [&](int64_t begin, int64_t end, int) {
                       for (int64_t panel = begin; panel < end; ++panel)
                         stream(args, sizes, panel * kPanelWidth);
                     });
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> MakeBlockQuantized(const KernelRequest& request, ThreadPool& pool) {
  const auto& attributes = std::get<prim::Composite>(request.primitive).attributes;
  const Sizes sizes{request.inputs[kLeft].dim(-1), request.output.dim(-1),
                    request.inputs[kScales].dim(1), static_cast<int64_t>(attributes[1])};
  KernelSpec spec = KernelSpec::RowMajor(fmt::format("product of {} bits", attributes[0]), request);
  for (InputSpec& input : std::span(spec.inputs).subspan(kCodes)) {
    // Packing only moves elements, so words pass for floats.
    const int64_t run = input.layout.byte_size() / sizes.columns / int64_t{sizeof(float)};
    input.alignment = sizeof(float);
    input.packing = PanelPacking(1, 0, run, sizes.columns, {1, run});
  }
  const auto make = attributes[0] == 2   ? MakeKernelFor<2>
                    : attributes[0] == 4 ? MakeKernelFor<4>
                                         : MakeKernelFor<8>;
  return make(std::move(spec), sizes, pool);
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeBlockQuantized);

KernelOr PrepareBlockQuantizedMatMul(const KernelRequest& request, ThreadPool& pool) {
  constexpr int64_t kMinColumns = 6, kMaxBlockSize = 4096, kMaxBlocks = 16384;
  if (request.output.dim(-1) < kMinColumns || request.inputs[2].dim(1) > kMaxBlocks ||
      std::get<prim::Composite>(request.primitive).attributes[1] > kMaxBlockSize) {
    return Decline("the weights are too thin for panels, or their sums too long");
  }
  return HWY_DYNAMIC_DISPATCH(MakeBlockQuantized)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
