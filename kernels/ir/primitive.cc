#include "kernels/ir/primitive.h"

#include "kernels/ir/key.h"

namespace opserve {
namespace {

// Constants up to this size are told apart by their contents, so that equal literals merge.
constexpr int64_t kMaxLiteralBytes = 512;

std::string Suffix(const Epilogue& epilogue) {
  std::string suffix = epilogue.bias ? "+Bias" : "";
  if (epilogue.residual) suffix += "+Add";
  for (const std::string_view name : epilogue.activation.OperationNames()) {
    suffix.append("+").append(name);
  }
  return suffix;
}

void WriteKey(const Tensor& tensor, KeyWriter& writer) {
  const int64_t bytes = tensor.type().byte_size();
  writer.Write(tensor.type());
  if (bytes > kMaxLiteralBytes) {
    writer.Write(reinterpret_cast<uintptr_t>(&tensor.device()), tensor.buffer()->id());
  } else {
    writer.Write(std::string_view(reinterpret_cast<const char*>(tensor.data()), bytes));
  }
}

}  // namespace

Primitive::Primitive() = default;
Primitive::Primitive(const Primitive&) = default;
Primitive::Primitive(Primitive&&) noexcept = default;
Primitive& Primitive::operator=(const Primitive&) = default;
Primitive& Primitive::operator=(Primitive&&) noexcept = default;
Primitive::~Primitive() = default;

Program Epilogue::ActivationOn(DType dtype) const {
  // One instruction on 16-bit floats already computes in float32 and rounds once.
  const DType wide = activation.instructions.size() == 2 ? dtype : AccumulatorOf(dtype);
  Program program = Program::Copy(dtype, wide);
  const auto last = [&] { return static_cast<int>(program.instructions.size()) - 1; };
  const int sum = last();
  absl::InlinedVector<int, Program::kMaxInstructions> numbers;
  numbers.reserve(activation.instructions.size());
  for (const Instruction& instruction : activation.instructions) {
    const bool is_input = instruction.opcode == Opcode::kInput;
    if (!is_input) program.instructions.emplace_back(instruction.Renumbered(numbers)).dtype = wide;
    numbers.push_back(is_input ? sum : last());
  }
  if (wide != dtype) program.instructions.push_back({Opcode::kCast, dtype, last()});
  return program;
}

Epilogue* EpilogueOf(Primitive& primitive) {
  return std::visit(
      [](auto& alternative) -> Epilogue* {
        if constexpr (requires { alternative.epilogue; }) return &alternative.epilogue;
        return nullptr;
      },
      primitive);
}

const Epilogue* EpilogueOf(const Primitive& primitive) {
  return EpilogueOf(const_cast<Primitive&>(primitive));
}

std::string NameOf(const Primitive& primitive) {
  using namespace prim;
  using Name = std::string;
  return std::visit(
      Overloaded{[](const Input&) -> Name { return "Input"; },
                 [](const Constant&) -> Name { return "Constant"; },
                 [](const Result&) -> Name { return "Result"; },
                 [](const Reshape&) -> Name { return "Reshape"; },
                 [](const Broadcast&) -> Name { return "Broadcast"; },
                 [](const Transpose&) -> Name { return "Transpose"; },
                 [](const Slice&) -> Name { return "Slice"; },
                 [](const BitCast&) -> Name { return "BitCast"; },
                 [](const Map& map) -> Name {
                   const std::vector<std::string_view> names = map.program.OperationNames();
                   return names.empty() ? "Copy" : fmt::to_string(fmt::join(names, "+"));
                 },
                 [](const Reduce& reduce) -> Name {
                   static constexpr std::array kNames = {"ReduceSum", "ReduceMean", "ReduceProd",
                                                         "ReduceMin", "ReduceMax"};
                   std::vector<std::string_view> names = reduce.producer.OperationNames();
                   names.emplace_back(kNames[static_cast<size_t>(reduce.reduction)]);
                   return fmt::to_string(fmt::join(names, "+"));
                 },
                 [](const Conv& conv) { return "Conv" + Suffix(conv.epilogue); },
                 [](const DeformConv& conv) { return "DeformConv" + Suffix(conv.epilogue); },
                 [](const MatMul& product) { return "MatMul" + Suffix(product.epilogue); },
                 [](const Pool& pool) -> Name {
                   return pool.pooling == Pooling::kMax ? "MaxPool" : "AvgPool";
                 },
                 [](const Pad&) -> Name { return "Pad"; },
                 [](const Concat&) -> Name { return "Concat"; },
                 [](const Gather&) -> Name { return "Gather"; },
                 [](const Scatter&) -> Name { return "Scatter"; },
                 [](const CumSum&) -> Name { return "CumSum"; },
                 [](const TopK&) -> Name { return "TopK"; },
                 [](const Suppress&) -> Name { return "Suppress"; },
                 [](const RandomBits&) -> Name { return "RandomBits"; },
                 [](const Special& special) { return Name(NameOf(special.function)); },
                 [](const LinearAlgebra& algebra) -> Name {
                   static constexpr std::array kNames = {"Lu",  "Cholesky",   "Qr",
                                                         "Svd", "SolveLower", "SolveUpper"};
                   return kNames[static_cast<size_t>(algebra.routine)];
                 },
                 [](const Complex&) -> Name { return "Complex"; },
                 [](const ImaginaryPart&) -> Name { return "Imag"; },
                 [](const Composite& composite) { return composite.name; },
                 [](const Custom& custom) { return custom.name; }},
      primitive);
}

void WriteKey(const Primitive& primitive, KeyWriter& writer) {
  writer.Write(primitive.index());
  std::visit(Overloaded{[&](const prim::Constant& constant) { WriteKey(constant.tensor, writer); },
                        [&](const auto& other) { writer.Write(other); }},
             primitive);
}

}  // namespace opserve
