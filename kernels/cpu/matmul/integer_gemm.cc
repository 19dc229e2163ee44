#include "kernels/cpu/matmul/integer_gemm.h"

#include <cstring>
#include <numeric>

#include "kernels/cpu/matmul/blocking.h"
#include "kernels/cpu/matmul/byte_panels.h"
#include "kernels/cpu/matmul/tail.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/integer_gemm.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/matmul/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kQuad = BytePanels::kQuad, kQuadBytes = kQuad * kPanelWidth;
constexpr int64_t kStepBytes = BytePanels::kStepQuads * kQuadBytes;

// A band by one panel.
struct PanelWork {
  const uint8_t* left;
  int64_t left_pitch, rows, steps;
  const int32_t* panel;  // A quad of weights in each.
  const uint8_t* headrooms;
  const int32_t* column_sums;  // Null unless the left matrix has been shifted.
  int32_t* sums;
  int64_t sums_pitch, columns;
};

template <int kRows>
class Tile {
 public:
  HWY_INLINE Tile(const PanelWork& work, int64_t first)
      : left_(work.left + first * work.left_pitch), pitch_(work.left_pitch), panel_(work.panel) {
    ForEachSum([&](int row, int i) HWY_ATTR {
      sums_[row][i] = hn::Zero(Int32s());
      if (work.column_sums == nullptr) return;
      const Int32Vector total = hn::LoadU(Int32s(), work.column_sums + i * kFloatLanes);
      sums_[row][i] = hn::Neg(hn::ShiftLeft<7>(total));
    });
  }

  HWY_INLINE void AddStepByDot() {
    OPSERVE_UNROLL
    for (int quad = 0; quad < BytePanels::kStepQuads; ++quad) {
      ForEachProduct(quad, [&](int row, int i, Int32Vector a, Int32Vector b)
                               HWY_ATTR { sums_[row][i] = AddQuads(sums_[row][i], a, b); });
    }
    Advance();
  }

  HWY_INLINE void AddStep(uint8_t headroom) {
    if (headroom == BytePanels::kWholeStep) {
      AddWholeStep();
    } else {
      OPSERVE_UNROLL
      for (int quad = 0; quad < BytePanels::kStepQuads; ++quad)
        AddQuad(quad, (headroom >> quad & 1) != 0);
    }
    Advance();
  }

  HWY_INLINE void Store(const PanelWork& work, int64_t first) {
    int32_t* const to = work.sums + first * work.sums_pitch;
    if (HWY_LIKELY(work.columns >= kPanelWidth)) {
      return ForEachSum([&](int row, int i) HWY_ATTR {
        hn::StoreU(sums_[row][i], Int32s(), to + row * work.sums_pitch + i * kFloatLanes);
      });
    }
    ForEachSum([&](int row, int i) HWY_ATTR {
      hn::StoreN(sums_[row][i], Int32s(), to + row * work.sums_pitch + i * kFloatLanes,
                 std::max<int64_t>(work.columns - i * kFloatLanes, 0));
    });
  }

 private:
  HWY_INLINE void AddPairSums(int row, int i, hn::Vec<Int16s> pairs) {
    const Int32Vector quads = hn::WidenMulPairwiseAdd(Int32s(), pairs, hn::Set(Int16s(), 1));
    sums_[row][i] = hn::Add(sums_[row][i], quads);
  }

  HWY_INLINE void AddQuad(int quad, bool is_tight) {
    if (HWY_UNLIKELY(is_tight)) {
      return ForEachProduct(quad, [&](int row, int i, Int32Vector a, Int32Vector b) HWY_ATTR {
        sums_[row][i] = AddQuadsByWidening(sums_[row][i], a, b);
        KeepInOrder(sums_[row][i]);
      });
    }
    ForEachProduct(quad, [&](int row, int i, Int32Vector a, Int32Vector b) HWY_ATTR {
      AddPairSums(row, i, PairSums(a, b));
      KeepInOrder(sums_[row][i]);
    });
  }

  HWY_INLINE void AddWholeStep() {
    hn::Vec<Int16s> pairs[kRows][kPanelVectors];
    OPSERVE_UNROLL
    for (int quad = 0; quad < BytePanels::kStepQuads; ++quad) {
      ForEachProduct(quad, [&](int row, int i, Int32Vector a, Int32Vector b) HWY_ATTR {
        pairs[row][i] = quad == 0 ? PairSums(a, b) : hn::Add(pairs[row][i], PairSums(a, b));
        KeepInOrder(pairs[row][i]);
      });
    }
    ForEachSum([&](int row, int i) HWY_ATTR { AddPairSums(row, i, pairs[row][i]); });
  }

  HWY_INLINE static void ForEachSum(auto visit) {
    OPSERVE_UNROLL
    for (int n = 0; n < kRows * kPanelVectors; ++n) visit(n / kPanelVectors, n % kPanelVectors);
  }

  // Calls `visit(row, vector, the row's quad in each lane, the weights)`.
  HWY_INLINE void ForEachProduct(int quad, auto visit) const {
    Int32Vector right[kPanelVectors];
    OPSERVE_UNROLL
    for (int i = 0; i < kPanelVectors; ++i) {
      right[i] = hn::LoadU(Int32s(), panel_ + quad * kPanelWidth + i * kFloatLanes);
    }
    OPSERVE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      int32_t bits = 0;
      std::memcpy(&bits, left_ + row * pitch_ + quad * kQuad, sizeof(bits));
      const Int32Vector left = hn::Set(Int32s(), bits);
      OPSERVE_UNROLL
      for (int i = 0; i < kPanelVectors; ++i) visit(row, i, left, right[i]);
    }
  }

  HWY_INLINE void Advance() {
    left_ += BytePanels::kStepDepth;
    panel_ += BytePanels::kStepQuads * kPanelWidth;
  }

  const uint8_t* left_;
  int64_t pitch_;
  const int32_t* panel_;
  Int32Vector sums_[kRows][kPanelVectors];
};

template <bool kHasDot>
HWY_NOINLINE HWY_FLATTEN void MultiplyPanel(const PanelWork work) {
  // Without the dot product, the 16-bit sums take half of the registers.
  constexpr int kRows = kHasDot ? kMaxGemmRows : kMaxGemmRows / 2;
  // The tiles share fetching the next panel. A lone one fetches ahead in its own.
  const int64_t tiles = CeilDiv(work.rows, kRows), stride = CeilDiv(kStepBytes, tiles);
  const char* ahead = reinterpret_cast<const char*>(work.panel) +
                      (tiles > 1 ? work.steps : 2048 / kStepBytes) * kStepBytes;
  const auto multiply = [&](auto rows, int64_t first) HWY_ATTR {
    Tile<rows> tile(work, first);
    for (int64_t step = 0; step < work.steps; ++step, ahead += stride) {
      for (int64_t line = 0; line < (rows < kRows ? stride : 1); line += 64) {
        __builtin_prefetch(ahead + line, /*rw=*/0, /*locality=*/2);
      }
      kHasDot ? tile.AddStepByDot() : tile.AddStep(work.headrooms[step]);
    }
    tile.Store(work, first);
  };
  if constexpr (kHasDot) {
    ForEachRowTile(work.rows, multiply);
  } else {
    int64_t row = 0;
    for (; row + kRows <= work.rows; row += kRows)
      multiply(std::integral_constant<int, kRows>(), row);
    if (work.rows - row == 2) multiply(std::integral_constant<int, 2>(), row);
    if (work.rows - row == 1) multiply(std::integral_constant<int, 1>(), row);
  }
}

// Adds 128 to int8. Both may be one row, and `to` has room for whole vectors.
void MakeUnsigned(const uint8_t* from, int64_t count, uint8_t* to) {
  const hn::ScalableTag<uint8_t> d;
  const int64_t lanes = kLanes<decltype(d)>;
  for (int64_t i = 0; i < count; i += lanes) {
    hn::StoreU(hn::Xor(LoadWideBefore(d, from + i, from + count), hn::Set(d, 0x80)), d, to + i);
  }
}

class IntegerGemm {
 public:
  IntegerGemm(const KernelSpec& spec, int64_t rows, LeftBytes left, const RightMatrix& right,
              const Tail* tail, int thread_count)
      : blocking_(GemmBlocking::OfBytes({1, rows, right.columns, right.depth()}, kPanelWidth,
                                        thread_count)),
        panels_(right),
        left_(std::move(left)),
        is_left_signed_(spec.inputs[0].layout.dtype == DType::kInt8),
        is_right_unsigned_(right.dtype == DType::kUint8),
        multiply_(HasQuadDot() ? MultiplyPanel<true> : MultiplyPanel<false>) {
    if (tail != nullptr) tail_.emplace(*tail);
  }

  // A worker's: a band's rows, then with a tail a block's sums and the tail's own.
  int64_t scratch_bytes() const {
    return rows_bytes() + (tail_ ? sums_bytes() + tail_->scratch_bytes() : 0);
  }

  void Run(const KernelArgs& args, ThreadPool& pool) const {
    // With few rows, the time is bound by loading the right matrix.
    const double rows = std::max<int64_t>(blocking_.band_rows, kFloatLanes / 2);
    const double each =
        0.08 / kFloatLanes * blocking_.shape.depth + (tail_ ? tail_->element_cost() : 0);
    pool.ParallelFor(blocking_.tasks(), 100 + rows * blocking_.block_columns * each,
                     [&](int64_t begin, int64_t end, int worker) {
                       std::byte* const scratch = args.scratch + worker * scratch_bytes();
                       PanelWork work{};
                       for (int64_t task = begin; task < end; ++task) {
                         const Range band = blocking_.BandOf(task), block = blocking_.BlockOf(task);
                         if (task == begin || block.first == 0) work = WorkOf(args, band, scratch);
                         RunBlock(args, work, band, block, scratch + rows_bytes());
                       }
                     });
  }

 private:
  int64_t spare_pitch() const { return RoundUp(panels_.depth, 64) | 64; }  // Never a power of 2.
  int64_t rows_bytes() const {
    return RoundUp(blocking_.band_rows * spare_pitch(), Device::kAlignment);
  }
  int64_t sums_bytes() const {
    return RoundUp(blocking_.band_rows * blocking_.block_columns * int64_t{sizeof(int32_t)},
                   Device::kAlignment);
  }

  // Finds the band's rows as uint8, in place or in `scratch`. Bytes past the depth meet only zeros.
  PanelWork WorkOf(const KernelArgs& args, Range band, std::byte* scratch) const {
    const int64_t depth = blocking_.shape.depth;
    PanelWork work{.rows = band.count, .steps = panels_.depth / BytePanels::kStepDepth};
    if (!left_ && !is_left_signed_ && depth == panels_.depth) {
      work.left = args.input<uint8_t>(0) + band.first * depth;
      work.left_pitch = depth;
      return work;
    }
    auto* const spare = reinterpret_cast<uint8_t*>(scratch);
    work.left = spare;
    work.left_pitch = spare_pitch();
    if (left_) left_(args, band, spare, spare_pitch());
    for (int64_t row = 0; row < band.count; ++row) {
      uint8_t* const to = spare + row * spare_pitch();
      const uint8_t* const from = left_ ? to : args.input<uint8_t>(0) + (band.first + row) * depth;
      if (is_left_signed_) {
        MakeUnsigned(from, left_ ? spare_pitch() : depth, to);
      } else if (from != to) {
        std::copy_n(from, depth, to);
      }
    }
    return work;
  }

  void RunBlock(const KernelArgs& args, PanelWork work, Range band, Range block,
                std::byte* scratch) const {
    const int64_t columns = blocking_.shape.columns;
    int32_t* const sums = tail_ ? reinterpret_cast<int32_t*>(scratch)
                                : args.output_as<int32_t>() + band.first * columns + block.first;
    work.sums_pitch = tail_ ? block.count : columns;
    const std::byte* const packed = args.inputs[1];
    for (int64_t column = block.first; column < block.end(); column += kPanelWidth) {
      work.panel = reinterpret_cast<const int32_t*>(packed + panels_.WeightsAt(column));
      work.headrooms = reinterpret_cast<const uint8_t*>(packed + panels_.HeadroomsAt(column));
      if (is_left_signed_) {
        work.column_sums = reinterpret_cast<const int32_t*>(packed + panels_.SumsAt(column));
      }
      work.sums = sums + (column - block.first);
      work.columns = block.end() - column;
      multiply_(work);
    }
    if (is_right_unsigned_) AddRowSums(work, block.count, reinterpret_cast<uint32_t*>(sums));
    if (tail_) tail_->Run(args, band, block, scratch, block.count, scratch + sums_bytes());
  }

  // Makes up for the 128 that was taken from each weight.
  void AddRowSums(const PanelWork& work, int64_t columns, uint32_t* sums) const {
    const int64_t depth = blocking_.shape.depth;
    for (int64_t row = 0; row < work.rows; ++row, sums += work.sums_pitch) {
      const uint8_t* const left = work.left + row * work.left_pitch;
      const auto shift = static_cast<uint32_t>(is_left_signed_ ? -128 * depth : 0);
      const uint32_t total = std::accumulate(left, left + depth, shift);
      for (int64_t column = 0; column < columns; ++column) sums[column] += 128 * total;
    }
  }

  GemmBlocking blocking_;
  BytePanels panels_;
  LeftBytes left_;
  bool is_left_signed_, is_right_unsigned_;
  void (*multiply_)(PanelWork);
  std::optional<Tail> tail_;
};

std::unique_ptr<Kernel> MakeIntegerGemm(KernelSpec spec, int64_t rows, LeftBytes left,
                                        const RightMatrix& right, const Tail* tail,
                                        ThreadPool& pool) {
  IntegerGemm gemm(spec, rows, std::move(left), right, tail, pool.thread_count());
  spec.inputs[1].packing = BytePanelPacking(right);
  spec.scratch_bytes = gemm.scratch_bytes() * pool.thread_count();
  if (tail != nullptr) tail->Extend(spec);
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

std::unique_ptr<Kernel> MakeIntegerGemmKernel(KernelSpec spec, int64_t rows, LeftBytes left,
                                              const RightMatrix& right, const Tail* tail,
                                              ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeIntegerGemm)(std::move(spec), rows, std::move(left), right, tail,
                                               pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
