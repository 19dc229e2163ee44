#include "kernels/cuda/program/assemble.h"

#include <absl/log/check.h>

#include <algorithm>
#include <bit>

namespace opserve::cuda {
namespace {

static_assert(Code::kMaxInputs == Program::kMaxInputs &&
              Code::kMaxInstructions == Program::kMaxInstructions);

// Masks are bools, and uint8 where they are combined. A float32 lane holds both exactly.
bool FitsFloatMachine(const Instruction& instruction, const Program& program) {
  const OpcodeTraits& traits = TraitsOf(instruction.opcode);
  if (traits.cost == scalar::Cost::kLibrary || !traits.Takes(DType::kFloat32)) return false;
  if (instruction.dtype == DType::kUint8) {
    if (instruction.opcode == Opcode::kCast) {
      return !IsFloat(program.instructions[instruction.a].dtype);
    }
    return traits.cost == scalar::Cost::kCheap;
  }
  return instruction.dtype == DType::kBool || AccumulatorOf(instruction.dtype) == DType::kFloat32;
}

// Emits steps depth first from the result, so that each value is made just before it is needed.
class Assembler {
 public:
  Assembler(const Program& program, Code& code)
      : instructions_(program.instructions),
        code_(code),
        uses_left_(instructions_.size()),
        slots_(instructions_.size(), Step::kNoSlot) {
    for (const Instruction& instruction : instructions_) {
      const int operands = OperandCount(instruction.opcode);
      if (operands > 0) ++uses_left_[instruction.a];
      if (operands > 1 && instruction.b != instruction.a) ++uses_left_[instruction.b];
      if (operands > 2) ++uses_left_[instruction.c];
    }
    ++uses_left_.back();
  }

  // Brings `value` to the accumulator, which is one of its uses.
  void Take(int value) {
    if (IsAtHand(value)) {
      Emit({.format = FormatOf(instructions_[value].dtype)}, value);
      return;
    }
    Compute(value);
    if (--uses_left_[value] > 0) Save(value);
  }

 private:
  // Whether a step can name `value` as its operand. An input with more uses is loaded only once.
  bool IsAtHand(int value) const {
    const Opcode opcode = instructions_[value].opcode;
    return slots_[value] != Step::kNoSlot || opcode == Opcode::kConstant ||
           (opcode == Opcode::kInput && uses_left_[value] == 1);
  }

  void Compute(int value) {
    const auto& [opcode, dtype, a, b, c, constant] = instructions_[value];
    const int operands = OperandCount(opcode);
    Step step{.format = FormatOf(dtype)};
    if (operands == 0) return Emit(WithLeaf(step, value));

    step.opcode = opcode;
    if (operands == 3) {
      Stash(c);
      step.third_slot = slots_[c];
    } else {
      step.cast_from = FormatOf(instructions_[a].dtype).kind;
    }
    if (operands == 1 || a == b) {
      Take(a);
      Emit(step);
    } else if (IsAtHand(b)) {
      Take(a);
      Emit(step, b);
    } else {
      if (!IsAtHand(a)) Stash(a);
      Take(b);
      step.swapped = opcode != Opcode::kAdd && opcode != Opcode::kMul;
      Emit(step, a);
    }
    if (operands == 3) Release(c);
  }

  // Has `value` wait in a slot, which is none of its uses.
  void Stash(int value) {
    if (slots_[value] != Step::kNoSlot) return;
    Compute(value);
    Save(value);
  }

  // With an input or a constant as its operand.
  Step WithLeaf(Step step, int leaf) const {
    const Instruction& instruction = instructions_[leaf];
    if (instruction.opcode == Opcode::kInput) {
      step.source = Step::Source::kInput;
      step.index = instruction.a;
    } else {
      step.source = Step::Source::kConstant;
      step.constant = LaneBits(code_.machine, instruction.dtype, instruction.constant);
    }
    return step;
  }

  // Counts one use of `value`, and frees its slot after the last.
  void Release(int value) {
    if (--uses_left_[value] == 0 && slots_[value] != Step::kNoSlot) {
      busy_slots_ &= ~(1u << slots_[value]);
    }
  }

  void Emit(const Step& step) {
    CHECK_LT(code_.step_count, Code::kMaxSteps);
    code_.steps[code_.step_count++] = step;
  }

  // `operand` is at hand, and this is one of its uses.
  void Emit(Step step, int operand) {
    if (slots_[operand] == Step::kNoSlot) {
      step = WithLeaf(step, operand);
    } else {
      step.source = Step::Source::kSlot;
      step.index = slots_[operand];
    }
    Emit(step);
    Release(operand);
  }

  // The last step made `value`.
  void Save(int value) {
    const int slot = std::countr_one(busy_slots_);
    CHECK_LT(slot, Code::kMaxSlots);
    busy_slots_ |= 1u << slot;
    code_.slot_count = std::max(code_.slot_count, slot + 1);
    code_.steps[code_.step_count - 1].save_to = slots_[value] = slot;
  }

  std::span<const Instruction> instructions_;
  Code& code_;
  std::vector<int> uses_left_;
  std::vector<uint8_t> slots_;
  uint32_t busy_slots_ = 0;
};

}  // namespace

absl::StatusOr<Code> Assemble(Machine machine, const Program& program,
                              std::span<const Layout> inputs, const Dims& domain,
                              const Dims& order) {
  const auto fits = [&](const Instruction& i) { return FitsFloatMachine(i, program); };
  if (machine == Machine::kFloat && !std::ranges::all_of(program.instructions, fits)) {
    return Error(Reason::kUnsupported, "the program needs 64-bit lanes");
  }
  Code code{.machine = machine};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Walk> walk = code.walks.Add(domain, inputs[i].BroadcastStrides(), order);
    if (!walk) {
      return Error(Reason::kUnsupported, "the inputs have more than {} unmergeable axes in all",
                   WalkTable::kCapacity);
    }
    code.inputs[i] = {.format = FormatOf(inputs[i].dtype), .walk = *walk};
  }
  Assembler(program, code).Take(static_cast<int>(program.instructions.size()) - 1);
  return code;
}

void Bind(std::span<const std::byte* const> inputs, Code& code) {
  for (size_t i = 0; i < inputs.size(); ++i) code.inputs[i].data = inputs[i];
}

Format FormatOf(DType dtype) {
  using enum Format::Kind;
  const auto bytes = static_cast<uint8_t>(ByteSize(dtype));
  switch (dtype) {
    case DType::kBool: return {kBool, bytes};
    case DType::kFloat16: return {kFloat16, bytes};
    case DType::kBFloat16: return {kBFloat16, bytes};
    case DType::kFloat32: return {kFloat32, bytes};
    case DType::kFloat64: return {kFloat64, bytes};
    default: return {IsSignedInteger(dtype) ? kSigned : kUnsigned, bytes};
  }
}

uint64_t LaneBits(Machine machine, DType dtype, double value) {
  return VisitDType(dtype, [&]<typename T>(std::type_identity<T>) -> uint64_t {
    const auto rounded = static_cast<T>(value);
    if (machine == Machine::kFloat) return std::bit_cast<uint32_t>(static_cast<float>(rounded));
    if constexpr (std::is_integral_v<T>) {
      return rounded;  // NOLINT(bugprone-signed-char-misuse): lanes extend the sign.
    } else {
      return std::bit_cast<uint64_t>(static_cast<double>(rounded));
    }
  });
}

}  // namespace opserve::cuda
