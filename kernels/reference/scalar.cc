#include "kernels/reference/scalar.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace opserve::reference {
namespace {

using Wide = __int128;

Scalar Wrap(Wide value, DType dtype) {
  return VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    return static_cast<Scalar>(static_cast<T>(value));
  });
}

Wide Highest(DType dtype) {
  return (Wide{1} << (8 * ByteSize(dtype) - IsSignedInteger(dtype))) - 1;
}

Wide Lowest(DType dtype) { return IsSignedInteger(dtype) ? -Highest(dtype) - 1 : 0; }

}  // namespace

Scalar Load(DType dtype, const std::byte* address) {
  return VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    return static_cast<Scalar>(*reinterpret_cast<const T*>(address));
  });
}

void Store(Scalar value, DType dtype, std::byte* address) {
  VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    *reinterpret_cast<T*>(address) = static_cast<T>(value);
  });
}

Scalar Apply(Opcode opcode, DType dtype, Scalar a, Scalar b, Scalar c) {
  const auto apply_as = [&]<typename T>(std::type_identity<T>) {
    Scalar result = 0;
    scalar::VisitFunction<T>(opcode, [&](auto function) {
      result = function.Apply(static_cast<T>(a), static_cast<T>(b), static_cast<T>(c));
    });
    return result;
  };
  return VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    using Integer = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    return apply_as(
        std::type_identity<std::conditional_t<std::is_integral_v<T>, Integer, double>>{});
  });
}

Scalar Evaluate(const Program& program, absl::FunctionRef<Scalar(int)> input) {
  std::array<Scalar, Program::kMaxInstructions> results;
  size_t count = 0;
  for (const auto& [opcode, dtype, a, b, c, constant] : program.instructions) {
    const auto operand = [&, operands = OperandCount(opcode)](int position, int number) {
      return position < operands ? results[number] : 0;
    };
    Scalar& result = results[count++];
    switch (opcode) {
      case Opcode::kInput: result = input(a); break;
      case Opcode::kConstant: result = Convert(constant, dtype); break;
      case Opcode::kCast: result = Cast(results[a], program.instructions[a].dtype, dtype); break;
      default:
        result = Convert(Apply(opcode, dtype, results[a], operand(1, b), operand(2, c)), dtype);
    }
  }
  return results[count - 1];
}

Scalar Cast(Scalar value, DType from, DType to) {
  if (!IsFloat(from) || !IsInteger(to)) return Convert(value, to);
  if (std::isnan(value)) return 0;
  return Convert(std::clamp<Scalar>(value, Lowest(to), Highest(to)), to);
}

Scalar Convert(Scalar value, DType dtype) {
  if (IsInteger(dtype)) return Wrap(static_cast<Wide>(value), dtype);
  alignas(double) std::byte element[sizeof(double)];
  Store(value, dtype, element);
  return Load(dtype, element);
}

}  // namespace opserve::reference
