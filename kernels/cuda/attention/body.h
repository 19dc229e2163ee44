// What the precompiled and the generated kernels of attention share. A block passes over the keys
// once, and rescales its sums whenever a query meets a larger score. For .cu files.
#pragma once

#include <cmath>

#include "kernels/cuda/attention/products.h"
#include "kernels/cuda/program/interpreter.h"

namespace opserve::cuda {

static_assert(AttentionArgs::kQueries == Code::kThreads / kWarpSize * kWarpQueries &&
              FloatMachine::kLanes == kThreadKeys);

// Where the first `count` of kSize evenly spaced elements are. The others read as zeros.
template <int kSize>
__device__ __forceinline__ Places<kSize> PlacesOfRun(uint32_t offset, uint32_t stride, int count) {
  if (count >= kSize)
    return FindPlaces<kSize>(0, [&](uint32_t) { return Run{offset, stride, kSize}; });
  Places<kSize> places;
  places.stride = Places<kSize>::kUneven;
#pragma unroll
  for (int i = 0; i < kSize; ++i) places.offsets[i] = i < count ? offset + i * stride : Run::kZeros;
  return places;
}

// The inputs of the adjustment, for a thread's keys in one row.
struct ScoreReader {
  __device__ __forceinline__ Scores operator()(int index, Format format, bool /*is_dense*/) const {
    if (index == 0) return scores;
    const Code::Input& input = args.code.inputs[index];
    const uint32_t stride = args.key_strides[index];
    const uint32_t offset = args.code.walks.Locate(input.walk, row).offset + first_key * stride;
    return FloatMachine::Read(input.data, format, PlacesOfRun<kThreadKeys>(offset, stride, count));
  }

  const AttentionArgs& args;
  Scores scores;
  uint32_t row, first_key;
  int count;
};

// The softmax of one query, so far.
class RunningSoftmax {
 public:
  // Replaces the first `count` scores with their weights, and the rest with 0. Gives the factor by
  // which all earlier weights shrink. The whole warp calls it.
  __device__ __forceinline__ float Take(Scores& scores, int count) {
    float largest = largest_;
#pragma unroll
    for (int i = 0; i < kThreadKeys; ++i) {
      if (i >= count) scores[i] = -INFINITY;
      largest = fmaxf(largest, scores[i]);  // A NaN is dropped here, but reaches the total.
    }
    largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, 1));
    largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, 2));
    const float base = largest == -INFINITY ? 0 : largest;
    const float factor = PowerOf(largest_ - base);
    largest_ = largest;
    total_ *= factor;
#pragma unroll
    for (int i = 0; i < kThreadKeys; ++i) total_ += scores[i] = PowerOf(scores[i] - base);
    return factor;
  }

  // Of all weights. It is NaN, or 0 if the query sees no key, where a softmax gives NaN. The whole
  // warp calls it.
  __device__ float Total() const {
    const float pair = total_ + __shfl_xor_sync(kWholeWarp, total_, 1);
    return pair + __shfl_xor_sync(kWholeWarp, pair, 2);
  }

 private:
  static __device__ float PowerOf(float x) {
    constexpr float kLog2OfE = 1.44269504f;
    return exp2f(x * kLog2OfE);
  }

  float largest_ = -INFINITY, total_ = 0;
};

template <typename Units, typename Evaluator>
class AttentionBlock {
 public:
  using T = Units::Element;
  static constexpr int kStageKeys = AttentionArgs::kStageWords * sizeof(uint32_t) / sizeof(T);

  __device__ __forceinline__ explicit AttentionBlock(const AttentionArgs& args)
      : args_(args),
        head_(args.query_blocks.Divide(blockIdx.x).quotient),
        first_query_(args.query_blocks.Divide(blockIdx.x).remainder * AttentionArgs::kQueries),
        first_column_(blockIdx.y * AttentionArgs::kColumns),
        pitch_(AttentionArgs::PitchFor(args.depth_words)),
        queries_(DynamicShared<uint32_t>() +
                 Slots<FloatMachine>::BytesFor(args.code.slot_count) / sizeof(uint32_t)),
        keys_(queries_ + AttentionArgs::kQueries * pitch_),
        values_(keys_ + kStageKeys * pitch_) {}

  __device__ __forceinline__ void Compute() {
    StageRows(args_.query, first_query_, args_.queries, AttentionArgs::kQueries, queries_);
    for (uint32_t first_key = 0; first_key < args_.keys; first_key += kStageKeys) {
      __syncthreads();  // The last stage has been read.
      StageRows(args_.key, first_key, args_.keys, kStageKeys, keys_);
      StageValues(first_key);
      __syncthreads();  // This one has been written.
      if (first_query_ + first_row_of_warp() >= args_.queries) continue;
#pragma unroll 1
      for (int key = 0; key < kStageKeys && first_key + key < args_.keys; key += kWarpKeys) {
        TakeKeys(first_key, key);
      }
    }
    Write<0>();
    Write<1>();
  }

 private:
  static constexpr int kSize = kVectorSize<T>;
  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;

  static __device__ int first_row_of_warp() { return threadIdx.x / kWarpSize * kWarpQueries; }
  __device__ uint32_t QueryOf(int half) const {
    return first_query_ + first_row_of_warp() + GroupOfLane() + 8 * half;
  }
  __device__ int column_tiles() const { return (args_.width - first_column_ + 7) / 8; }

  __device__ uint32_t OffsetOf(const AttentionArgs::Matrices& matrices) const {
    return args_.code.walks.Locate(matrices.heads, head_).offset;
  }

  // Zeros stand for what is out of range, in both factors, since zero times infinity is not zero.
  static __device__ __forceinline__ Vector<T> Read(const AttentionArgs::Matrices& from,
                                                   uint32_t offset, uint32_t row, uint32_t column,
                                                   int count) {
    offset += row * from.row_stride + column * from.column_stride;
    const auto bits = Load<Bits>(from.data, PlacesOfRun<kSize>(offset, from.column_stride, count));
    return Transform(BitCast<Vector<T>>(bits), [&](T value) {
      return Units::Round(from.scale == 1 ? value : Narrow<T>(Widen(value) * from.scale));
    });
  }

  __device__ __forceinline__ void StageRows(const AttentionArgs::Matrices& from, uint32_t first,
                                            uint32_t end, int rows, uint32_t* to) const {
    const uint32_t offset = OffsetOf(from);
    for (int row = threadIdx.x / 4; row < rows; row += Code::kThreads / 4) {
      for (int word = 4 * PlaceInGroup(); word < args_.depth_words;
           word += AttentionArgs::kGroupWords) {
        const int column = word / 4 * kSize,
                  count = first + row < end ? int(args_.depth) - column : 0;
        StoreVector(to + row * pitch_ + word,
                    BitCast<Vector<uint32_t>>(Read(from, offset, first + row, column, count)));
      }
    }
  }

  __device__ __forceinline__ void StageValues(uint32_t first_key) const {
    const uint32_t offset = OffsetOf(args_.value), key = threadIdx.x % kStageKeys;
    for (int column = threadIdx.x / kStageKeys * kSize; column < AttentionArgs::kColumns;
         column += Code::kThreads / kStageKeys * kSize) {
      const int count =
          first_key + key < args_.keys ? int(args_.width - first_column_) - column : 0;
      const Vector<T> values =
          Read(args_.value, offset, first_key + key, first_column_ + column, count);
#pragma unroll
      for (int i = 0; i < kSize; ++i)
        reinterpret_cast<T*>(values_ + (column + i) * kValuePitch)[key] = values[i];
    }
  }

  // Those from number `key` of the stage on.
  __device__ __forceinline__ void TakeKeys(uint32_t first_key, int key) {
    Scores top, bottom;
    Units::Score(queries_ + first_row_of_warp() * pitch_, keys_ + key * pitch_, args_.depth_words,
                 pitch_, top, bottom);
    const uint32_t own = first_key + key + PlaceInGroup() * kThreadKeys;
    const int count = int(args_.keys) - int(own);
    // The two rows change places, so that the program is compiled once.
#pragma unroll 1
    for (int half = 0; half < 2; ++half) {
      const uint32_t query = QueryOf(half);
      const Scores rounded = Transform(top, [](float sum) { return Widen(Narrow<T>(sum)); });
      top = bottom;
      bottom =
          Evaluator::Evaluate(args_.code, ScoreReader{args_, rounded, head_ * args_.queries + query,
                                                      own, query < args_.queries ? count : 0});
    }
    const float factors[] = {softmaxes_[0].Take(top, count), softmaxes_[1].Take(bottom, count)};
#pragma unroll
    for (int i = 0; i < kColumnTiles * 4; ++i) sums_[i / 4][i % 4] *= factors[i % 4 / 2];
    Units::Weigh(top, bottom, values_ + key * sizeof(T) / sizeof(uint32_t), column_tiles(), sums_);
  }

  template <int kHalf>
  __device__ __forceinline__ void Write() const {
    const float total = softmaxes_[kHalf].Total(), inverse = 1 / total;
    if (QueryOf(kHalf) >= args_.queries) return;
    const bool is_zero = args_.zeroes_nan && !(total > 0);
    const AttentionArgs::Matrices& output = args_.output;
    T* row = static_cast<T*>(const_cast<void*>(output.data)) + OffsetOf(output) +
             QueryOf(kHalf) * output.row_stride;
#pragma unroll
    for (int i = 0; i < 2 * kColumnTiles; ++i) {
      const uint32_t column = first_column_ + i / 2 * 8 + 2 * PlaceInGroup() + i % 2;
      if (column >= args_.width) break;
      row[column * output.column_stride] =
          Narrow<T>(is_zero ? 0 : sums_[i / 2][2 * kHalf + i % 2] * inverse);
    }
  }

  const AttentionArgs& args_;
  const uint32_t head_, first_query_, first_column_;
  const int pitch_;
  uint32_t *const queries_, *const keys_, *const values_;
  RunningSoftmax softmaxes_[2];
  Sums sums_ = {};
};

template <typename Units, typename Evaluator>
__device__ __forceinline__ void Attend(const AttentionArgs& args) {
  AttentionBlock<Units, Evaluator>(args).Compute();
}

}  // namespace opserve::cuda
