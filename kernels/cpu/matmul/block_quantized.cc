#include "kernels/cpu/matmul/block_quantized.h"

#include "kernels/cpu/matmul/operands.h"
#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/block_quantized.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/matmul/digits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMaxStreamingRows = 3;

template <int kBits>
HWY_NOINLINE HWY_FLATTEN void WidenPanel(const CodePanel<kBits> panel, Range depth, float* to) {
  panel.ForEachWeight(
      depth,
      [&](int64_t k, int, int i, FloatVector weights) HWY_ATTR {
        hn::StoreU(weights, Floats(), to + (k - depth.first) * kPanelWidth + i * kFloatLanes);
      },
      [] {});
}

// All rows by the panel at `column`. Each block is summed apart, so a long sum does not drift.
template <int kBits, int kRows>
HWY_NOINLINE HWY_FLATTEN void StreamPanel(const KernelArgs& args, const BlockSizes sizes,
                                          int64_t column) {
  // One row has too few sums to hide the latency of adding to them.
  constexpr int kChains = kRows == 1 ? 2 : 1;
  const Floats d;
  const auto* const left = args.input<float>(kLeft);
  HWY_ALIGN float totals[kRows * kPanelWidth] = {};
  FloatVector sums[kRows * kChains][kPanelVectors];
  ClearTile(sums);
  CodePanel<kBits>(args, sizes, column)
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
std::unique_ptr<Kernel> MakeKernelFor(KernelSpec spec, const BlockSizes& sizes, bool may_round,
                                      ThreadPool& pool) {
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
  const bool has_digits = may_round && kBits == 4 && sizes.block_size >= Digits::kDepth;
  const int64_t parts = CeilDiv(sizes.depth, Digits::kDepth);
  if (has_digits) spec.scratch_bytes = rows * parts * int64_t{sizeof(Digits)};
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    const std::span digits(reinterpret_cast<Digits*>(args.scratch), has_digits ? rows * parts : 0);
    const bool is_in_digits =
        has_digits && SetDigits(args.input<float>(kLeft), sizes.depth, digits);
    pool.ParallelFor(CeilDiv(sizes.columns, kPanelWidth), cost,
                     [&](int64_t begin, int64_t end, int) {
                       for (int64_t column = begin * kPanelWidth; column < end * kPanelWidth;
                            column += kPanelWidth) {
                         if (!is_in_digits) stream(args, sizes, column);
                         for (int64_t row = 0; is_in_digits && row < rows; ++row) {
                           StreamDigits(args, sizes, digits.subspan(row * parts, parts), column,
                                        args.output_as<float>() + row * sizes.columns);
                         }
                       }
                     });
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> MakeBlockQuantized(const KernelRequest& request, ThreadPool& pool) {
  const auto& attributes = std::get<prim::Composite>(request.primitive).attributes;
  const BlockSizes sizes{request.inputs[kLeft].dim(-1), request.output.dim(-1),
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
  return make(std::move(spec), sizes, attributes[2] != 0, pool);
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeBlockQuantized);

KernelOr PrepareBlockQuantizedMatMul(const KernelRequest& request, ThreadPool& pool) {
  constexpr int64_t kMaxBlockSize = 4096, kMaxBlocks = 16384;
  if (request.output.dim(-1) < kMinGemmColumns || request.inputs[2].dim(1) > kMaxBlocks ||
      std::get<prim::Composite>(request.primitive).attributes[1] > kMaxBlockSize) {
    return Decline("the weights are too thin for panels, or their sums too long");
  }
  return HWY_DYNAMIC_DISPATCH(MakeBlockQuantized)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
