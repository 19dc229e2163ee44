#include "kernels/ir/program.h"

#include <fmt/format.h>

namespace opserve {

Program Program::Copy(DType from, DType to) {
  Program program{{{Opcode::kInput, from}}};
  if (from != to) program.instructions.push_back({Opcode::kCast, to});
  return program;
}

Program Program::Unary(Opcode opcode, DType dtype) {
  return {{{Opcode::kInput, dtype}, {opcode, dtype}}};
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
  for (const auto& [opcode, dtype, a, b, c, constant] : program.instructions) {
    text += opcode == Opcode::kConstant
                ? fmt::format("{}({});", dtype, constant)
                : fmt::format("{}.{}({},{},{});", NameOf(opcode), dtype, a, b, c);
  }
  return text;
}

}  // namespace opserve
