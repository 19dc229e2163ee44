#include "kernels/ir/nan_guard.h"

#include <optional>
#include <vector>

namespace opserve {
namespace {

// Stands for the input, which no test or arithmetic may depend on.
constexpr double kInputMark = 0x1p100;

// Nothing if it depends on more than whether the input is NaN.
std::optional<double> ResultFor(const Program& program, bool is_nan) {
  std::vector<double> values;
  for (const auto& [opcode, dtype, a, b, c, constant] : program.instructions) {
    const int operands = OperandCount(opcode);
    if (operands == 0) {
      if (opcode == Opcode::kInput ? a != 0 : constant != 0 && constant != 1) return std::nullopt;
      values.push_back(opcode == Opcode::kInput ? kInputMark : constant);
      continue;
    }
    const double x = values[a], y = operands > 1 ? values[b] : 0;
    const bool tests_input = opcode == Opcode::kEqual && a == b && x == kInputMark;
    if (!tests_input && (x == kInputMark || (y == kInputMark && opcode != Opcode::kSelect)))
      return std::nullopt;
    switch (opcode) {
      case Opcode::kEqual: values.push_back(tests_input ? !is_nan : x == y); break;
      case Opcode::kSelect: values.push_back(x != 0 ? y : values[c]); break;
      case Opcode::kCast: values.push_back(x); break;
      case Opcode::kSub:
        if (x < y) return std::nullopt;
        values.push_back(x - y);
        break;
      default: return std::nullopt;
    }
  }
  return values.back();
}

}  // namespace

bool IsNanGuard(const Program& program) {
  return ResultFor(program, /*is_nan=*/true) == 0 &&
         ResultFor(program, /*is_nan=*/false) == kInputMark;
}

}  // namespace opserve
