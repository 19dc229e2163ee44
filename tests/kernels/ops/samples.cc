#include "tests/kernels/ops/samples.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>

#include "kernels/ops/random_source.h"
#include "kernels/ops/registry.h"

namespace opserve::op_reference {
namespace {

using enum DType;

struct Input {
  Dims shape;
  std::vector<double> values = {};              // Unless they are free.
  std::optional<DType> dtype = std::nullopt;    // Unless it is that of the data.
  std::optional<Domain> domain = std::nullopt;  // Unless any small positive values will do.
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

// Of a packed sequence.
Input TableOfOneMatrix() {
  std::vector<double> row = {0, 2, 2, 3};
  row.resize(2 + kMaxRank, 1);
  return {{1, std::ssize(row)}, row, kInt64};
}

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

Attr FromJson(const nlohmann::json& value) {
  if (value.is_boolean()) return {value.get<bool>()};
  if (value.is_number()) return {value.get<double>()};
  if (value.is_string()) return {value.get<std::string>()};
  Attr::List items;
  for (const nlohmann::json& item : value) items.push_back(FromJson(item));
  return {std::move(items)};
}

// One that the schema allows for an input, unless the data's will do.
std::optional<DType> OwnDType(const InputSchema& input, DType dtype) {
  if (input.dtypes.empty() || std::ranges::count(input.dtypes, dtype) > 0) return std::nullopt;
  return std::ranges::count(input.dtypes, kFloat32) > 0 ? kFloat32 : input.dtypes.back();
}

std::optional<Domain> OwnDomain(const OpSchema& op, const InputSchema& input) {
  const Domain domain = input.domain.value_or(op.domain);
  return domain.low <= 0.25 && domain.high >= 3 && (!input.domain || input.role != Role::kExact)
             ? std::nullopt
             : std::optional(domain);
}

// An input for each of the schema's, and two for a variadic one.
std::vector<Input> InputsFromAxes(const OpSchema& op, DType dtype) {
  std::map<char, int64_t> sizes;
  const auto size_of = [&](char axis) -> int64_t {
    if (absl::ascii_isdigit(axis)) return axis - '0';
    return sizes.try_emplace(axis, std::array{2, 3, 4, 3}[sizes.size() % 4]).first->second;
  };
  std::vector<Input> inputs;
  for (const InputSchema& schema : op.inputs) {
    Input input{.dtype = OwnDType(schema, dtype), .domain = OwnDomain(op, schema)};
    for (const char axis : schema.axes.value_or("*")) {
      if (axis == '*') input.shape.push_back(2);
      input.shape.push_back(axis == '*' ? 3 : size_of(axis));
    }
    if (schema.indexes != 0) input.domain = Domain{0, size_of(schema.indexes) - 1.0};
    inputs.insert(inputs.end(), IsVariadic(schema.arity) ? 2 : 1, input);
  }
  return inputs;
}

// The inputs that the op's family calls for, and otherwise a matrix for each that is required.
std::vector<Input> PlainInputs(const OpSchema& op, DType dtype) {
  if (std::ranges::any_of(op.inputs, [](const InputSchema& x) { return x.axes.has_value(); })) {
    return InputsFromAxes(op, dtype);
  }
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
      inputs[i] = {{3}, {}, dtype == kBool && op.dtypes.size() > 1 ? kInt8 : inputs[i].dtype};
    }
    inputs[i].domain = OwnDomain(op, op.inputs[i]);
  }
  if (op.family == Family::kElementwise && IsVariadic(op.inputs.back().arity)) {
    inputs.push_back(inputs.back());
  }
  return inputs;
}

// Two sequences of up to three steps, in both directions, with four features and two units.
Call RecurrentCall(int64_t gates) {
  const auto weights = [](Dims shape) {
    return Input{std::move(shape), {}, {}, Domain{-0.4, 0.4}};
  };
  return {{{{3, 2, 4}},
           weights({2, 2 * gates, 4}),
           weights({2, 2 * gates, 2}),
           weights({2, 4 * gates}),
           {{2}, {3, 2}, kInt32},
           {{2, 2, 2}}},
          {{"direction", {"bidirectional"}}}};
}

Call QuantizedLstmCall() {
  Call call = RecurrentCall(4);
  const Input left_out{{0}}, scales{{2}, {0.125, 0.0625}}, zero_points{{2}, {3, 2}, kUint8};
  call.inputs[1] = {{2, 4, 8}, {}, kUint8};
  call.inputs[2] = {{2, 2, 8}, {}, kUint8};
  call.inputs.insert(call.inputs.end(),
                     {left_out, left_out, scales, zero_points, scales, zero_points});
  return call;
}

// For the ops that need more than the schema tells. With no inputs, a call has the plain ones.
std::map<std::string_view, Call> ListedCalls(DType dtype) {
  const Input matrix{{2, 3}}, image{{1, 4, 4, 4}}, channels{{4}}, tokens{{1, 3, 4}};
  const Input ids{{1, 2}, {1, 0}, kInt32}, scale{{}, {0.5}, kFloat32};
  const Input weight{{4, 4, 2, 2}}, shifts{{1, 8, 3, 3}}, mask{{1, 4, 3, 3}}, left_out{{0}};
  const Input definite{{3, 3}, {2.1, 0.3, -0.4, 0.3, 1.7, 0.6, -0.4, 0.6, 2.3}}, sides{{3, 2}};
  const Input batches = Indices({0, 3}), rows = Indices({0, 2, 2, 3}), columns = Indices({0, 2, 1});
  const Input entries{{3}}, bounds = Indices({0, 1, 4}), pooled{{1, 2, 2, 4}};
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
      {"MatrixInverse MatrixDeterminant LogMatrixDeterminant Lu Cholesky CholeskyInverse Qr Geqrf "
       "Svd",
       {{definite}}},
      {"MatrixSolve MatrixTriangularSolve", {{definite, sides}}},
      {"CholeskySolve", {{sides, definite}}},
      {"CSRSparseMatrixToSparseTensor CSRSparseMatrixToDense SparseMatrixNNZ SparseMatrixTranspose",
       {{batches, rows, columns, entries}}},
      {"SparseMatrixAdd",
       {{batches, rows, columns, entries, batches, rows, Indices({1, 2, 0}), entries, {}, {}}}},
      {"FractionalMaxPoolGrad", {{image, pooled, pooled, bounds, bounds}}},
      {"FractionalAvgPoolGrad",
       {{pooled, bounds, bounds}, {{"orig_input_tensor_shape", List({1, 4, 4, 4})}}}},
      {"BiasAdd", {{image, channels}}},
      {"onnx.microsoft.Attention", {{tokens, {{4, 12}}, {{12}}, Indices({2}), {{2, 1, 2, 2, 2}}}}},
      {"onnx.microsoft.MultiHeadAttention", {{tokens, tokens, tokens, {{12}}, Indices({2})}}},
      {"onnx.microsoft.GroupQueryAttention",
       {{tokens, tokens, tokens, {{1, 2, 2, 2}}, {{1, 2, 2, 2}}, Indices({4}), Indices({5})}}},
      {"onnx.microsoft.EmbedLayerNormalization",
       {{ids, ids, matrix, matrix, matrix, {{3}}, {{3}}}}},
      {"onnx.microsoft.QEmbedLayerNormalization",
       {{ids,
         ids,
         matrix,
         matrix,
         matrix,
         {{3}},
         {{3}},
         ids,
         scale,
         scale,
         scale,
         scale,
         scale,
         {},
         {},
         {},
         {},
         {}}}},
      {"onnx.microsoft.RelativePositionBias", {{{{8, 2}}, Indices({3}), Indices({5})}}},

      {"onnx.CastLike", {{matrix, {{1}, {}, dtype == kInt32 ? kFloat32 : kInt32}}}},
      {"Concat", {{matrix, matrix}}},
      {"onnx.Concat", {{matrix, matrix}, {{"axis", one}}}},
      {"onnx.microsoft.QLinearConcat",
       {{scale, {}, matrix, {{}, {2}, kFloat32}, {}}, {{"axis", one}}}},
      {"onnx.Mod", {{matrix, matrix}, {{"fmod", {IsFloat(dtype)}}}}},
      {"onnx.Clip", {{matrix, {{}, {1}}, {{}, {2}}}}},
      {"Padding", {{{{2, 1}}}}},
      {"onnx.Pad", {{matrix, Indices({0, 1, 1, 0})}}},
      {"Split", {{matrix}, {{"output_num", two}}}},
      {"onnx.Split onnx.SplitToSequence", {{matrix, Indices({1, 1})}}},
      {"onnx.ConcatFromSequence", {{{{6}}, TableOfOneMatrix()}, {{"axis", {1.0}}}}},
      {"Reshape", {{matrix}, {{"shape", List({3, 2})}}}},
      {"onnx.Reshape onnx.Tile", {{matrix, Indices({3, 2})}}},
      {"Transpose", {{matrix}, {{"perm", List({1, 0})}}}},
      {"onnx.Expand", {{matrix, Indices({2, 2, 3})}}},
      {"onnx.Slice", {{matrix, Indices({0, 1}), Indices({2, 3})}}},
      {"Gather onnx.Gather onnx.GatherND onnx.Unsqueeze", {{matrix, Indices({1, 0})}}},
      {"onnx.GatherElements", {{channels, Indices({3, 0})}}},
      {"onnx.ScatterElements", {{channels, Indices({3, 0}), {{2}}}}},
      {"DynamicStitch", {{Indices({2, 0}), matrix}}},
      {"onnx.ScatterND", {{matrix, Indices({1}), {{3}}}}},
      {"ResizeNearestNeighbor ResizeBilinear", {{image}, {{"size", List({3, 5})}}}},
      {"onnx.Resize", {{image, left_out, left_out, Indices({1, 4, 3, 5})}}},
      {"onnx.GridSample",
       {{image, {{1, 1, 2, 2}, {-0.75, 0.25, 0.25, 0.75}, kFloat32}}, {{"mode", {"nearest"}}}}},
      {"onnx.RoiAlign", {{image, {{1, 4}, {0, 1, 3, 3}}, Indices({0})}}},
      {"onnx.NonMaxSuppression",
       {{{{1, 2, 4}, {0, 0, 2, 2, 0, 0, 2, 3}}, {{1, 1, 2}, {1, 2}}, Indices({2})}}},
      {"onnx.CumSum onnx.CumProd", {{matrix, {{}, {1}, kInt64}}}},
      {"onnx.MaxRoiPool", {{image, {{1, 5}, {0, 0, 1, 3, 3}}}}},
      {"onnx.MaxUnpool", {{{{1, 1, 1, 2}}, {{1, 1, 1, 2}, {4, 3}, kInt64}}}},
      {"onnx.Col2Im", {{{{1, 4, 6}}, Indices({3, 4}), Indices({2, 2})}}},
      {"onnx.OneHot", {{Indices({2, -1, 0}), Indices({3}), {{2}}}}},
      {"onnx.Compress", {{matrix, {{3}, {1, 0, 1}, kBool}}}},
      {"onnx.BitCast", {{matrix}, {{"to", {fmt::format("int{}", 8 * ByteSize(dtype))}}}}},
      {"onnx.TopK", {{matrix, Indices({2})}}},
      {"onnx.NonZero onnx.Unique", {{{{3}, {1, 0, 1}}}}},
      {"onnx.RNN", RecurrentCall(1)},
      {"onnx.GRU", RecurrentCall(3)},
      {"onnx.LSTM", RecurrentCall(4)},
      {"onnx.microsoft.DynamicQuantizeLSTM", QuantizedLstmCall()},
      {"onnx.Range", {{{{}, {1}}, {{}, {6}}, {{}, {2}}}}},
      {"onnx.ConstantOfShape", {{{{2}, {2, 3}}}}},
      {"onnx.DFT", {{{{2, 3, 2}}}}},
      {"onnx.STFT", {{{{1, 7, 1}}, {{}, {2}, kInt64}, {{3}}}}},
      {"onnx.HannWindow onnx.HammingWindow onnx.BlackmanWindow", {{{{}, {5}}}}},
      {"onnx.MelWeightMatrix",
       {{{{}, {3}, kInt64}, {{}, {16}, kInt64}, {{}, {128}, kInt64}, {{}, {4}}, {{}, {64}}}}},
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
    values[i] = IsInexact(type.dtype) ? 0.3 + 0.43 * step
                : type.dtype == kBool ? step % 2
                                      : step + 1;
  }
  return values;
}

std::vector<double> ValuesWithin(const Domain& domain, const TensorType& type, int64_t start) {
  if (type.dtype == kBool) return FreeValues(type, start);
  const double least = IsSignedInteger(type.dtype) ? domain.low : std::max(domain.low, 0.0);
  const auto first = static_cast<int64_t>(std::ceil(least));
  const int64_t count = std::max<int64_t>(static_cast<int64_t>(domain.high) - first + 1, 1);
  std::vector<double> values(type.element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t step = (start + 3 * i) % 5;
    values[i] = IsInexact(type.dtype) ? std::lerp(domain.low, domain.high, 0.11 + 0.187 * step)
                                      : first + step % count;
  }
  return values;
}

bool RunsOtherOps(const OpSchema& op) {
  return !op.subgraphs.empty() || std::ranges::any_of(op.attributes, [](const AttrSchema& each) {
    return each.type.kind == AttrType::Kind::kOp;
  });
}

}  // namespace

const std::vector<const OpSchema*>& SampledOps() {
  static const std::vector<const OpSchema*> sampled = [] {
    std::vector<const OpSchema*> schemas;
    for (const OpDef& op : AllOps()) {
      if (!RunsOtherOps(op.schema)) schemas.push_back(&op.schema);
    }
    return schemas;
  }();
  return sampled;
}

bool Draws(const OpSchema& op) { return MayDraw(op) && op.name != "onnx.Dropout"; }

Sample SampleOf(const OpSchema& op, DType dtype, int seed) {
  Call call = ListedCalls(dtype)[op.name];
  if (call.inputs.empty()) call.inputs = PlainInputs(op, dtype);
  const auto example = nlohmann::json::parse(op.example.empty() ? "{}" : op.example);
  for (const auto& [name, value] : example.items()) call.attrs.emplace(name, FromJson(value));
  for (const AttrSchema& attribute : op.attributes) {
    if (attribute.is_required)
      call.attrs.emplace(attribute.name, PlainValue(attribute.type, dtype));
  }
  // Where ONNX's ops read values, those are listed.
  const bool may_decide_shapes = !op.is_onnx() && op.shapes == OutputShapes::kFromValues;
  Sample sample{call.attrs};
  for (const Input& input : call.inputs) {
    const TensorType type{input.dtype.value_or(dtype), input.shape};
    const int64_t start = std::ssize(sample.inputs) + (may_decide_shapes ? 0 : seed);
    const bool is_drawn = input.values.empty() && type.element_count() > 0;
    const std::vector<double> values = !is_drawn      ? input.values
                                       : input.domain ? ValuesWithin(*input.domain, type, start)
                                                      : FreeValues(type, start);
    sample.inputs.push_back(Tensor::FromValues(type, ValuesOfReals(type.dtype, values)).value());
    sample.varies.push_back(is_drawn && !may_decide_shapes);
    sample.is_free.push_back(sample.varies.back() && !input.domain);
  }
  const auto is_variadic = [](const OutputSchema& output) { return IsVariadic(output.arity); };
  if (!op.is_onnx() && std::ranges::none_of(op.outputs, is_variadic)) {
    sample.output_count = op.outputs.size();
  }
  return sample;
}

}  // namespace opserve::op_reference
