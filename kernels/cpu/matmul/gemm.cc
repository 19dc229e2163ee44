#include "kernels/cpu/matmul/gemm.h"

#include "kernels/backend/yield_point.h"
#include "kernels/cpu/matmul/blocking.h"
#include "kernels/cpu/matmul/tail.h"
#include "kernels/cpu/program/in_place.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/gemm.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/matmul/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

// One chunk of a band, by one panel.
struct PanelWork {
  Rows left;
  int64_t rows, depth;
  const void *panel, *next_panel;
  int64_t packed_bytes;  // Of an element of the next panel.
  bool continues_sums;
  const float* row_bias;  // Or null.
  Range columns;
  int64_t place, output_pitch;
};

// Writes the tile whose first row is `first`. Vector `i` of a row has `lanes(i)` lanes.
template <int kRows, int kVectors, typename Lanes>
HWY_INLINE void FinishTile(const PanelWork& work, const GemmOutput& output, int64_t first,
                           Lanes lanes, FloatVector (&sums)[kRows][kVectors]) {
  const int64_t place = work.place + first * work.output_pitch;
  const auto place_of = [&](int row, int i) {
    return place + row * work.output_pitch + i * kFloatLanes;
  };
  if (work.continues_sums) {
    OPSERVE_UNROLL
    for (int n = 0; n < kRows * kVectors; ++n) {
      const int row = n / kVectors, i = n % kVectors;
      sums[row][i] = hn::Add(sums[row][i], output.PartialSum(place_of(row, i), lanes(i)));
    }
  }
  if (work.row_bias != nullptr) {
    OPSERVE_UNROLL
    for (int n = 0; n < kRows * kVectors; ++n) {
      FloatVector& sum = sums[n / kVectors][n % kVectors];
      sum = hn::Add(sum, hn::Set(Floats(), work.row_bias[first + n / kVectors]));
    }
  }
  output.Write(sums, lanes, [&](int i) { return work.columns.first + i * kFloatLanes; }, place_of);
}

template <bool kArePairs, int kVectors, bool kIsWhole>
HWY_NOINLINE HWY_FLATTEN void MultiplyPanel(const PanelWork work, const GemmOutput output) {
  const auto lanes = [&](int i) {
    return kIsWhole || i + 1 < kVectors ? kFloatLanes : work.columns.count - i * kFloatLanes;
  };
  // A shallow tile is done before its own outputs could arrive, so it fetches a later panel's.
  const int64_t lead =
      work.depth <= 64 && work.output_pitch > 8 * kPanelWidth ? 2 * kPanelWidth : 0;
  PanelPrefetcher prefetcher(work.next_panel, work.rows, work.packed_bytes);
  ForEachRowTile(work.rows, [&](auto rows, int64_t first) HWY_ATTR {
    const int64_t place = work.place + first * work.output_pitch;
    OPSERVE_UNROLL
    for (int row = 0; row < rows; ++row)
      output.Fetch<kVectors>(place + lead + row * work.output_pitch);

    FloatVector sums[rows][kVectors];
    MultiplyTile<kArePairs>(work.left.first + first * work.left.pitch, work.left.pitch,
                            static_cast<const float*>(work.panel), work.depth, prefetcher, sums);
    FinishTile(work, output, first, lanes, sums);
  });
}

// All the rows by kPanels whole panels, which lie `stride` apart. Each sum has the order of
// MultiplyPanel's.
template <typename T, bool kArePairs, int kRows, int kPanels>
HWY_NOINLINE HWY_FLATTEN void StreamPanels(const PanelWork work, int64_t stride,
                                           const GemmOutput output) {
  constexpr int kVectors = kPanels * kPanelVectors, kAhead = 1024 / sizeof(T);
  const Floats d;
  FloatVector sums[kRows][kVectors];
  OPSERVE_UNROLL
  for (int n = 0; n < kRows * kVectors; ++n) sums[n / kVectors][n % kVectors] = hn::Zero(d);
  for (int64_t k = 0; k < work.depth; ++k) {
    OPSERVE_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const T* const from =
          static_cast<const T*>(work.panel) + i / kPanelVectors * stride + k * kPanelWidth;
      if (i % kPanelVectors == 0) Prefetch<kPanelWidth * sizeof(T)>(from + kAhead);
      const FloatVector right = LoadWide(d, from + i % kPanelVectors * kFloatLanes);
      OPSERVE_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const FloatVector left = hn::Set(d, work.left.first[row * work.left.pitch + k]);
        sums[row][i] = AddProduct<kArePairs>(sums[row][i], left, right);
      }
    }
  }
  FinishTile(work, output, 0, [](int) { return kFloatLanes; }, sums);
}

template <typename T, bool kArePairs = false>
void StreamAnyPanels(const PanelWork& work, int64_t stride, const GemmOutput& output) {
  const auto stream = work.columns.count == 4 * kPanelWidth ? StreamPanels<T, kArePairs, 1, 4>
                      : work.rows == 1                      ? StreamPanels<T, kArePairs, 1, 2>
                      : work.rows == 2                      ? StreamPanels<T, kArePairs, 2, 2>
                                                            : StreamPanels<T, kArePairs, 3, 2>;
  stream(work, stride, output);
}

template <bool kArePairs>
void MultiplyAnyPanel(const PanelWork& work, const GemmOutput& output) {
  if (work.columns.count == kPanelWidth) {
    return MultiplyPanel<kArePairs, kPanelVectors, true>(work, output);
  }
  VisitVectorCount(work.columns.count,
                   [&](auto vectors) { MultiplyPanel<kArePairs, vectors, false>(work, output); });
}

template <typename Half>
void WidenPanel(const void* panel, int64_t depth, float* to) {
  const auto* const from = static_cast<const Half*>(panel);
#pragma GCC unroll 4
  for (int64_t i = 0; i < depth * kPanelWidth; i += kFloatLanes) {
    hn::Store(LoadWide(Floats(), from + i), Floats(), to + i);
  }
}

// What reads the panels of one format.
struct PanelLoops {
  static PanelLoops For(PanelFormat format) {
    switch (format) {
      case PanelFormat::kFloat16:
        return {MultiplyAnyPanel<false>, StreamAnyPanels<Float16>, WidenPanel<Float16>};
      case PanelFormat::kBFloat16:
        return {MultiplyAnyPanel<false>, StreamAnyPanels<BFloat16>, WidenPanel<BFloat16>};
      case PanelFormat::kPairs: return {MultiplyAnyPanel<true>, StreamAnyPanels<float, true>};
      default: return {MultiplyAnyPanel<false>, StreamAnyPanels<float>};
    }
  }

  int64_t element_bytes() const { return widen != nullptr ? sizeof(Float16) : sizeof(float); }

  void (*multiply)(const PanelWork&, const GemmOutput&);
  void (*stream)(const PanelWork&, int64_t stride, const GemmOutput&);
  void (*widen)(const void* panel, int64_t depth, float* to) = nullptr;  // Before `multiply`.
};

class Gemm {
 public:
  Gemm(const GemmShape& shape, GemmOperands operands, const Epilogue& epilogue, const Tail* tail,
       int thread_count)
      : blocking_(shape, /*is_right_packed=*/!operands.right, kPanelWidth, thread_count),
        operands_(std::move(operands)),
        loops_(PanelLoops::For(operands_.format)),
        epilogue_(epilogue) {
    if (!epilogue.is_simple()) activation_.emplace(epilogue.ActivationOn(DType::kFloat32));
    if (tail != nullptr) tail_.emplace(*tail);
  }

  // A worker's, in floats: a panel, then the spare rows. The programs' take their place.
  int64_t scratch_size() const {
    const int64_t of_programs = std::max(activation_ ? activation_->scratch_bytes() : 0,
                                         tail_ ? tail_->scratch_bytes() : 0) /
                                int64_t{sizeof(float)};
    return RoundUp(std::max(kPanelSize + blocking_.band_rows * kSparePitch, of_programs),
                   Device::kAlignment);
  }

  void Run(const KernelArgs& args, ThreadPool& pool) const {
    // With few rows, the time is bound by loading the right matrix.
    const double rows = std::max<int64_t>(blocking_.band_rows, kFloatLanes);
    double cost = 0.17 / kFloatLanes * rows * blocking_.block_columns * blocking_.shape.depth;
    if (activation_) {
      cost += activation_->tile_cost() * blocking_.band_rows * blocking_.block_columns /
              activation_->tile_size();
    }
    pool.ParallelFor(blocking_.tasks(), 100 + cost, [&](int64_t begin, int64_t end, int worker) {
      float* const scratch = reinterpret_cast<float*>(args.scratch) + worker * scratch_size();
      for (int64_t task = begin; task < end; ++task) RunTask(args, task, scratch);
    });
  }

 private:
  static constexpr int64_t kPanelSize = kMaxChunkDepth * kPanelWidth;

  void RunTask(const KernelArgs& args, int64_t task, float* scratch) const {
    const GemmShape& shape = blocking_.shape;
    const int64_t matrix = task / blocking_.blocks() / blocking_.bands();
    const Range band = blocking_.BandOf(task), block = blocking_.BlockOf(task);
    const auto packed = [&](int64_t column, int64_t k) {
      return args.inputs[1] + (column * shape.depth + k * kPanelWidth) * loops_.element_bytes();
    };
    const GemmOutput whole_output(epilogue_, tail_ ? tail_->ArgsOfProduct(args) : args);

    for (int64_t k = 0; k < shape.depth; k += blocking_.chunk_depth) {
      if (k >= GemmBlocking::kLongDepth && !Yield()) return;
      const Range chunk = Range::Within(k, blocking_.chunk_depth, shape.depth);
      const bool is_last = chunk.end() == shape.depth;
      const GemmOutput output = whole_output.ForPass(is_last);
      PanelWork work{.left = operands_.left(args, matrix, band, chunk, scratch + kPanelSize),
                     .rows = band.count,
                     .depth = chunk.count,
                     .panel = scratch,
                     .next_panel = scratch,
                     .packed_bytes = loops_.element_bytes(),
                     .continues_sums = k > 0,
                     .output_pitch = shape.columns};
      if (operands_.row_bias && is_last)
        work.row_bias = operands_.row_bias(args, matrix) + band.first;
      if (blocking_.panels_at_once > 1 && block.count == blocking_.block_columns) {
        work.columns = block;
        work.place = (matrix * shape.rows + band.first) * shape.columns + block.first;
        work.panel = packed(block.first, k);
        loops_.stream(work, shape.depth * kPanelWidth, output);
        continue;
      }
      for (int64_t column = block.first; column < block.end(); column += kPanelWidth) {
        work.columns = Range::Within(column, kPanelWidth, block.end());
        work.place = (matrix * shape.rows + band.first) * shape.columns + column;
        if (operands_.right) {
          operands_.right(args, matrix, chunk, work.columns, scratch);
        } else {
          work.panel = packed(column, k);
          work.next_panel = work.columns.end() < block.end() ? packed(work.columns.end(), k)
                                                             : packed(block.first, chunk.end());
        }
        if (loops_.widen != nullptr) {
          loops_.widen(std::exchange(work.panel, scratch), chunk.count, scratch);
        }
        loops_.multiply(work, output);
      }
    }
    // The task's outputs are still in cache.
    const Range rows{matrix * shape.rows + band.first, band.count};
    std::byte* const sums =
        args.output + (rows.first * shape.columns + block.first) * sizeof(float);
    auto* const bytes = reinterpret_cast<std::byte*>(scratch);
    if (activation_) activation_->Run(sums, {band.count, block.count}, shape.columns, bytes);
    if (tail_) tail_->Run(args, rows, block, sums, shape.columns, bytes);
  }

  GemmBlocking blocking_;
  GemmOperands operands_;
  PanelLoops loops_;
  Epilogue epilogue_;
  std::optional<InPlaceProgram> activation_;  // Unless it is simple.
  std::optional<Tail> tail_;
};

std::unique_ptr<Kernel> MakeGemm(KernelSpec spec, const GemmShape& shape, GemmOperands operands,
                                 const Epilogue& epilogue, ThreadPool& pool, const Tail* tail) {
  Gemm gemm(shape, std::move(operands), epilogue, tail, pool.thread_count());
  if (tail != nullptr) tail->Extend(spec);
  spec.scratch_bytes = gemm.scratch_size() * pool.thread_count() * int64_t{sizeof(float)};
  return MakeKernel(std::move(spec),
                    [gemm = std::move(gemm), &pool](const KernelArgs& args, Stream&) {
                      gemm.Run(args, pool);
                      return absl::OkStatus();
                    });
}

int64_t TargetPanelWidth() { return kPanelWidth; }

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeGemm);
HWY_EXPORT(TargetPanelWidth);
HWY_EXPORT(HasPairDot);

int64_t PanelWidth() { return HWY_DYNAMIC_DISPATCH(TargetPanelWidth)(); }
bool MultipliesPairs() { return HWY_DYNAMIC_DISPATCH(HasPairDot)(); }

std::unique_ptr<Kernel> MakeGemmKernel(KernelSpec spec, const GemmShape& shape,
                                       GemmOperands operands, const Epilogue& epilogue,
                                       ThreadPool& pool, const Tail* tail) {
  return HWY_DYNAMIC_DISPATCH(MakeGemm)(std::move(spec), shape, std::move(operands), epilogue, pool,
                                        tail);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
