// Machine::kFloat. interpreter.h says what a machine provides. For .cu files.
#pragma once

#include "kernels/cuda/places.h"
#include "kernels/cuda/program/code.h"
#include "kernels/cuda/program/real.h"

namespace opserve::cuda {

struct FloatMachine {
  static constexpr int kLanes = LaneCount(Machine::kFloat);
  static constexpr int kMinBlocks = 8;
  using Lane = float;
  using Lanes = Vector<Lane, kLanes>;

  static __device__ Lane FromBits(uint64_t bits) { return BitCast<float>(uint32_t(bits)); }

  static __device__ __forceinline__ Lanes Read(const void* tensor, Format format,
                                               const Places<kLanes>& places) {
    if (format.kind == Format::Kind::kFloat32) {
      return BitCast<Lanes>(Load<uint32_t>(tensor, places));
    }
    if (format.bytes == 2) return Decode(format, Load<uint16_t>(tensor, places));
    const bool is_bool = format.kind == Format::Kind::kBool;
    return Transform(Load<uint8_t>(tensor, places),
                     [&](uint8_t byte) -> float { return is_bool ? byte != 0 : byte; });
  }

  static __device__ __forceinline__ void Write(void* tensor, Format format, uint32_t first,
                                               uint32_t count, const Lanes& x) {
    const Places<kLanes> places = DensePlaces<kLanes>(first);
    if (format.kind == Format::Kind::kFloat32) {
      Store(tensor, places, count, BitCast<Vector<uint32_t, kLanes>>(x));
    } else if (format.bytes == 2) {
      Store(tensor, places, count, Encode(format, x));
    } else {
      Store(tensor, places, count, Transform(x, [](float v) { return Wrap(v); }));
    }
  }

  template <typename Third>
  static __device__ __forceinline__ void Apply(const Step& step, Lanes& x, const Lanes& y,
                                               const Third& third) {
    scalar::VisitFunction<float>(step.opcode, [&](auto function) {
      using F = decltype(function);
      if constexpr (F::kCost != scalar::Cost::kLibrary) {
        x = Unrounded<F>(x, y, F::kOperandCount == 3 ? third() : y);
      }
    });
    x = Round(step.format, x);
  }

  template <Opcode kOpcode>
  static __device__ __forceinline__ Lanes Compute(Format format, Format::Kind /*from*/,
                                                  const Lanes& x, const Lanes& y, const Lanes& z) {
    if constexpr (kOpcode == Opcode::kCast) {
      return Round(format, x);
    } else {
      return Round(format, Unrounded<scalar::Function<kOpcode>>(x, y, z));
    }
  }

  template <int kSize>
  static __device__ __forceinline__ void Combine(Opcode opcode, Format /*format*/,
                                                 Vector<Lane, kSize>& x,
                                                 const Vector<Lane, kSize>& y) {
    VisitCombiner<float>(opcode, [&](auto function) { Each(function, x, y); });
  }

  static __device__ Lane Divide(Lane sum, uint32_t count) { return sum / count; }

 private:
  using Bits16 = Vector<uint16_t, kLanes>;

  template <typename F>
  static __device__ __forceinline__ Lanes Unrounded(Lanes x, const Lanes& y, const Lanes& z) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) x[i] = ApplyToReals<F>(x[i], y[i], z[i]);
    return x;
  }

  // A cast needs only this.
  static __device__ __forceinline__ Lanes Round(Format format, const Lanes& x) {
    if (format.kind == Format::Kind::kFloat32) return x;
    if (format.bytes == 2) return Decode(format, Encode(format, x));
    if (format.kind == Format::Kind::kBool)
      return Transform(x, [](float v) -> float { return v != 0; });
    return Transform(x, [](float v) -> float { return Wrap(v); });
  }

  template <typename Function, typename Values>
  static __device__ __forceinline__ void Each(Function function, Values& x, const Values& y) {
#pragma unroll
    for (int i = 0; i < int{sizeof x / sizeof(Lane)}; ++i) x[i] = function(x[i], y[i]);
  }

  static __device__ uint8_t Wrap(float whole) { return static_cast<int>(whole); }

  static __device__ __forceinline__ Lanes Decode(Format format, const Bits16& bits) {
    if (format.kind == Format::Kind::kFloat16) {
      return Transform(bits, [](uint16_t b) { return Widen(__ushort_as_half(b)); });
    }
    return Transform(bits, [](uint16_t b) { return Widen(__ushort_as_bfloat16(b)); });
  }

  static __device__ __forceinline__ Bits16 Encode(Format format, const Lanes& x) {
    if (format.kind == Format::Kind::kFloat16) {
      return Transform(x, [](float v) { return __half_as_ushort(Narrow<__half>(v)); });
    }
    return Transform(x, [](float v) { return __bfloat16_as_ushort(Narrow<__nv_bfloat16>(v)); });
  }
};

}  // namespace opserve::cuda
