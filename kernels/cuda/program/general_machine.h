// Machine::kGeneral. interpreter.h says what a machine provides. For .cu files.
#pragma once

#include "kernels/cuda/places.h"
#include "kernels/cuda/program/code.h"
#include "kernels/cuda/program/real.h"

namespace opserve::cuda {

class GeneralMachine {
 public:
  static constexpr int kLanes = LaneCount(Machine::kGeneral);
  static constexpr int kMinBlocks = 4;
  using Lane = uint64_t;
  using Lanes = Vector<Lane, kLanes>;

  static __device__ Lane FromBits(uint64_t bits) { return bits; }

  static __device__ __forceinline__ Lanes Read(const void* tensor, Format format,
                                               const Places<kLanes>& places) {
    Lanes bits;
    VisitElement(format, [&](auto zero) {
      bits = Transform(Load<decltype(zero)>(tensor, places), [](Lane b) { return b; });
    });
    return Transform(bits, [&](Lane b) { return Decode(format, b); });
  }

  static __device__ __forceinline__ void Write(void* tensor, Format format, uint32_t first,
                                               uint32_t count, const Lanes& x) {
    const Lanes bits = Transform(x, [&](Lane lane) { return Encode(format, lane); });
    VisitElement(format, [&](auto zero) {
      Store(tensor, DensePlaces<kLanes>(first), count,
            Transform(bits, [](Lane b) { return static_cast<decltype(zero)>(b); }));
    });
  }

  template <typename Third>
  static __device__ __forceinline__ void Apply(const Step& step, Lanes& x, const Lanes& y,
                                               const Third& third) {
    const bool is_ternary = IsTernary(step.opcode);
    const Kind from = step.opcode == Opcode::kCast ? step.cast_from : step.format.kind;
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      // Reading the third operand a lane at a time saves registers.
      x[i] = CallToCompute(step.opcode, step.format, from, x[i], y[i], is_ternary ? third()[i] : 0);
    }
  }

  template <Opcode kOpcode>
  static __device__ __forceinline__ Lanes Compute(Format format, Format::Kind from, Lanes x,
                                                  const Lanes& y, const Lanes& z) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      x[i] = ComputeLane(Known<kOpcode>{}, format, from, x[i], y[i], z[i]);
    }
    return x;
  }

  // Integers wrap when they are written.
  template <int kSize>
  static __device__ __forceinline__ void Combine(Opcode opcode, Format format,
                                                 Vector<Lane, kSize>& x,
                                                 const Vector<Lane, kSize>& y) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (IsReal(format.kind)) {
        VisitCombiner<double>(opcode, [&](auto f) { x[i] = ToLane(f(Real(x[i]), Real(y[i]))); });
      } else if (format.kind == Kind::kSigned) {
        VisitCombiner<int64_t>(opcode, [&](auto f) { x[i] = f(x[i], y[i]); });
      } else {
        VisitCombiner<uint64_t>(opcode, [&](auto f) { x[i] = f(x[i], y[i]); });
      }
    }
  }

  static __device__ Lane Divide(Lane sum, uint32_t count) { return ToLane(Real(sum) / count); }

 private:
  using Kind = Format::Kind;

  // An opcode as a type, so that only its own function is compiled.
  template <Opcode>
  struct Known {};

  template <typename T, typename Visitor>
  static __device__ __forceinline__ void Visit(Opcode opcode, const Visitor& visitor) {
    scalar::VisitFunction<T>(opcode, visitor);
  }

  template <typename T, Opcode kOpcode, typename Visitor>
  static __device__ __forceinline__ void Visit(Known<kOpcode>, const Visitor& visitor) {
    if constexpr (kOpcode != Opcode::kCast) {
      if constexpr (scalar::kTakes<scalar::Function<kOpcode>, T>)
        visitor(scalar::Function<kOpcode>{});
    }
  }

  static __device__ bool IsCast(Opcode opcode) { return opcode == Opcode::kCast; }
  template <Opcode kOpcode>
  static __device__ bool IsCast(Known<kOpcode>) {
    return IsCast(kOpcode);
  }

  static __device__ bool IsReal(Kind kind) { return kind >= Kind::kFloat16; }
  static __device__ double Real(Lane lane) { return BitCast<double>(lane); }
  static __device__ Lane ToLane(double real) { return BitCast<Lane>(real); }

  // Calls `visitor` with a zero of the unsigned type that holds an element's bits.
  template <typename Visitor>
  static __device__ __forceinline__ void VisitElement(Format format, const Visitor& visitor) {
    switch (format.bytes) {
      case 1: return visitor(uint8_t{});
      case 2: return visitor(uint16_t{});
      case 4: return visitor(uint32_t{});
      default: return visitor(uint64_t{});
    }
  }

  // An element's bits as a lane. Whatever lies above those bits is dropped.
  static __device__ Lane Decode(Format format, Lane bits) {
    const int unused = 64 - 8 * format.bytes;
    switch (format.kind) {
      case Kind::kBool: return bits != 0;
      case Kind::kSigned: return static_cast<int64_t>(bits << unused) >> unused;
      case Kind::kFloat16: return ToLane(Widen(__ushort_as_half(bits)));
      case Kind::kBFloat16: return ToLane(Widen(__ushort_as_bfloat16(bits)));
      case Kind::kFloat32: return ToLane(BitCast<float>(static_cast<uint32_t>(bits)));
      default: return bits << unused >> unused;
    }
  }

  static __device__ Lane Encode(Format format, Lane lane) {
    switch (format.kind) {
      case Kind::kFloat16: return __half_as_ushort(__double2half(Real(lane)));
      case Kind::kBFloat16: return __bfloat16_as_ushort(__double2bfloat16(Real(lane)));
      case Kind::kFloat32: return BitCast<uint32_t>(static_cast<float>(Real(lane)));
      default: return lane;
    }
  }

  // Where a double cannot hold an integer, its lowest kept bit records that bits were lost. A
  // narrower float is then rounded as if straight from the integer.
  static __device__ double IntegerToReal(bool is_signed, Lane a, Kind to) {
    const bool negative = is_signed && static_cast<int64_t>(a) < 0;
    uint64_t magnitude = negative ? -a : a;
    constexpr uint64_t kLostBits = (1 << 11) - 1;
    if (to != Kind::kFloat64 && magnitude >> 53 != 0 && (magnitude & kLostBits) != 0) {
      magnitude = (magnitude & ~kLostBits) | (kLostBits + 1);
    }
    return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
  }

  static __device__ Lane LargestInteger(Format format) {
    return ~Lane{0} >> (64 - 8 * format.bytes + (format.kind == Kind::kSigned));
  }

  static __device__ Lane RealToInteger(double real, Format to) {
    const Lane largest = LargestInteger(to), lowest = to.kind == Kind::kSigned ? ~largest : 0;
    if (real >= static_cast<double>(largest)) return largest;
    if (real <= static_cast<double>(static_cast<int64_t>(lowest))) return lowest;
    if (real < 0) return static_cast<int64_t>(real);
    return real > 0 ? static_cast<uint64_t>(real) : 0;  // Also for NaN.
  }

  static __device__ Lane Cast(Kind from, Format to, Lane a) {
    if (IsReal(from) == IsReal(to.kind)) return a;
    if (IsReal(to.kind)) return ToLane(IntegerToReal(from == Kind::kSigned, a, to.kind));
    return to.kind == Kind::kBool ? Real(a) != 0 : RealToInteger(Real(a), to);
  }

  static __device__ __forceinline__ bool IsTernary(Opcode opcode) {
    bool is_ternary = false;
    const auto note = [&](auto function) { is_ternary = decltype(function)::kOperandCount == 3; };
    scalar::VisitFunction<double>(opcode, note);
    scalar::VisitFunction<Lane>(opcode, note);
    return is_ternary;
  }

  // In the dtype's own width, on which results such as that of a division by 0 depend.
  template <typename T, typename Op>
  static __device__ __forceinline__ Lane ComputeAs(Op opcode, Lane a, Lane b, Lane c) {
    Visit<T>(opcode, [&](auto function) {
      a = static_cast<std::make_unsigned_t<T>>(decltype(function)::Apply(T(a), T(b), T(c)));
    });
    return a;
  }

  template <typename Op>
  static __device__ __forceinline__ Lane ComputeInteger(Op opcode, Format format, Lane a, Lane b,
                                                        Lane c) {
    VisitElement(format, [&](auto zero) {
      using Unsigned = decltype(zero);
      a = format.kind == Kind::kSigned ? ComputeAs<std::make_signed_t<Unsigned>>(opcode, a, b, c)
                                       : ComputeAs<Unsigned>(opcode, a, b, c);
    });
    return a;
  }

  // What FloatMachine has is computed as it does for narrower floats, so that fusing changes no
  // result.
  template <typename Op>
  static __device__ __forceinline__ double ComputeReal(Op opcode, Kind kind, double a, double b,
                                                       double c) {
    Visit<double>(opcode, [&](auto function) {
      using F = decltype(function);
      if constexpr (F::kCost != scalar::Cost::kLibrary) {
        if (kind != Kind::kFloat64) {
          a = ApplyToReals<F>(float(a), float(b), float(c));
          return;
        }
      }
      a = ApplyToReals<F>(a, b, c);
    });
    return a;
  }

  template <typename Op>
  static __device__ __forceinline__ Lane ComputeLane(Op opcode, Format format, Kind cast_from,
                                                     Lane a, Lane b, Lane c) {
    if (IsCast(opcode)) {
      a = Cast(cast_from, format, a);
    } else if (IsReal(format.kind)) {
      a = ToLane(ComputeReal(opcode, format.kind, Real(a), Real(b), Real(c)));
      // Narrower floats are rounded to float32 before their own rounding.
      if (format.kind != Kind::kFloat64) a = ToLane(static_cast<float>(Real(a)));
    } else {
      a = ComputeInteger(opcode, format, a, b, c);
    }
    return Decode(format, Encode(format, a));
  }

  // A copy of double's library per lane would only cost registers and compile time.
  static __device__ OPSERVE_NOINLINE Lane CallToCompute(Opcode opcode, Format format,
                                                        Kind cast_from, Lane a, Lane b, Lane c) {
    return ComputeLane(opcode, format, cast_from, a, b, c);
  }
};

}  // namespace opserve::cuda
