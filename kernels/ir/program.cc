#include "kernels/ir/program.h"

#include <fmt/format.h>

namespace opserve {

std::string_view NameOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kInput: return "Input";
    case Opcode::kConstant: return "Constant";
    case Opcode::kCast: return "Cast";
    case Opcode::kNeg: return "Neg";
    case Opcode::kAbs: return "Abs";
    case Opcode::kRelu: return "Relu";
    case Opcode::kRelu6: return "Relu6";
    case Opcode::kHardSwish: return "HardSwish";
    case Opcode::kSqrt: return "Sqrt";
    case Opcode::kExp: return "Exp";
    case Opcode::kLog: return "Log";
    case Opcode::kTanh: return "Tanh";
    case Opcode::kSigmoid: return "Sigmoid";
    case Opcode::kGelu: return "Gelu";
    case Opcode::kErf: return "Erf";
    case Opcode::kSin: return "Sin";
    case Opcode::kCos: return "Cos";
    case Opcode::kFloor: return "Floor";
    case Opcode::kRound: return "Round";
    case Opcode::kAdd: return "Add";
    case Opcode::kSub: return "Sub";
    case Opcode::kMul: return "Mul";
    case Opcode::kDiv: return "Div";
    case Opcode::kMaximum: return "Maximum";
    case Opcode::kMinimum: return "Minimum";
    case Opcode::kPow: return "Pow";
    case Opcode::kRemainder: return "Remainder";
    case Opcode::kEqual: return "Equal";
    case Opcode::kLess: return "Less";
    case Opcode::kLessEqual: return "LessEqual";
    case Opcode::kKeep: break;
  }
  return "Keep";
}

Program Program::Copy(DType from, DType to) {
  Program program{{{Opcode::kInput, from}}};
  if (from != to) program.instructions.push_back({Opcode::kCast, to});
  return program;
}

std::vector<std::string_view> Program::OperationNames() const {
  std::vector<std::string_view> names;
  for (const Instruction& instruction : instructions) {
    if (OperandCount(instruction.opcode) > 0) names.push_back(NameOf(instruction.opcode));
  }
  return names;
}

std::string format_as(const Program& program) {
  std::string text;
  for (const auto& [opcode, dtype, a, b, constant] : program.instructions) {
    text += opcode == Opcode::kConstant ? fmt::format("{}({});", dtype, constant)
                                        : fmt::format("{}.{}({},{});", NameOf(opcode), dtype, a, b);
  }
  return text;
}

}  // namespace opserve
