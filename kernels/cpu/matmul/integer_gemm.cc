#include "kernels/cpu/matmul/integer_gemm.h"

#include "kernels/backend/yield_point.h"
#include "kernels/cpu/matmul/blocking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/integer_gemm.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/matmul/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using Sums = hn::ScalableTag<int32_t>;
using Pairs = hn::Repartition<int16_t, Sums>;

// To rows that are kSparePitch apart. The element after an odd depth meets only zeros.
template <typename Byte>
void WidenRows(ByteRows from, int64_t rows, int64_t depth, int16_t* to) {
  const hn::Rebind<Byte, Pairs> bytes;
  for (int64_t row = 0; row < rows; ++row, to += kSparePitch) {
    const auto* source = reinterpret_cast<const Byte*>(from.first + row * from.pitch);
    int64_t k = 0;
    for (; k + kLanes<Pairs> <= depth; k += kLanes<Pairs>) {
      hn::StoreU(hn::PromoteTo(Pairs(), hn::LoadU(bytes, source + k)), Pairs(), to + k);
    }
    std::copy(source + k, source + depth, to + k);
  }
}

// One chunk of a band, by one panel.
struct PanelWork {
  const int16_t* left;
  const std::byte* panel;
  int64_t rows, columns, pairs;
  bool continues_sums;
  int32_t* output;
  int64_t output_pitch;
};

template <typename Byte, int kRows>
HWY_INLINE void MultiplyRows(const PanelWork& work, int64_t first) {
  constexpr int kBytesAhead = 1024;
  const Sums d;
  hn::Vec<Sums> sums[kRows][kPanelVectors];
  OPSERVE_UNROLL
  for (int n = 0; n < kRows * kPanelVectors; ++n)
    sums[n / kPanelVectors][n % kPanelVectors] = hn::Zero(d);
  const auto* panel = reinterpret_cast<const Byte*>(work.panel);
  const int16_t* left = work.left + first * kSparePitch;
  for (const int16_t* end = left + 2 * work.pairs; left < end;
       left += 2, panel += 2 * kPanelWidth) {
    Prefetch<2 * kPanelWidth>(panel + kBytesAhead);
    hn::Vec<Pairs> right[kPanelVectors];
    OPSERVE_UNROLL
    for (int i = 0; i < kPanelVectors; ++i) {
      right[i] =
          hn::PromoteTo(Pairs(), hn::LoadU(hn::Rebind<Byte, Pairs>(), panel + i * kLanes<Pairs>));
    }
    OPSERVE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      int32_t bits = 0;
      std::memcpy(&bits, left + row * kSparePitch, sizeof(bits));
      const hn::Vec<Pairs> pair = hn::BitCast(Pairs(), hn::Set(d, bits));
      OPSERVE_UNROLL
      for (int i = 0; i < kPanelVectors; ++i) {
        sums[row][i] = hn::Add(sums[row][i], hn::WidenMulPairwiseAdd(d, pair, right[i]));
        // Or the compiler would do all the multiplies first, and run out of registers.
        asm("" : "+v"(sums[row][i].raw));
      }
    }
  }
  OPSERVE_UNROLL
  for (int n = 0; n < kRows * kPanelVectors; ++n) {
    const int64_t row = n / kPanelVectors, column = n % kPanelVectors * kLanes<Sums>;
    const hn::Vec<Sums> sum = sums[row][n % kPanelVectors];
    const int64_t lanes = work.columns - column;
    if (lanes <= 0) continue;
    int32_t* const to = work.output + (first + row) * work.output_pitch + column;
    if (HWY_LIKELY(lanes >= kLanes<Sums>)) {
      hn::StoreU(work.continues_sums ? hn::Add(sum, hn::LoadU(d, to)) : sum, d, to);
    } else {
      hn::StoreN(work.continues_sums ? hn::Add(sum, hn::LoadN(d, to, lanes)) : sum, d, to, lanes);
    }
  }
}

template <typename Byte>
HWY_NOINLINE HWY_FLATTEN void MultiplyPanel(const PanelWork work) {
  ForEachRowTile(work.rows,
                 [&](auto rows, int64_t first) HWY_ATTR { MultiplyRows<Byte, rows>(work, first); });
}

class IntegerGemm {
 public:
  IntegerGemm(const KernelSpec& spec, const GemmShape& shape, LeftBytes left, int thread_count)
      : blocking_(shape, /*is_right_packed=*/true, kPanelWidth, thread_count),
        left_(std::move(left)),
        widen_(IsSigned(spec.inputs[0]) ? WidenRows<int8_t> : WidenRows<uint8_t>),
        multiply_(IsSigned(spec.inputs[1]) ? MultiplyPanel<int8_t> : MultiplyPanel<uint8_t>) {}

  // A worker's: a band's chunk as int16, then as bytes.
  int64_t scratch_bytes() const { return RoundUp(3 * chunk_size(), Device::kAlignment); }

  void Run(const KernelArgs& args, ThreadPool& pool) const {
    // With few rows, the time is bound by loading the right matrix.
    const double rows = std::max<int64_t>(blocking_.band_rows, kFloatLanes / 2);
    const double cost = 0.09 / kFloatLanes * rows * blocking_.block_columns * blocking_.shape.depth;
    pool.ParallelFor(blocking_.tasks(), 100 + cost, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t task = begin; task < end; ++task) {
        RunTask(args, task, args.scratch + worker * scratch_bytes());
      }
    });
  }

 private:
  static bool IsSigned(const InputSpec& input) { return input.layout.dtype == DType::kInt8; }

  int64_t chunk_size() const { return blocking_.band_rows * kSparePitch; }

  void RunTask(const KernelArgs& args, int64_t task, std::byte* scratch) const {
    const GemmShape& shape = blocking_.shape;
    const Range band = blocking_.BandOf(task), block = blocking_.BlockOf(task);
    auto* const wide = reinterpret_cast<int16_t*>(scratch);
    auto* const spare = reinterpret_cast<uint8_t*>(wide + chunk_size());
    for (int64_t k = 0; k < shape.depth; k += blocking_.chunk_depth) {
      if (k >= GemmBlocking::kLongDepth && !Yield()) return;
      const Range chunk = Range::Within(k, blocking_.chunk_depth, shape.depth);
      widen_(left_(args, band, chunk, spare), band.count, chunk.count, wide);
      for (int64_t column = block.first; column < block.end(); column += kPanelWidth) {
        multiply_({.left = wide,
                   .panel = args.inputs[1] + column * RoundUp(shape.depth, 2) + k * kPanelWidth,
                   .rows = band.count,
                   .columns = block.end() - column,
                   .pairs = CeilDiv(chunk.count, 2),
                   .continues_sums = k > 0,
                   .output = args.output_as<int32_t>() + band.first * shape.columns + column,
                   .output_pitch = shape.columns});
      }
    }
  }

  GemmBlocking blocking_;
  LeftBytes left_;
  void (*widen_)(ByteRows, int64_t, int64_t, int16_t*);
  void (*multiply_)(PanelWork);
};

std::unique_ptr<Kernel> MakeIntegerGemm(KernelSpec spec, const GemmShape& shape, LeftBytes left,
                                        ThreadPool& pool) {
  IntegerGemm gemm(spec, shape, std::move(left), pool.thread_count());
  spec.scratch_bytes = gemm.scratch_bytes() * pool.thread_count();
  return MakeKernel(std::move(spec),
                    [gemm = std::move(gemm), &pool](const KernelArgs& args, Stream&) {
                      gemm.Run(args, pool);
                      return absl::OkStatus();
                    });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeIntegerGemm);

bool IsPlainIntegerProduct(const KernelRequest& request) {
  return EpilogueOf(request.primitive) != nullptr && request.inputs.size() == 2 &&
         ByteSize(request.inputs[0].dtype) == 1 && ByteSize(request.inputs[1].dtype) == 1;
}

Packing BytePanelPacking(int64_t taps, int64_t tap_stride, int64_t run, int64_t columns,
                         TileStrides strides) {
  const int64_t width = PanelWidth(), depth = RoundUp(taps * run, 2);
  const int64_t bytes = depth * RoundUp(columns, width);
  // Calls `move(place in the source, place in the panels)` for each element.
  const auto for_each = [=](const auto& move) {
    for (int64_t first = 0; first < columns; first += width) {
      const int64_t count = std::min(width, columns - first);
      for (int64_t tap = 0, k = 0; tap < taps; ++tap) {
        for (int64_t row = 0; row < run; ++row, ++k) {
          const int64_t from = tap * tap_stride + row * strides.row + first * strides.column;
          const int64_t to = first * depth + k / 2 * 2 * width + k % 2;
          for (int64_t i = 0; i < count; ++i) move(from + i * strides.column, to + 2 * i);
        }
      }
    }
  };
  const auto pack = [=](const std::byte* source, std::byte* panels, Stream&) {
    std::fill_n(panels, bytes, std::byte{0});
    for_each([=](int64_t from, int64_t to) { panels[to] = source[from]; });
    return absl::OkStatus();
  };
  const auto unpack = [=](const std::byte* panels, std::byte* source, Stream&) {
    for_each([=](int64_t from, int64_t to) { source[from] = panels[to]; });
    return absl::OkStatus();
  };
  return {.format = fmt::format("byte panels of {}: {} runs of {} by {}, strides {},{},{}", width,
                                taps, run, columns, tap_stride, strides.row, strides.column),
          .bytes = bytes,
          .pack = pack,
          .unpack = unpack};
}

std::unique_ptr<Kernel> MakeIntegerGemmKernel(KernelSpec spec, const GemmShape& shape,
                                              LeftBytes left, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeIntegerGemm)(std::move(spec), shape, std::move(left), pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
