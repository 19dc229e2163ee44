// A run of cheap float32 instructions as one loop, in which the value that passes from each to the
// next stays in registers. It rounds after each, so it gives the bits that separate loops would.
#pragma once

#include <span>

#include "kernels/cpu/program/loops.h"

namespace opserve::cpu {

// One instruction, applied to the running value.
class Link {
 public:
  // Where its other operand is.
  enum Form : uint8_t { kNone, kArray, kUniform, kArrayFirst, kUniformFirst, kFormCount };

  static constexpr int Code(Opcode opcode, Form form) {
    return static_cast<int>(opcode) * kFormCount + form;
  }

  // Whether an instruction can be a link. Of those that name one value twice, only a square can.
  static bool Suits(const Instruction& instruction);

  Link() = default;
  // For one operand, or a square.
  explicit Link(Opcode opcode) : code_(Code(opcode, kNone)), other_(nullptr) {}
  Link(Opcode opcode, Operand other, bool other_is_first)
      : other_(reinterpret_cast<const float*>(other.data)) {
    const bool swaps = other_is_first && (opcode == Opcode::kSub || opcode == Opcode::kDiv);
    code_ = other.is_uniform() ? Code(opcode, swaps ? kUniformFirst : kUniform)
                               : Code(opcode, swaps ? kArrayFirst : kArray);
  }

  int code() const { return code_; }
  const float* other() const { return other_; }

 private:
  int code_;
  const float* other_;
};

// `first` holds the values that the chain starts from. The rules of a Loop apply.
using ChainLoop = void (*)(const std::byte* first, std::span<const Link> links, std::byte* result,
                           int64_t count);

ChainLoop BestChainLoop();

}  // namespace opserve::cpu
