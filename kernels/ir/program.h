// The scalar programs that elementwise work is made of.
#pragma once

#include <absl/container/inlined_vector.h>

#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "kernels/ir/opcode.h"

namespace opserve {

struct Instruction {
  Opcode opcode;
  DType dtype;
  int a = 0, b = 0, c = 0;  // The earlier instructions that are its operands.
  double constant = 0;

  auto Fields() const { return std::tie(opcode, dtype, a, b, c, constant); }

  // With each operand replaced by its entry in `numbers`.
  Instruction Renumbered(const auto& numbers) const {
    const int count = OperandCount(opcode);
    return {opcode,
            dtype,
            count > 0 ? numbers[a] : a,
            count > 1 ? numbers[b] : b,
            count > 2 ? numbers[c] : c,
            constant};
  }
};

// A straight list of instructions, whose result is the last one's. Each input is read by exactly
// one kInput, and every instruction but the last is used.
//
// 16-bit floats are computed in float32, and every instruction rounds its result to its dtype. So
// fusing two programs changes no result, not even an overflow.
struct Program {
  static constexpr int kMaxInputs = 8;
  static constexpr int kMaxInstructions = 32;

  absl::InlinedVector<Instruction, 4> instructions;

  // Copies its one input, converting it if the dtypes differ.
  static Program Copy(DType from, DType to);
  // Applies one function to its one input.
  static Program Unary(Opcode opcode, DType dtype);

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
