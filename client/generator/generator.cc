// Prints opserve/ops.h: a typed function for each op, from its schema.

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "kernels/ops/registry.h"

namespace opserve {
namespace {

using Kind = AttrType::Kind;

constexpr std::string_view kPrologue =
    R"(// A typed function for each op. It is generated from the server's schema.
//
//   const Tensor y = ops::MaxPool(ops::ReLU(x * 2), {.kernel_size = 3, .pad_mode = "same"});
//
// The inputs come first, then the required attributes, then a struct of the others. An op with
// optional outputs takes their whole number as a template argument. See Scope for the client.
#pragma once

#include "opserve/argument.h"
#include "opserve/transforms.h"

// NOLINTBEGIN
)";

// Gives the type that it has when it is required, and whether that can be unset as it is.
std::pair<std::string_view, bool> TypeOf(const AttrType& type) {
  switch (type.kind) {
    case Kind::kBoolean:
    case Kind::kFlag: return {"bool", false};
    case Kind::kInteger: return {"int64_t", false};
    case Kind::kReal: return {"double", false};
    case Kind::kIntegers: return {"Ints", true};
    case Kind::kReals: return {"Reals", true};
    case Kind::kIntegerPairs: return {"IntPairs", true};
    case Kind::kDType: return {"DType", false};
    case Kind::kChoice:
    case Kind::kOp: break;
  }
  return {"std::string", false};
}

// The dtype that a scalar takes, in an input whose dtype is not the data's.
std::string_view ScalarDType(const std::vector<DType>& allowed) {
  constexpr std::pair<DType, std::string_view> kByPreference[] = {{DType::kInt64, "kInt64"},
                                                                  {DType::kInt32, "kInt32"},
                                                                  {DType::kFloat32, "kFloat32"},
                                                                  {DType::kBool, "kBool"}};
  for (const auto& [dtype, name] : kByPreference) {
    if (std::ranges::count(allowed, dtype) > 0) return name;
  }
  return "kInt64";
}

void PrintComment(std::string_view indent, std::string_view text) {
  constexpr size_t kWidth = 100;
  std::string line = fmt::format("{}//", indent);
  for (const std::string_view word : absl::StrSplit(text, ' ')) {
    if (line.size() + 1 + word.size() > kWidth) {
      fmt::println("{}", std::exchange(line, fmt::format("{}//", indent)));
    }
    line += fmt::format(" {}", word);
  }
  fmt::println("{}", line);
}

// Such as "onnx.", or nothing.
std::string_view PrefixOf(const OpSchema& op) { return op.name.substr(0, op.name.rfind('.') + 1); }

class OpPrinter {
 public:
  explicit OpPrinter(const OpSchema& op) : op_(op), name_(op.name.substr(PrefixOf(op).size())) {}

  void Print() const {
    fmt::println("");
    if (has_options()) PrintOptions();
    PrintComment("", op_.doc);
    // An overload for each optional input, so that the attributes can follow any of them.
    const bool is_variadic = !op_.inputs.empty() && IsVariadic(op_.inputs.back().arity);
    for (size_t count = is_variadic ? op_.inputs.size() : op_.required_inputs();
         count <= op_.inputs.size(); ++count) {
      PrintFunction(std::span(op_.inputs).first(count));
    }
  }

 private:
  bool has_options() const {
    return !std::ranges::all_of(op_.attributes, &AttrSchema::is_required);
  }

  void PrintOptions() const {
    fmt::println("struct {}Attrs {{", name_);
    for (const AttrSchema& attribute : op_.attributes) {
      if (attribute.is_required) continue;
      PrintComment("  ", fmt::format("{} Takes {}. Default: {}.", attribute.doc, attribute.type,
                                     attribute.DefaultAsJson()));
      const auto [type, can_be_unset] = TypeOf(attribute.type);
      fmt::println("  {} {} = std::nullopt;",
                   can_be_unset ? std::string(type) : fmt::format("std::optional<{}>", type),
                   attribute.name);
    }
    fmt::println("}};\n");
  }

  std::string ParameterOf(const InputSchema& input) const {
    const std::string name = absl::AsciiStrToLower(input.name);
    const bool is_taken = std::ranges::count(op_.attributes, name, &AttrSchema::name) > 0;
    return is_taken ? name + "_input" : name;
  }

  void PrintFunction(std::span<const InputSchema> inputs) const {
    std::vector<std::string> parameters;
    std::string call = fmt::format("TypedCall({:?})", op_.name);
    for (const InputSchema& input : inputs) {
      const bool is_list = IsVariadic(input.arity);
      std::string argument = ParameterOf(input);
      parameters.push_back(fmt::format("const Argument{}& {}", is_list ? "s" : "", argument));
      if (input.role == Role::kExact && !is_list) {
        const bool takes_float64 = std::ranges::count(input.dtypes, DType::kFloat64) > 0;
        argument += fmt::format(".As{}(DType::{})", takes_float64 ? "OrWider" : "",
                                ScalarDType(input.dtypes));
      }
      call += fmt::format("\n      .Input({})", argument);
    }
    for (const AttrSchema& attribute : op_.attributes) {
      if (attribute.is_required) {
        parameters.push_back(
            fmt::format("const {}& {}", TypeOf(attribute.type).first, attribute.name));
      }
      call += fmt::format("\n      .Set({:?}, {}{})", attribute.name,
                          attribute.is_required ? "" : "attrs.", attribute.name);
    }
    if (has_options()) parameters.push_back(fmt::format("const {}Attrs& attrs = {{}}", name_));

    const size_t required = std::max<size_t>(op_.required_outputs(), 1);
    std::string result = required == 1 ? "Tensor" : fmt::format("Outputs<{}>", required);
    std::string send = fmt::format("Send<{}>()", required);
    if (!op_.outputs.empty() && IsVariadic(op_.outputs.back().arity)) {
      result = "std::vector<Tensor>";
      send = "Send(std::nullopt)";
    } else if (op_.outputs.size() > required) {
      fmt::println("template <size_t kCount = {0}>\n  requires(kCount >= {0} && kCount <= {1})",
                   required, op_.outputs.size());
      result = "Outputs<kCount>";
      send = "template Send<kCount>()";
    }
    fmt::println("inline {} {}({}) {{\n  return {}\n      .{};\n}}", result, name_,
                 fmt::join(parameters, ", "), call, send);
  }

  const OpSchema& op_;
  const std::string_view name_;
};

// Those that run other ops are reached through transforms.h and Client::CallNode.
bool RunsOtherOps(const OpSchema& op) {
  return !op.subgraphs.empty() || std::ranges::any_of(op.attributes, [](const AttrSchema& each) {
    return each.type.kind == Kind::kOp;
  });
}

void PrintNamespace(std::string_view name, std::string_view prefix) {
  fmt::println("namespace {} {{", name);
  for (const OpDef& op : AllOps()) {
    if (PrefixOf(op.schema) == prefix && !RunsOtherOps(op.schema)) OpPrinter(op.schema).Print();
  }
  fmt::println("\n}}  // namespace {}\n", name);
}

}  // namespace
}  // namespace opserve

int main() {
  fmt::print("{}", opserve::kPrologue);
  opserve::PrintNamespace("opserve::client::ops", "");
  opserve::PrintNamespace("opserve::client::ops::onnx", "onnx.");
  opserve::PrintNamespace("opserve::client::ops::onnx::microsoft", "onnx.microsoft.");
  fmt::println("// NOLINTEND");
}
