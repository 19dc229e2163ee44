#include "kernels/cuda/copy/kernels.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/places.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = CopyArgs::kBlockBytes / kVectorBytes;

// VisitWord for elements, none of which has 16 bytes.
template <typename Visitor>
cudaError_t VisitElement(int bytes, const Visitor& visitor) {
  return VisitWord(bytes, [&]<typename T>(std::type_identity<T> type) {
    if constexpr (std::is_integral_v<T>) return visitor(type);
    return cudaErrorInvalidValue;
  });
}

template <typename T>
__global__ void __launch_bounds__(kThreads) CopyKernel(const __grid_constant__ CopyArgs args) {
  constexpr int kSize = kVectorSize<T>;
  uint32_t index = 0, first_block = 0;
  while (blockIdx.x >= args.pieces[index].end_block) first_block = args.pieces[index++].end_block;
  const CopyArgs::Piece& piece = args.pieces[index];
  const uint32_t first = ((blockIdx.x - first_block) * kThreads + threadIdx.x) * kSize;
  if (first >= piece.count) return;
  const auto values = Load<T>(piece.source, FindPlaces<kSize>(first, args.walks, piece.from));
  Store(static_cast<T*>(args.output) + piece.output_offset,
        FindPlaces<kSize>(first, args.walks, piece.to), piece.count - first, values);
}

constexpr int kTile = kWarpSize;
constexpr int kTileRowsAtOnce = 4;

// A block transposes a tile in shared memory, so that warps both read and write along rows.
template <typename T>
__global__ void __launch_bounds__(kTile* kTileRowsAtOnce)
    TransposeKernel(const __grid_constant__ TransposeArgs args, Divisor tiles_across,
                    Divisor tiles_down) {
  // A word's worth of padding puts a column's elements in different banks.
  constexpr int kPitch = kTile + (sizeof(T) < 4 ? 4 / sizeof(T) : 1);
  __shared__ T tile[kTile][kPitch];
  const QuotientAndRemainder across = tiles_across.Divide(blockIdx.x);
  const QuotientAndRemainder down = tiles_down.Divide(across.quotient);
  const uint32_t left = across.remainder * kTile, top = down.remainder * kTile;
  const T* input =
      static_cast<const T*>(args.input) + args.walks.Locate(args.from, down.quotient).offset;
  T* output = static_cast<T*>(args.output) + args.walks.Locate(args.to, down.quotient).offset;
#pragma unroll
  for (int step = 0; step < kTile; step += kTileRowsAtOnce) {
    const uint32_t row = step + threadIdx.y, column = threadIdx.x;
    if (top + row < args.rows && left + column < args.columns) {
      tile[row][column] = input[(top + row) * args.input_pitch + left + column];
    }
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < kTile; step += kTileRowsAtOnce) {
    const uint32_t row = threadIdx.x, column = step + threadIdx.y;
    if (top + row < args.rows && left + column < args.columns) {
      output[(left + column) * args.output_pitch + top + row] = tile[row][column];
    }
  }
}

// The run that starts at `position` of one axis, as if there were no other.
__device__ Run LocateOnAxis(const PadArgs::Axis& axis, uint32_t position) {
  if (position < axis.before) return {Run::kZeros, 0, axis.before - position};
  const auto [slice, gap] = axis.spacing.Divide(position - axis.before);
  const uint32_t rest = axis.output_size.value() - position;
  if (slice + (gap != 0) >= axis.input_size) return {Run::kZeros, 0, rest};
  if (gap != 0) return {Run::kZeros, 0, axis.spacing.value() - gap};
  const uint32_t length = axis.spacing.value() == 1 ? axis.input_size - slice : 1;
  return {slice * axis.input_stride, axis.input_stride, length};
}

__device__ Run Locate(const PadArgs& args, uint32_t number) {
  QuotientAndRemainder split = args.axes[0].output_size.Divide(number);
  const uint32_t rest_of_row = args.axes[0].output_size.value() - split.remainder;
  Run run = LocateOnAxis(args.axes[0], split.remainder);
#pragma unroll 1
  for (int i = 1; i < args.axis_count && run.offset != Run::kZeros; ++i) {
    split = args.axes[i].output_size.Divide(split.quotient);
    const uint32_t offset = LocateOnAxis(args.axes[i], split.remainder).offset;
    if (offset == Run::kZeros) return {Run::kZeros, 0, rest_of_row};
    run.offset += offset;
  }
  return run;
}

__device__ Run Locate(const GatherArgs& args, uint32_t number) {
  const auto [row, column] = args.inner.Divide(number);
  const auto [outer, pick] = args.picks.Divide(row);
  const uint32_t length = args.inner.value() - column;
  if (number >= args.count) return {Run::kZeros, 0, length};
  const int64_t index = args.wide_indices ? static_cast<const int64_t*>(args.indices)[pick]
                                          : static_cast<const int32_t*>(args.indices)[pick];
  const int64_t size = args.size;
  if (index < -size || index >= size) {
    // Whichever thread writes last, the pair names a bad index.
    *args.bad_index = {index, size};
    return {Run::kZeros, 0, length};
  }
  const uint32_t slice = args.is_uniform ? 0 : index < 0 ? index + size : index;
  return {(outer * args.size + slice) * args.inner.value() + column, 1, length};
}

// Each thread writes one vector of a dense output, from wherever Locate finds its elements.
template <typename T, typename Args>
__global__ void __launch_bounds__(kThreads) FillKernel(const __grid_constant__ Args args) {
  constexpr int kSize = kVectorSize<T>;
  const uint32_t first = (blockIdx.x * kThreads + threadIdx.x) * kSize;
  if (first >= args.count) return;
  const auto places = FindPlaces<kSize>(first, [&](uint32_t n) { return Locate(args, n); });
  Store(args.output, DensePlaces<kSize>(first), args.count - first, Load<T>(args.input, places));
}

template <typename Args>
cudaError_t LaunchFill(const Args& args, cudaStream_t stream) {
  return VisitElement(args.element_bytes, [&]<typename T>(std::type_identity<T>) {
    const int64_t blocks = BlocksFor(args.count, kThreads * kVectorSize<T>);
    return Launch(FillKernel<T, Args>, {{blocks}, {kThreads}, 0, stream}, args);
  });
}

}  // namespace

cudaError_t LaunchCopy(const CopyArgs& args, cudaStream_t stream) {
  return VisitElement(args.element_bytes, [&]<typename T>(std::type_identity<T>) {
    const int64_t blocks = args.pieces[args.piece_count - 1].end_block;
    return Launch(CopyKernel<T>, {{blocks}, {kThreads}, 0, stream}, args);
  });
}

cudaError_t LaunchTranspose(const TransposeArgs& args, cudaStream_t stream) {
  return VisitElement(args.element_bytes, [&]<typename T>(std::type_identity<T>) {
    const int64_t across = BlocksFor(args.columns, kTile), down = BlocksFor(args.rows, kTile);
    return Launch(TransposeKernel<T>,
                  {{args.matrices * down * across}, {kTile, kTileRowsAtOnce}, 0, stream}, args,
                  Divisor(across), Divisor(down));
  });
}

cudaError_t LaunchPad(const PadArgs& args, cudaStream_t stream) { return LaunchFill(args, stream); }

cudaError_t LaunchGather(const GatherArgs& args, cudaStream_t stream) {
  return LaunchFill(args, stream);
}

}  // namespace opserve::cuda
