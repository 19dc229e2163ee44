// A run of cheap instructions as one loop, in which the value that passes from each to the next
// stays in registers. It rounds after each, so it gives the bits that separate loops would.
//
// The value is a float32, or an int32 or a byte in lanes of 32 bits, so that quantising,
// dequantising and scaling integer sums are each one chain.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "kernels/cpu/program/loops.h"

namespace opserve::cpu {

// One instruction, applied to the running value.
class Link {
 public:
  // An operation is one of these functions of float32, by its place, or one of those after them.
  static constexpr Opcode kOfFloats[] = {
      Opcode::kAdd,       Opcode::kSub,    Opcode::kMul,   Opcode::kDiv,      Opcode::kMaximum,
      Opcode::kMinimum,   Opcode::kNeg,    Opcode::kAbs,   Opcode::kRelu,     Opcode::kRelu6,
      Opcode::kHardSwish, Opcode::kRound,  Opcode::kFloor, Opcode::kEqual,    Opcode::kLess,
      Opcode::kLessEqual, Opcode::kSelect, Opcode::kSign,  Opcode::kLeakyRelu};
  enum Operation : uint8_t {
    kAdd,
    kSub,
    kMul,
    kDiv,
    kMaximum,
    kMinimum,
    kNeg,
    kAbs,
    kRelu,
    kRelu6,
    kHardSwish,
    kRound,
    kFloor,
    kEqual,
    kLess,
    kLessEqual,
    kSelect,
    kSign,
    kLeakyRelu,
    kToInt8,
    kToUint8,
    kToBool,
    kAddIntegers,
    kSubIntegers,
    kMulIntegers,
    kToFloat,
    kToInt32
  };
  // Where its other operand is.
  enum Form : uint8_t { kNone, kArray, kUniform, kArrayFirst, kUniformFirst, kFormCount };

  static constexpr int Code(Operation operation, Form form) {
    return operation * int{kFormCount} + form;
  }

  // Nothing if the instruction cannot be a link. Of those that name one value twice, only the
  // square of a float and its test for NaN can.
  static std::optional<Operation> OperationOf(const Instruction& instruction, DType operand);

  Link() = default;
  // For one operand, or the same one twice.
  explicit Link(Operation operation) : code_(Code(operation, kNone)), other_(nullptr) {}
  Link(Operation operation, Operand other, bool other_is_first)
      : other_(reinterpret_cast<const float*>(other.data)) {
    const bool swaps = other_is_first &&
                       (operation == kSub || operation == kDiv || operation == kSubIntegers ||
                        operation == kLess || operation == kLessEqual || operation == kLeakyRelu);
    code_ = other.is_uniform() ? Code(operation, swaps ? kUniformFirst : kUniform)
                               : Code(operation, swaps ? kArrayFirst : kArray);
  }
  // Selects by the running value.
  Link(Operand chosen, Operand otherwise)
      : code_(Code(kSelect, kNone)), other_(nullptr), choices_{chosen, otherwise} {}

  const std::array<Operand, 2>& choices() const { return choices_; }
  int code() const { return code_; }
  const float* other() const { return other_; }  // Or int32.

 private:
  int code_;
  const float* other_;
  std::array<Operand, 2> choices_;
};

struct Chain {
  const std::byte* first;  // The values that it starts from.
  DType first_dtype;
  std::span<const Link> links;
  DType result_dtype;
};

// The rules of a Loop apply.
using ChainLoop = void (*)(const Chain& chain, std::byte* result, int64_t count);

ChainLoop BestChainLoop();

}  // namespace opserve::cpu
