#include "kernels/cuda/program/source.h"

#include <fmt/format.h>

#include "kernels/cuda/program/assemble.h"

namespace opserve::cuda {
namespace {

bool IsReadAsDense(const Code& code, size_t input, bool has_whole_vectors) {
  return has_whole_vectors && code.walks.IsDense(code.inputs[input].walk);
}

std::string KindOf(DType dtype) {
  return fmt::format("Format::Kind({})", fmt::underlying(FormatOf(dtype).kind));
}

std::string FormatSource(DType dtype) {
  return fmt::format("Format{{{}, {}}}", KindOf(dtype), ByteSize(dtype));
}

}  // namespace

std::string EvaluatorSource(const Program& program, const Code& code, bool has_whole_vectors) {
  std::string lines;
  for (int i = 0; const auto& [opcode, dtype, a, b, c, constant] : program.instructions) {
    lines += fmt::format("    const auto v{} = ", i++);
    const int operands = OperandCount(opcode);
    if (opcode == Opcode::kInput) {
      lines += fmt::format("read({}, {}, {});\n", a, FormatSource(dtype),
                           IsReadAsDense(code, a, has_whole_vectors));
    } else if (opcode == Opcode::kConstant) {
      lines += fmt::format("Splat<Machine>({:#x});\n", LaneBits(code.machine, dtype, constant));
    } else {
      lines +=
          fmt::format("Machine::Compute<Opcode::k{}>({}, {}, v{}, v{}, v{});\n", NameOf(opcode),
                      FormatSource(dtype), KindOf(program.instructions[a].dtype), a,
                      operands > 1 ? b : a, operands > 2 ? c : a);
    }
  }
  return fmt::format(R"(struct Evaluator {{
  using Machine = {};
  static __device__ Format ResultFormat(Format) {{ return {}; }}
  template <typename Reader>
  static __device__ __forceinline__ Machine::Lanes Evaluate(const Code&, const Reader& read) {{
{}    return v{};
  }}
}};
)",
                     code.machine == Machine::kFloat ? "FloatMachine" : "GeneralMachine",
                     FormatSource(program.result_dtype()), lines, program.instructions.size() - 1);
}

SampleInputs::SampleInputs(std::span<const Layout> originals, const Code& code,
                           bool has_whole_vectors) {
  for (size_t i = 0; i < originals.size(); ++i) {
    const int64_t gap = IsReadAsDense(code, i, has_whole_vectors) ? 0 : 1;
    inputs.push_back({{originals[i].dtype, domain}, {domain[1] + gap, 1}});
  }
}

}  // namespace opserve::cuda
