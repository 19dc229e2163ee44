#include "server/import/onnx/rewrites.h"

#include <algorithm>
#include <cfloat>
#include <climits>
#include <cmath>

#include "server/import/onnx/network_writer.h"
#include "server/import/onnx/quantization.h"
#include "server/import/onnx/signal_rules.h"

namespace opserve::onnx_import {
namespace {

using Kind = Refusals::Kind;
using Proto = onnx::AttributeProto;

Attr Number(double value) { return {value}; }
Attr Text(std::string value) { return {std::move(value)}; }

// Shapes are not known yet, so what depends on them is written as ops, which compiling folds.
class Rewriter {
 public:
  Rewriter(OnnxNode node, NetworkWriter& writer) : node_(std::move(node)), writer_(writer) {}

  void Keep() { writer_.Add(node_); }

  void Constant() {
    if (node_.attributes.size() != 1) {
      return writer_.refusals().Add(Kind::kOperand, node_.op, "it needs exactly one value");
    }
    const Proto& value = *node_.attributes.begin()->second;
    const std::string& name = node_.outputs[0];
    onnx::TensorProto tensor;
    switch (value.type()) {
      case Proto::TENSOR: return writer_.AddParameter(name, value.t());
      case Proto::SPARSE_TENSOR: return writer_.AddParameter(name, value.sparse_tensor());
      case Proto::FLOAT: tensor.add_float_data(value.f()); break;
      case Proto::INT: tensor.add_int64_data(value.i()); break;
      case Proto::FLOATS: *tensor.mutable_float_data() = value.floats(); break;
      case Proto::INTS: *tensor.mutable_int64_data() = value.ints(); break;
      default: writer_.Require(onnx::TensorProto::STRING, fmt::format("tensor {:?}", name)); return;
    }
    const bool is_float = value.type() == Proto::FLOAT || value.type() == Proto::FLOATS;
    tensor.set_data_type(is_float ? onnx::TensorProto::FLOAT : onnx::TensorProto::INT64);
    if (value.type() == Proto::FLOATS) tensor.add_dims(value.floats_size());
    if (value.type() == Proto::INTS) tensor.add_dims(value.ints_size());
    writer_.AddParameter(name, tensor);
  }

  void ConstantOfShape() {
    const Proto* value = node_.Take("value");
    if (value == nullptr) return Keep();
    if (NarrowIntegerNumbered(value->t().data_type())) return ExpandScalar(value->t());
    const std::optional<Tensor> tensor = writer_.Read(value->t(), "ConstantOfShape.value");
    if (!tensor) return;
    if (tensor->type().element_count() != 1) return Refuse("value", "it must hold one element");
    const double number = tensor->ToValues()[0];
    if (IsFloat(tensor->dtype()) || std::abs(number) < 0x1p53) {
      return writer_.Add(node_, {{"value", Number(number)},
                                 {"dtype", Text(std::string(NameOf(tensor->dtype())))}});
    }
    // An attribute is a double, which would round it.
    ExpandScalar(value->t());
  }

  void ExpandScalar(const onnx::TensorProto& value) {
    const std::string scalar = writer_.Op("Reshape", {writer_.Constant(value), writer_.Ints({})});
    writer_.Add({"Expand", {scalar, x()}, node_.outputs});
  }

  template <void (*kAdd)(OnnxNode, NetworkWriter&)>
  void With() {
    kAdd(std::move(node_), writer_);
  }

  void BroadcastAtAxis() {
    const bool broadcasts = TakeInt("broadcast", 0) != 0;
    if (const Proto* axis = node_.Take("axis"); axis != nullptr && broadcasts) {
      AlignSecondInput(axis->i());
    }
    Keep();
  }

  void SlopePerChannel() {
    AlignSecondInput(1);
    Keep();
  }

  void BatchNormalization() {
    const Proto* mode = node_.Take("training_mode");
    if (mode != nullptr && mode->i() != 0) {
      return writer_.Add(node_, {{"training_mode", Number(static_cast<double>(mode->i()))}});
    }
    if (node_.outputs.size() > 1)
      return Refuse("training_mode", "it must be 1 for outputs beyond Y");
    Keep();
  }

  // Outputs beyond Y mean training, and the last two are the statistics of the batch.
  void BatchNormalizationByOutputs() {
    const bool is_training = TakeInt("is_test", 1) == 0 || node_.outputs.size() > 1;
    std::vector<std::string> outputs = node_.outputs;
    const std::vector<std::string> inputs = node_.inputs;
    const bool is_per_cell = TakeInt("spatial", 1) == 0;
    if (is_per_cell) {
      node_.inputs[0] = writer_.Op("Flatten", {x()});
      for (size_t i = 1; i < inputs.size(); ++i) node_.inputs[i] = Flat(inputs[i]);
      for (std::string& name : outputs) name = writer_.NewName(node_.op);
    }
    OnnxNode part = node_;
    part.outputs = outputs;
    part.outputs.resize(std::min<size_t>(outputs.size(), 3));
    writer_.Add(part, {{"training_mode", Number(is_training ? 1 : 0)}});
    if (outputs.size() > 3) {
      part.outputs = {"", outputs[3], outputs.size() > 4 ? outputs[4] : ""};
      writer_.Add(part, {{"training_mode", Number(1)}, {"momentum", Number(0)}});
    }
    for (size_t i = 0; is_per_cell && i < outputs.size(); ++i) {
      const std::string shape = writer_.Op("Shape", {inputs[i == 0 ? 0 : 1]});
      writer_.Add({"Reshape", {outputs[i], shape}, {node_.outputs[i]}}, {{"allowzero", Number(1)}});
    }
  }

  // It takes integers too.
  void Erf() {
    if (IsFloat(writer_.DTypeOf(x()).value_or(DType::kFloat32))) return Keep();
    const std::string real = writer_.Op("Cast", {x()}, {{"to", Text("float64")}});
    writer_.Add({"CastLike", {writer_.Op("Erf", {real}), x()}, node_.outputs});
  }

  // A negative index marks nothing.
  void OneHot() {
    const std::string indices = writer_.Op("Cast", {x()}, {{"to", Text("int64")}});
    const std::string is_negative =
        writer_.Op("Less", {indices, writer_.Reals({DType::kInt64}, {0})});
    node_.inputs[0] =
        writer_.Op("Where", {is_negative, writer_.Reals({DType::kInt64}, {0x1p62}), indices});
    Keep();
  }

  void DropoutWithRatio() {
    node_.inputs.push_back(writer_.Reals({DType::kFloat32}, {TakeFloat("ratio", 0.5)}));
    if (TakeInt("is_test", 1) == 0) node_.inputs.push_back(writer_.Reals({DType::kBool}, {1}));
    Keep();
  }

  void DropoutWithFloatMask() {
    if (node_.outputs.size() == 1 || node_.outputs[1].empty()) return DropoutWithRatio();
    const std::string mask = std::exchange(node_.outputs[1], writer_.NewName("mask"));
    DropoutWithRatio();
    writer_.Add({"CastLike", {node_.outputs[1], x()}, {mask}});
  }

  void Clip() {
    // A narrower float would round these defaults to infinities.
    const bool is_narrow = IsFloat16Bit(writer_.DTypeOf(x()).value_or(DType::kFloat32));
    for (const double bound : {TakeFloat("min", -FLT_MAX), TakeFloat("max", FLT_MAX)}) {
      is_narrow&& std::abs(bound) == FLT_MAX ? node_.inputs.push_back("") : AppendScalar(bound);
    }
    Keep();
  }

  void Pad() {
    AppendInts("pads");
    AppendScalar(TakeFloat("value", 0));
    Keep();
  }

  void Slice() {
    for (const char* name : {"starts", "ends", "axes"}) AppendInts(name);
    Keep();
  }

  void Split() {
    AppendInts("split");
    Keep();
  }

  void AxesAsInput() {
    AppendInts("axes");
    Keep();
  }

  void TopK() {
    node_.inputs.push_back(writer_.Ints({TakeInt("k", 0)}));
    Keep();
  }

  // It works on all axes from `axis` on.
  void Softmax() {
    const int64_t axis = TakeInt("axis", 1);
    axis == -1 ? Keep() : OnMatrix(axis);
  }

  void Scatter() {
    node_.op = "ScatterElements";
    Keep();
  }

  // The attribute only says whether the node may leave Y out.
  void OutputSequence() {
    node_.Take("output_sequence");
    Keep();
  }

  void RoiAlign() {
    writer_.Add(node_, {{"coordinate_transformation_mode", Text("output_half_pixel")}});
  }

  void GridSample() {
    std::string mode = TakeText("mode", "bilinear");
    if (mode == "bilinear" || mode == "bicubic") mode.erase(0, 2);
    writer_.Add(node_, {{"mode", Text(std::move(mode))}});
  }

  // Its scale and bias are per group.
  void GroupNormalization() {
    const int64_t groups = std::max<int64_t>(node_.attributes.at("num_groups")->i(), 1);
    const std::string channels =
        writer_.Op("Shape", {x()}, {{"start", Number(1)}, {"end", Number(2)}});
    const std::string per_group = writer_.Op("Div", {channels, writer_.Ints({groups})});
    for (const int i : {1, 2}) {
      const std::string column =
          writer_.Op("Reshape", {node_.inputs[i], writer_.Ints({groups, 1})});
      node_.inputs[i] = Flat(writer_.Op("Expand", {column, per_group}));
    }
    Keep();
  }

  // ONNX's body takes the variance as a difference of squares, which cancels. As in the other
  // norms, distances from the least magnitude keep equal values at 0.
  void MeanVarianceNormalization() {
    const Proto* given = node_.Take("axes");
    const std::string axes =
        given != nullptr ? writer_.Ints(given->ints()) : writer_.Ints({0, 2, 3});
    const DType wide = AccumulatorOf(writer_.DTypeOf(x()).value_or(DType::kFloat32));
    const std::string epsilon = writer_.Reals({wide}, {1e-9});
    const std::string values = writer_.Op("CastLike", {x(), epsilon});
    const std::string least = writer_.Op("ReduceMin", {writer_.Op("Abs", {values}), axes});
    const std::string pivot =
        writer_.Op("Mul", {least, writer_.Op("Sign", {writer_.Op("ReduceMax", {values, axes})})});
    const std::string distance = writer_.Op("Sub", {values, pivot});
    const std::string centred =
        writer_.Op("Sub", {distance, writer_.Op("ReduceMean", {distance, axes})});
    const std::string variance =
        writer_.Op("ReduceMean", {writer_.Op("Mul", {centred, centred}), axes});
    const std::string deviation = writer_.Op("Add", {writer_.Op("Sqrt", {variance}), epsilon});
    writer_.Add({"CastLike", {writer_.Op("Div", {centred, deviation}), x()}, node_.outputs});
  }

  void Upsample() {
    if (const Proto* scales = node_.Take("scales")) {
      node_.inputs.push_back(writer_.Reals({DType::kFloat32, {scales->floats_size()}},
                                           {scales->floats().begin(), scales->floats().end()}));
    } else if (node_.inputs.size() == 1) {
      node_.inputs.push_back(
          writer_.Reals({DType::kFloat32, {4}},
                        {1, 1, TakeFloat("height_scale", 1), TakeFloat("width_scale", 1)}));
    }
    const std::string mode = TakeText("mode", "nearest");
    ResizeFromOrigin(x(), node_.inputs[1], node_.outputs[0], mode == "bilinear" ? "linear" : mode);
  }

  // The opset leaves open how `nearest` rounds. ONNX Runtime rounds up on axes that shrink.
  void Resize() {
    const std::string mode = TakeText("mode", "nearest"), &scales = node_.inputs[1];
    if (mode != "nearest") return ResizeFromOrigin(x(), scales, node_.outputs[0], mode);
    const std::string one = writer_.Reals({DType::kFloat32}, {1}),
                      shrunk = writer_.NewName("Resize");
    ResizeFromOrigin(x(), writer_.Op("Min", {scales, one}), shrunk, mode, "ceil");
    ResizeFromOrigin(shrunk, writer_.Op("Max", {scales, one}), node_.outputs[0], mode);
  }

 private:
  const std::string& x() const { return node_.inputs[0]; }

  void Refuse(std::string_view attribute, std::string_view note) {
    writer_.refusals().Add(Kind::kAttribute, fmt::format("{}.{}", node_.op, attribute), note);
  }

  int64_t TakeInt(std::string_view name, int64_t otherwise) {
    const Proto* given = node_.Take(name);
    return given != nullptr ? given->i() : otherwise;
  }
  double TakeFloat(std::string_view name, double otherwise) {
    const Proto* given = node_.Take(name);
    return given != nullptr ? given->f() : otherwise;
  }
  std::string TakeText(std::string_view name, const char* otherwise) {
    const Proto* given = node_.Take(name);
    return given != nullptr ? given->s() : otherwise;
  }

  // Makes an attribute the next input.
  void AppendInts(std::string_view name) {
    const Proto* given = node_.Take(name);
    node_.inputs.push_back(given != nullptr ? writer_.Ints(given->ints()) : "");
  }

  void AppendScalar(double value) {
    const DType dtype = writer_.DTypeOf(x()).value_or(DType::kFloat32);
    // For an integer, a bound beyond its range is no bound.
    const bool is_no_bound = !IsFloat(dtype) && std::abs(value) == FLT_MAX;
    node_.inputs.push_back(is_no_bound ? "" : writer_.Reals({dtype}, {value}));
  }

  std::string Flat(const std::string& value) {
    return writer_.Op("Reshape", {value, writer_.Ints({-1})});
  }

  // Runs the op on its first input as a matrix, whose columns are the axes from `axis` on.
  void OnMatrix(int64_t axis) {
    const std::string shape = writer_.Op("Shape", {x()});
    node_.inputs[0] = writer_.Op("Flatten", {x()}, {{"axis", Number(axis)}});
    const std::string result = std::exchange(node_.outputs[0], writer_.NewName(node_.op));
    Keep();
    writer_.Add({"Reshape", {node_.outputs[0], shape}, {result}}, {{"allowzero", Number(1)}});
  }

  // Appends sizes of 1 to the second input, until it starts at `axis` of the first.
  void AlignSecondInput(int64_t axis) {
    if (axis < -kMaxRank || axis > kMaxRank) return Refuse("axis", "it is beyond any rank");
    const auto shape_of = [&](const std::string& value) { return writer_.Op("Shape", {value}); };
    const std::string shape = shape_of(node_.inputs[1]);
    std::string rank = writer_.Ints({-axis});
    if (axis >= 0) rank = writer_.Op("Add", {shape_of(shape_of(x())), rank});
    const std::string missing = writer_.Op("Relu", {writer_.Op("Sub", {rank, shape_of(shape)})});
    const std::string ones = writer_.Op("Expand", {writer_.Ints({1}), missing});
    const std::string aligned = writer_.Op("Concat", {shape, ones}, {{"axis", Number(0)}});
    node_.inputs[1] = writer_.Op("Reshape", {node_.inputs[1], aligned}, {{"allowzero", Number(1)}});
  }

  void ResizeFromOrigin(const std::string& input, const std::string& scales,
                        const std::string& output, const std::string& mode,
                        const char* rounding = "floor") {
    if (mode != "nearest" && mode != "linear") {
      return Refuse("mode", fmt::format("must be nearest or linear, got {:?}", mode));
    }
    writer_.Add({"Resize", {input, "", scales}, {output}},
                {{"mode", Text(mode)},
                 {"coordinate_transformation_mode", Text("asymmetric")},
                 {"nearest_mode", Text(rounding)}});
  }

  OnnxNode node_;
  NetworkWriter& writer_;
};

// For the versions of `op` below `until`. The first rule that fits is the one.
struct Rule {
  std::string_view op;
  int until;
  void (Rewriter::*rewrite)();
};

constexpr int kAlways = INT_MAX;

constexpr Rule kRules[] = {
    {"Add", 7, &Rewriter::BroadcastAtAxis},
    {"And", 7, &Rewriter::BroadcastAtAxis},
    {"BatchNormalization", 14, &Rewriter::BatchNormalizationByOutputs},
    {"BatchNormalization", kAlways, &Rewriter::BatchNormalization},
    {"Cast", kAlways, &Rewriter::With<AddCast>},
    {"CastLike", kAlways, &Rewriter::With<AddCastLike>},
    {"Clip", 11, &Rewriter::Clip},
    {"Constant", kAlways, &Rewriter::Constant},
    {"ConstantOfShape", kAlways, &Rewriter::ConstantOfShape},
    {"DequantizeLinear", kAlways, &Rewriter::With<AddDequantizeLinear>},
    {"Div", 7, &Rewriter::BroadcastAtAxis},
    {"Dropout", 10, &Rewriter::DropoutWithFloatMask},
    {"Dropout", 12, &Rewriter::DropoutWithRatio},
    {"Equal", 7, &Rewriter::BroadcastAtAxis},
    {"Erf", 13, &Rewriter::Erf},
    {"GRU", 7, &Rewriter::OutputSequence},
    {"Gemm", 7, &Rewriter::BroadcastAtAxis},
    {"Greater", 7, &Rewriter::BroadcastAtAxis},
    {"GridSample", 20, &Rewriter::GridSample},
    {"GroupNormalization", 21, &Rewriter::GroupNormalization},
    {"Hardmax", 13, &Rewriter::Softmax},
    {"LSTM", 7, &Rewriter::OutputSequence},
    {"Less", 7, &Rewriter::BroadcastAtAxis},
    {"LogSoftmax", 13, &Rewriter::Softmax},
    {"MeanVarianceNormalization", kAlways, &Rewriter::MeanVarianceNormalization},
    {"Mul", 7, &Rewriter::BroadcastAtAxis},
    {"OneHot", 11, &Rewriter::OneHot},
    {"Or", 7, &Rewriter::BroadcastAtAxis},
    {"PRelu", 7, &Rewriter::SlopePerChannel},
    {"Pad", 11, &Rewriter::Pad},
    {"Pow", 7, &Rewriter::BroadcastAtAxis},
    {"QuantizeLinear", kAlways, &Rewriter::With<AddQuantizeLinear>},
    {"RNN", 7, &Rewriter::OutputSequence},
    {"ReduceL1", 18, &Rewriter::AxesAsInput},
    {"ReduceL2", 18, &Rewriter::AxesAsInput},
    {"ReduceLogSum", 18, &Rewriter::AxesAsInput},
    {"ReduceLogSumExp", 18, &Rewriter::AxesAsInput},
    {"ReduceMax", 18, &Rewriter::AxesAsInput},
    {"ReduceMean", 18, &Rewriter::AxesAsInput},
    {"ReduceMin", 18, &Rewriter::AxesAsInput},
    {"ReduceProd", 18, &Rewriter::AxesAsInput},
    {"ReduceSum", 13, &Rewriter::AxesAsInput},
    {"ReduceSumSquare", 18, &Rewriter::AxesAsInput},
    {"Resize", 11, &Rewriter::Resize},
    {"RoiAlign", 16, &Rewriter::RoiAlign},
    {"Scatter", kAlways, &Rewriter::Scatter},
    {"Slice", 10, &Rewriter::Slice},
    {"Softmax", 13, &Rewriter::Softmax},
    {"Split", 13, &Rewriter::Split},
    {"Squeeze", 13, &Rewriter::AxesAsInput},
    {"Sub", 7, &Rewriter::BroadcastAtAxis},
    {"TopK", 10, &Rewriter::TopK},
    {"Unsqueeze", 13, &Rewriter::AxesAsInput},
    {"Upsample", kAlways, &Rewriter::Upsample},
    {"Xor", 7, &Rewriter::BroadcastAtAxis},
};

}  // namespace

bool CanRewrite(std::string_view op) {
  return HasOp(op) || std::ranges::count(kRules, op, &Rule::op) > 0;
}

void Rewrite(OnnxNode node, int version, NetworkWriter& writer) {
  if (RewriteSignalOp(node, version, writer)) return;
  const auto* rule = std::ranges::find_if(
      kRules, [&](const Rule& each) { return each.op == node.op && version < each.until; });
  std::invoke(rule != std::end(kRules) ? rule->rewrite : &Rewriter::Keep,
              Rewriter(std::move(node), writer));
}

}  // namespace opserve::onnx_import
