#include "tests/kernels/ops/samples.h"

#include <absl/strings/str_split.h>

#include <map>
#include <optional>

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

// The calls of the ops that need more than a matrix for each required input.
std::map<std::string_view, Call> ListedCalls(DType dtype) {
  const Input matrix{{2, 3}}, image{{1, 4, 4, 4}}, volume{{1, 4, 3, 3, 3}}, channels{{4}};
  const Input weight{{4, 4, 2, 2}}, shifts{{1, 8, 3, 3}}, mask{{1, 4, 3, 3}}, left_out{{0}};
  const Attr one{1.0}, two{2.0};
  const std::pair<std::string_view, Call> groups[] = {
      {"Conv2D Conv2DTranspose onnx.Conv onnx.ConvTranspose", {{image, weight}}},
      {"Conv3D Conv3DTranspose", {{volume, {{4, 4, 2, 2, 2}}}}},
      {"DeformableConv2D",
       {{image, weight, {{1, 12, 3, 3}}},
        {{"kernel_size", List({2, 2})}, {"padding", List({0, 0, 0, 0})}}}},
      {"onnx.DeformConv", {{image, weight, shifts, channels, mask}}},
      {"onnx.MMCVModulatedDeformConv2d", {{image, shifts, mask, weight}}},
      {"MaxPool AvgPool", {{image}, {{"kernel_size", two}}}},
      {"MaxPool3D AvgPool3D", {{volume}, {{"kernel_size", two}}}},
      {"onnx.MaxPool onnx.AveragePool", {{image}, {{"kernel_shape", List({2, 2})}}}},
      {"onnx.GlobalMaxPool onnx.GlobalAveragePool", {{image}}},
      {"BatchNorm onnx.BatchNormalization", {{image, channels, channels, channels, channels}}},
      {"onnx.InstanceNormalization", {{image, channels, channels}}},
      {"onnx.GroupNormalization", {{image, channels, channels}, {{"num_groups", two}}}},
      {"LayerNorm onnx.LayerNormalization", {{matrix, {{3}}, {{3}}}}},
      {"BiasAdd", {{image, channels}}},
      {"MatMul BatchMatMul onnx.MatMul onnx.Gemm", {{matrix, {{3, 4}}}}},
      // A bool mixes only with a number.
      {"Add Sub Mul Div Maximum Minimum Pow",
       {{matrix, {{3}, {}, dtype == kBool ? kInt8 : dtype}}}},
      {"Cast", {{matrix}, {{"dtype", {dtype == kInt32 ? "float32" : "int32"}}}}},
      {"onnx.Cast", {{matrix}, {{"to", {dtype == kInt32 ? "float32" : "int32"}}}}},
      {"onnx.CastLike", {{matrix, {{1}, {}, dtype == kInt32 ? kFloat32 : kInt32}}}},
      {"onnx.Max onnx.Min onnx.Sum onnx.Mean Concat", {{matrix, matrix}}},
      {"onnx.Concat", {{matrix, matrix}, {{"axis", one}}}},
      {"onnx.Mod", {{matrix, matrix}, {{"fmod", {IsFloat(dtype)}}}}},
      {"onnx.Clip", {{matrix, {{}, {1}}, {{}, {2}}}}},
      {"onnx.Where", {{{{2, 3}, {}, kBool}, matrix, matrix}}},
      {"Padding", {{{{2, 1}}}}},
      {"Pad", {{matrix}, {{"paddings", {Attr::List{List({0, 1}), List({1, 0})}}}}}},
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
      {"onnx.DepthToSpace onnx.SpaceToDepth", {{image}, {{"blocksize", two}}}},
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

Sample SampleOf(const OpSignature& op, DType dtype, int seed) {
  const Call plain{std::vector(RequiredCount(op.inputs), Input{{2, 3}})};
  const Call call = ListedCalls(dtype).try_emplace(op.name, plain).first->second;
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
