#include "tests/kernels/ops/samples.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <optional>

#include "kernels/ops/registry.h"

namespace opserve::op_reference {
namespace {

using enum DType;

struct Input {
  Dims shape;
  std::vector<double> values = {};            // Unless they are free.
  std::optional<DType> dtype = std::nullopt;  // Unless it is that of the data.
};

struct Call {
  std::vector<Input> inputs;
  Attrs attrs = {};
};

Attr List(const std::vector<double>& values) {
  Attr::List items;
  for (const double value : values) items.push_back({value});
  return {std::move(items)};
}

Input Indices(const std::vector<double>& values) { return {{std::ssize(values)}, values, kInt64}; }

// A value of a required attribute, as near to 2 as its type allows.
Attr PlainValue(const AttrType& type, DType dtype) {
  using enum AttrType::Kind;
  const double number = std::clamp(2.0, type.min, type.max);
  switch (type.kind) {
    case kBoolean:
    case kFlag: return {false};
    case kInteger:
    case kReal: return {number};
    case kIntegers:
    case kReals: return List(std::vector(type.count > 0 ? type.count : 2, number));
    case kIntegerPairs: return {Attr::List{List({0, 1}), List({1, 0})}};
    case kChoice: return {std::string(type.choices[0])};
    case kOp: return {"Square"};
    case kDType: break;
  }
  return {dtype == kInt32 ? "float32" : "int32"};
}

// The inputs that the op's family calls for, and otherwise a matrix for each that is required.
std::vector<Input> PlainInputs(const OpSchema& op, DType dtype) {
  const bool is_3d = absl::StrContains(op.name, "3D");
  const Input image{is_3d ? Dims{1, 4, 3, 3, 3} : Dims{1, 4, 4, 4}};
  if (op.family == Family::kPooling) return {image};
  if (op.family == Family::kConvolution) {
    return {image, {is_3d ? Dims{4, 4, 2, 2, 2} : Dims{4, 4, 2, 2}}};
  }
  if (op.family == Family::kMatMul) return {{{2, 3}}, {{3, 4}}};

  std::vector<Input> inputs(op.required_inputs(), Input{{2, 3}});
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::vector<DType>& own = op.inputs[i].dtypes;
    if (!own.empty() && std::ranges::count(own, dtype) == 0) inputs[i].dtype = own.back();
    // A bool mixes only with a number.
    if (i > 0 && op.inputs[i].role == Role::kMixed) {
      inputs[i] = {{3}, {}, dtype == kBool ? kInt8 : inputs[i].dtype};
    }
  }
  if (op.family == Family::kElementwise && IsVariadic(op.inputs.back().arity)) {
    inputs.push_back(inputs.back());
  }
  return inputs;
}

// For the ops that need more than the schema tells. With no inputs, a call has the plain ones.
std::map<std::string_view, Call> ListedCalls(DType dtype) {
  const Input matrix{{2, 3}}, image{{1, 4, 4, 4}}, channels{{4}};
  const Input weight{{4, 4, 2, 2}}, shifts{{1, 8, 3, 3}}, mask{{1, 4, 3, 3}}, left_out{{0}};
  const Attr one{1.0}, two{2.0};
  const std::pair<std::string_view, Call> groups[] = {
      {"DeformableConv2D", {{image, weight, {{1, 12, 3, 3}}}, {{"padding", List({0, 0, 0, 0})}}}},
      {"onnx.DeformConv", {{image, weight, shifts, channels, mask}}},
      {"onnx.MMCVModulatedDeformConv2d", {{image, shifts, mask, weight}}},
      {"MaxPool AvgPool MaxPool3D AvgPool3D", {{}, {{"kernel_size", two}}}},
      {"onnx.GlobalMaxPool onnx.GlobalAveragePool onnx.DepthToSpace onnx.SpaceToDepth", {{image}}},
      {"BatchNorm onnx.BatchNormalization", {{image, channels, channels, channels, channels}}},
      {"onnx.InstanceNormalization onnx.GroupNormalization", {{image, channels, channels}}},
      {"LayerNorm onnx.LayerNormalization", {{matrix, {{3}}, {{3}}}}},
      {"BiasAdd", {{image, channels}}},

      {"onnx.CastLike", {{matrix, {{1}, {}, dtype == kInt32 ? kFloat32 : kInt32}}}},
      {"Concat", {{matrix, matrix}}},
      {"onnx.Concat", {{matrix, matrix}, {{"axis", one}}}},
      {"onnx.Mod", {{matrix, matrix}, {{"fmod", {IsFloat(dtype)}}}}},
      {"onnx.Clip", {{matrix, {{}, {1}}, {{}, {2}}}}},
      {"Padding", {{{{2, 1}}}}},
      {"onnx.Pad", {{matrix, Indices({0, 1, 1, 0})}}},
      {"Split", {{matrix}, {{"output_num", two}}}},
      {"onnx.Split", {{matrix, Indices({1, 1})}}},
      {"Reshape", {{matrix}, {{"shape", List({3, 2})}}}},
      {"onnx.Reshape onnx.Tile", {{matrix, Indices({3, 2})}}},
      {"Transpose", {{matrix}, {{"perm", List({1, 0})}}}},
      {"onnx.Expand", {{matrix, Indices({2, 2, 3})}}},
      {"onnx.Slice", {{matrix, Indices({0, 1}), Indices({2, 3})}}},
      {"Gather onnx.Gather onnx.GatherND onnx.Unsqueeze", {{matrix, Indices({1, 0})}}},
      {"onnx.GatherElements", {{channels, Indices({3, 0})}}},
      {"onnx.ScatterElements", {{channels, Indices({3, 0}), {{2}}}}},
      {"onnx.ScatterND", {{matrix, Indices({1}), {{3}}}}},
      {"ResizeNearestNeighbor ResizeBilinear", {{image}, {{"size", List({3, 5})}}}},
      {"onnx.Resize", {{image, left_out, left_out, Indices({1, 4, 3, 5})}}},
      {"onnx.GridSample",
       {{image, {{1, 1, 2, 2}, {-0.75, 0.25, 0.25, 0.75}, kFloat32}}, {{"mode", {"nearest"}}}}},
      {"onnx.RoiAlign", {{image, {{1, 4}, {0, 1, 3, 3}}, Indices({0})}}},
      {"onnx.NonMaxSuppression",
       {{{{1, 2, 4}, {0, 0, 2, 2, 0, 0, 2, 3}}, {{1, 1, 2}, {1, 2}}, Indices({2})}}},
      {"onnx.CumSum", {{matrix, {{}, {1}, kInt64}}}},
      {"onnx.TopK", {{matrix, Indices({2})}}},
      {"onnx.NonZero", {{{{3}, {1, 0, 1}}}}},
      {"onnx.Range", {{{{}, {1}}, {{}, {6}}, {{}, {2}}}}},
      {"onnx.ConstantOfShape", {{{{2}, {2, 3}}}}},
      {"onnx.Constant", {{}, {{IsFloat(dtype) ? "value_float" : "value_int", two}}}},
  };
  std::map<std::string_view, Call> calls;
  for (const auto& [ops, call] : groups) {
    for (const std::string_view op : absl::StrSplit(ops, ' ')) calls[op] = call;
  }
  return calls;
}

// Small and positive, so that every op has a finite result. Floats are exact in no 16-bit dtype.
std::vector<double> FreeValues(const TensorType& type, int64_t start) {
  std::vector<double> values(type.element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t step = (start + 3 * i) % 5;
    values[i] = IsFloat(type.dtype) ? 0.3 + 0.43 * step : type.dtype == kBool ? step % 2 : step + 1;
  }
  return values;
}

}  // namespace

const std::vector<const OpSchema*>& SampledOps() {
  static const std::vector<const OpSchema*> sampled = [] {
    std::vector<const OpSchema*> schemas;
    for (const OpDef& op : AllOps()) {
      if (op.schema.subgraphs.empty()) schemas.push_back(&op.schema);
    }
    return schemas;
  }();
  return sampled;
}

Sample SampleOf(const OpSchema& op, DType dtype, int seed) {
  Call call = ListedCalls(dtype)[op.name];
  if (call.inputs.empty()) call.inputs = PlainInputs(op, dtype);
  for (const AttrSchema& attribute : op.attributes) {
    if (attribute.is_required)
      call.attrs.emplace(attribute.name, PlainValue(attribute.type, dtype));
  }
  Sample sample{call.attrs};
  for (const Input& input : call.inputs) {
    const TensorType type{input.dtype.value_or(dtype), input.shape};
    const bool is_free = input.values.empty() && type.element_count() > 0;
    const std::vector<double> values =
        is_free ? FreeValues(type, seed + std::ssize(sample.inputs)) : input.values;
    sample.inputs.push_back(Tensor::FromValues(type, values).value());
    sample.is_free.push_back(is_free);
  }
  return sample;
}

}  // namespace opserve::op_reference
