// A warp's two products, for 16 queries and 32 keys. For .cu files.
//
// With g = lane / 4 and t = lane % 4, a thread has the scores of queries g and g + 8 for the eight
// keys from 8 t on, and columns 8 n + 2 t + {0, 1} of those queries' results. The order of terms
// and of keys is free, and is chosen so that every read is 16 bytes and the weights stay in
// registers.
//
// `queries` and `keys` are staged by rows. `values` are staged by columns.
#pragma once

#include "kernels/cuda/attention/kernels.h"
#include "kernels/cuda/elements.h"

namespace opserve::cuda {

inline constexpr int kWarpQueries = 16, kWarpKeys = 32, kThreadKeys = 8;
inline constexpr int kColumnTiles = AttentionArgs::kColumns / 8;
inline constexpr int kValuePitch = AttentionArgs::PitchFor(AttentionArgs::kStageWords);

using Scores = Vector<float, kThreadKeys>;
using Sums = float[kColumnTiles][4];  // Each as Mma has them.

__device__ inline int GroupOfLane() { return threadIdx.x % kWarpSize / 4; }
__device__ inline int PlaceInGroup() { return threadIdx.x % 4; }

// With T as float, they compute in TF32.
template <typename T>
struct TensorCores {
  using Element = T;

  static __device__ T Round(T value) {
    if constexpr (std::is_same_v<T, float>) {
      return RoundToTf32(value);
    } else {
      return value;
    }
  }

  static __device__ __forceinline__ void Score(const uint32_t* queries, const uint32_t* keys,
                                               int words, int pitch, Scores& top, Scores& bottom) {
    const int g = GroupOfLane();
    float tiles[kThreadKeys / 2][4] = {};
    for (int word = 4 * PlaceInGroup(); word < words; word += AttentionArgs::kGroupWords) {
      const Words upper = LoadVector<4>(queries + g * pitch + word);
      const Words lower = LoadVector<4>(queries + (g + 8) * pitch + word);
#pragma unroll
      for (int j = 0; j < kThreadKeys / 2; ++j) {
        const int key = g / 2 * kThreadKeys + 2 * j + g % 2;
        Multiply(tiles[j], upper, lower, LoadVector<4>(keys + key * pitch + word));
      }
    }
#pragma unroll
    for (int i = 0; i < kThreadKeys; ++i) {
      top[i] = tiles[i / 2][i % 2];
      bottom[i] = tiles[i / 2][2 + i % 2];
    }
  }

  static __device__ __forceinline__ void Weigh(const Scores& top, const Scores& bottom,
                                               const uint32_t* values, int tiles, Sums& sums) {
    constexpr int kParts = sizeof(T) * kThreadKeys / sizeof(Words);
    const auto narrow = [](float weight) { return Round(Narrow<T>(weight)); };
    const auto upper = BitCast<Vector<Words, kParts>>(Transform(top, narrow));
    const auto lower = BitCast<Vector<Words, kParts>>(Transform(bottom, narrow));
    values += GroupOfLane() * kValuePitch + PlaceInGroup() * 4 * kParts;
#pragma unroll
    for (int n = 0; n < kColumnTiles; ++n) {
      if (n >= tiles) break;
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        Multiply(sums[n], upper[part], lower[part],
                 LoadVector<4>(values + 8 * n * kValuePitch + 4 * part));
      }
    }
  }

 private:
  using Words = Vector<uint32_t, 4>;

  static __device__ __forceinline__ void Multiply(float (&d)[4], const Words& upper,
                                                  const Words& lower, const Words& b) {
    Mma<T>(d, {upper[0], lower[0], upper[1], lower[1]}, {b[0], b[1]});
    Mma<T>(d, {upper[2], lower[2], upper[3], lower[3]}, {b[2], b[3]});
  }
};

// For float32 that may not be rounded.
struct FloatUnits {
  using Element = float;

  static __device__ float Round(float value) { return value; }

  static __device__ __forceinline__ void Score(const uint32_t* queries, const uint32_t* keys,
                                               int words, int pitch, Scores& top, Scores& bottom) {
    const int g = GroupOfLane(), t = PlaceInGroup();
    top = bottom = {};
    for (int turn = 0; turn < words; turn += 4) {
      const int word = turn ^ (4 * t);  // So that the four threads ask different banks.
      const Floats upper = Read(queries + g * pitch + word),
                   lower = Read(queries + (g + 8) * pitch + word);
#pragma unroll
      for (int i = 0; i < kThreadKeys; ++i) {
        AddProducts(upper, lower, Read(keys + (t * kThreadKeys + i) * pitch + word), top[i],
                    bottom[i]);
      }
    }
  }

  static __device__ __forceinline__ void Weigh(const Scores& top, const Scores& bottom,
                                               const uint32_t* values, int tiles, Sums& sums) {
    const int t = PlaceInGroup();
#pragma unroll 1
    for (int turn = 0; turn < 4; ++turn) {
      const auto of_neighbour = [turn](float weight) {
        return __shfl_xor_sync(kWholeWarp, weight, turn);
      };
      const auto upper = BitCast<Vector<Floats, 2>>(Transform(top, of_neighbour));
      const auto lower = BitCast<Vector<Floats, 2>>(Transform(bottom, of_neighbour));
      const uint32_t* own = values + 2 * t * kValuePitch + (t ^ turn) * kThreadKeys;
#pragma unroll
      for (int n = 0; n < kColumnTiles; ++n) {
        if (n >= tiles) break;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int column = i / 2, part = i % 2;
          AddProducts(upper[part], lower[part],
                      Read(own + (8 * n + column) * kValuePitch + 4 * part), sums[n][column],
                      sums[n][2 + column]);
        }
      }
    }
  }

 private:
  using Floats = Vector<float, 4>;

  static __device__ Floats Read(const uint32_t* words) {
    return BitCast<Floats>(LoadVector<4>(words));
  }

  static __device__ __forceinline__ void AddProducts(const Floats& upper, const Floats& lower,
                                                     const Floats& b, float& top, float& bottom) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      top = fmaf(upper[i], b[i], top);
      bottom = fmaf(lower[i], b[i], bottom);
    }
  }
};

}  // namespace opserve::cuda
