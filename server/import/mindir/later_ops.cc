// The primitives that later releases make of the same Python, in terms of those of release 2.2.

#include <algorithm>

#include "kernels/ops/attributes.h"
#include "server/import/mindir/op_call.h"

namespace opserve::mindir_import {
namespace {

using Kind = Value::Kind;

// These ops compute in the dtype of their result.
Value Operand(OpCall& call, size_t index) { return call.Cast(call[index], call.ResultDType()); }

// A view also takes a state, for the sake of ops that write in place. Those are all refused.
template <const std::string_view& kOp>
Value Renamed(OpCall& call) {
  return call.As(kOp, {call[0], call[1]});
}

template <const std::string_view& kOp>
Value Binary(OpCall& call) {
  return call.As(kOp, {Operand(call, 0), Operand(call, 1)});
}

// x and alpha * y.
template <const std::string_view& kOp>
Value Scaled(OpCall& call) {
  Value y = Operand(call, 1);
  if (!call[2].is_number() || call[2].number() != 1) y = call.Op("Mul", {y, Operand(call, 2)});
  return call.As(kOp, {Operand(call, 0), y});
}

Value Clamp(OpCall& call) {
  Value x = Operand(call, 0);
  if (!call[1].Is(Kind::kNone)) x = call.Op("Maximum", {x, Operand(call, 1)});
  return call[2].Is(Kind::kNone) ? x : call.Op("Minimum", {x, Operand(call, 2)});
}

// Of (x, axes, keep_dims), where those that are None or left out mean all axes.
template <const std::string_view& kOp>
Value Reduction(OpCall& call) {
  return call.As(kOp, {Operand(call, 0), call[1], call[2]});
}

// It gives the values first.
template <const std::string_view& kOp>
Value ExtremeWithIndex(OpCall& call) {
  const Values results = call.Items(call.As(kOp, call.arguments()));
  if (results.size() != 2) return call.Refuse("it must have two results");
  return Value::Tuple({results[1], call.Cast(results[0], DType::kInt64)});
}

template <const std::string_view& kOp>
Value IndexOfExtreme(OpCall& call) {
  const bool is_of_all = call[1].Is(Kind::kNone), keeps = call.Integer(call[2]) != 0;
  const Value x =
      is_of_all ? call.Op("onnx.Reshape", {call[0], Value::Tuple({Value::Integer(-1)})}) : call[0];
  if (is_of_all && keeps) return call.Refuse("keepdim needs a dim");
  return call.Op(kOp, {x}, {{"axis", ToAttr(call.Integer(call[1]))}, {"keepdims", ToAttr(keeps)}},
                 DType::kInt64);
}

Value CumSum(OpCall& call) { return call.As("CumSum", {Operand(call, 0), call[1]}); }

Value MatMul(OpCall& call) { return call.Op("onnx.MatMul", {call[0], call[1]}); }

Value LeakyRelu(OpCall& call) {
  if (!call[1].is_number()) return call.Refuse("its slope must be a constant");
  return call.Op("onnx.LeakyRelu", {call[0]}, {{"alpha", ToAttr(call[1].number())}});
}

Value Gelu(OpCall& call) {
  const bool is_tanh = call.Integer(call[1]) != 0;
  return call.Op("onnx.Gelu", {call[0]}, {{"approximate", {is_tanh ? "tanh" : "none"}}});
}

Value Stack(OpCall& call) { return call.As("Stack", {call[0], call[1]}); }

// Merges the axes from one to another.
Value Flatten(OpCall& call) {
  const int64_t first = call.Integer(call[1]), last = call.Integer(call[2], -1);
  const auto sizes = [&](int64_t start, int64_t end) {
    return call.Op("onnx.Shape", {call[0]}, {{"start", ToAttr(start)}, {"end", ToAttr(end)}},
                   DType::kInt64);
  };
  const int64_t after = last == -1 ? kMaxRank : last + 1;
  const Value merged = call.Op("onnx.ReduceProd", {sizes(first, after)});
  const Value shape = call.Op("onnx.Concat", {sizes(0, first), merged, sizes(after, kMaxRank)},
                              {{"axis", ToAttr(0)}});
  return call.Op("onnx.Reshape", {call[0], shape}, {{"allowzero", ToAttr(true)}});
}

Value SwapAxes(OpCall& call) {
  const std::optional<Dims> shape = call.writer().DeclaredShape(call.Input(call[0]));
  const auto rank = static_cast<int>(shape.value_or(Dims()).size());
  Dims perm = Iota(rank);
  const int64_t a = call.Integer(call[1]), b = call.Integer(call[2]);
  if (std::min(a, b) < -rank || std::max(a, b) >= rank) {
    return call.Refuse("it needs two axes of a tensor whose rank is declared");
  }
  std::swap(perm[(a + rank) % rank], perm[(b + rank) % rank]);
  return call.Op("Transpose", {call[0]}, {{"perm", ToAttr(perm)}});
}

template <int kValue>
Value FilledLike(OpCall& call) {
  return call.Op("onnx.Expand", {call.Cast(Value::Integer(kValue), call.ResultDType()),
                                 call.Op("onnx.Shape", {call[0]})});
}

Value Itself(OpCall& call) { return call[0]; }

constexpr std::string_view kAdd = "Add", kSub = "Sub", kMul = "Mul", kDiv = "Div", kPow = "Pow",
                           kFloorDiv = "FloorDiv", kMod = "FloorMod", kSum = "ReduceSum",
                           kMean = "ReduceMean", kProd = "ReduceProd", kMax = "ReduceMax",
                           kMin = "ReduceMin", kMaxWithIndex = "ArgMaxWithValue",
                           kMinWithIndex = "ArgMinWithValue", kArgMax = "onnx.ArgMax",
                           kArgMin = "onnx.ArgMin", kTranspose = "Transpose",
                           kExpandDims = "ExpandDims", kBroadcastTo = "BroadcastTo";

}  // namespace

const Rewrites& LaterRewrites() {
  static const auto& rewrites = *new Rewrites{
      {"AddExt", Scaled<kAdd>},
      {"AddScalar", Scaled<kAdd>},
      {"ArgMaxExt", IndexOfExtreme<kArgMax>},
      {"ArgMinExt", IndexOfExtreme<kArgMin>},
      {"BatchMatMulExt", MatMul},
      {"BroadcastToView", Renamed<kBroadcastTo>},
      {"ClampScalar", Clamp},
      {"ClampTensor", Clamp},
      {"Clone", Itself},
      {"Contiguous", Itself},
      {"Copy", Itself},
      {"CumsumExt", CumSum},
      {"Divs", Binary<kDiv>},
      {"DynamicBroadcastTo", Renamed<kBroadcastTo>},
      {"ExpandDimsView", Renamed<kExpandDims>},
      {"FlattenExt", Flatten},
      {"FloorDivScalar", Binary<kFloorDiv>},
      {"GeluExt", Gelu},
      {"LeakyReLUExt", LeakyRelu},
      {"MatMulExt", MatMul},
      {"Max", Reduction<kMax>},
      {"MaxDim", ExtremeWithIndex<kMaxWithIndex>},
      {"MeanExt", Reduction<kMean>},
      {"Min", Reduction<kMin>},
      {"MinDim", ExtremeWithIndex<kMinWithIndex>},
      {"Mm", MatMul},
      {"Muls", Binary<kMul>},
      {"OnesLikeExt", FilledLike<1>},
      {"PowScalarTensor", Binary<kPow>},
      {"PowTensorScalar", Binary<kPow>},
      {"ProdExt", Reduction<kProd>},
      {"RemainderScalarTensor", Binary<kMod>},
      {"RemainderTensorScalar", Binary<kMod>},
      {"RemainderTensorTensor", Binary<kMod>},
      {"StackExt", Stack},
      {"SubExt", Scaled<kSub>},
      {"SubScalar", Scaled<kSub>},
      {"SumExt", Reduction<kSum>},
      {"TransposeExtView", SwapAxes},
      {"TransposeView", Renamed<kTranspose>},
      {"ZerosLikeExt", FilledLike<0>},
  };
  return rewrites;
}

}  // namespace opserve::mindir_import
