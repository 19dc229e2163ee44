// The scalar programs that elementwise work is made of.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "kernels/core/dtype.h"

namespace opserve {

// Operands have the instruction's dtype, except for kCast. Integers are exact and wrap. Bool takes
// only kInput, kConstant and kCast.
enum class Opcode : uint8_t {
  kInput,     // Element of input number `a`.
  kConstant,  // `constant`, rounded to the dtype.

  // Floats round to nearest even, integers wrap, and bool is `a != 0`. Floats to integers truncate
  // and saturate, and NaN gives 0.
  kCast,

  // One operand, any number.
  kNeg,
  kAbs,
  kRelu,  // Keeps NaN.
  // One operand, floats.
  kRelu6,      // Keeps NaN.
  kHardSwish,  // a * clamp(a + 3, 0, 6) / 6.
  kSqrt,
  kExp,
  kLog,
  kTanh,
  kSigmoid,
  kGelu,  // The tanh form.
  kErf,
  kSin,
  kCos,
  kFloor,
  kRound,  // Ties go to the even neighbour.

  // Two operands, any number.
  kAdd,
  kSub,
  kMul,
  kDiv,        // Integers truncate. Over 0 they give the largest value, the smallest or 0, by sign.
  kMaximum,    // NaN on either side gives NaN.
  kMinimum,    // Likewise.
  kPow,        // C's pow. Exact for integers, where a negative `b` gives 1 / a^-b as kDiv would.
  kRemainder,  // C's fmod, with the sign of `a`. For integers it is 0 where `b` is 0 or -1.
  kEqual,      // 1 or 0, as are the next two. NaN on either side gives 0.
  kLess,
  kLessEqual,
  kKeep,  // `a` where `b != 0`, and elsewhere -0, which changes nothing that it is added to.
};

constexpr int OperandCount(Opcode opcode) {
  return opcode < Opcode::kCast ? 0 : opcode < Opcode::kAdd ? 1 : 2;
}

std::string_view NameOf(Opcode opcode);

struct Instruction {
  Opcode opcode;
  DType dtype;
  int a = 0, b = 0;  // The earlier instructions that are its operands.
  double constant = 0;

  auto Fields() const { return std::tie(opcode, dtype, a, b, constant); }
};

// A straight list of instructions, whose result is the last one's. Each input is read by exactly
// one kInput, and every instruction but the last is used.
//
// 16-bit floats are computed in float32, and every instruction rounds its result to its dtype. So
// fusing two programs changes no result, not even an overflow.
struct Program {
  static constexpr int kMaxInputs = 8;
  static constexpr int kMaxInstructions = 32;

  std::vector<Instruction> instructions;

  // Copies its one input, converting it if the dtypes differ.
  static Program Copy(DType from, DType to);

  auto Fields() const { return std::tie(instructions); }
  DType result_dtype() const { return instructions.back().dtype; }
  bool is_identity() const {
    return instructions.size() == 1 && instructions[0].opcode == Opcode::kInput;
  }

  // The names of the instructions that compute something, such as {"Mul", "Add"}.
  std::vector<std::string_view> OperationNames() const;
};

// Text that is equal only for equal programs.
std::string format_as(const Program& program);

}  // namespace opserve
