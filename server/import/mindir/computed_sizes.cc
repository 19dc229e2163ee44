// Under dynamic sizes, a shape that our op takes as an attribute may be computed. The `onnx.` ops
// read it from a tensor.

#include <absl/strings/match.h>

#include <algorithm>

#include "kernels/ops/attributes.h"
#include "server/import/mindir/op_call.h"

namespace opserve::mindir_import {
namespace {

using Kind = Value::Kind;

Value Int(int64_t value) { return Value::Integer(value); }
Value Vector(OpCall& call, const Value& sizes) { return call.Cast(sizes, DType::kInt64); }
Value VectorOf(OpCall& call, Values items) { return Vector(call, Value::Tuple(std::move(items))); }
Value Join(OpCall& call, const Values& vectors) {
  return call.Op("onnx.Concat", vectors, {{"axis", ToAttr(0)}});
}
Value Sizes(OpCall& call, const Value& x, int64_t start = 0, int64_t end = kMaxRank) {
  return call.Op("onnx.Shape", {x}, {{"start", ToAttr(start)}, {"end", ToAttr(end)}},
                 DType::kInt64);
}

// Axes of size 1 go before those of x, until it has one for each of `sizes`.
Value WithRankOf(OpCall& call, const Value& x, const Value& sizes) {
  const Value ones = call.Op("onnx.Expand", {Int(1), Sizes(call, sizes)});
  return call.Op("onnx.Expand", {x, ones});
}

Value Reshape(OpCall& call) {
  return call.Op("onnx.Reshape", {call[0], Vector(call, call[1])}, {{"allowzero", ToAttr(true)}});
}

// A size of -1 keeps that of x, as 1 does.
Value BroadcastTo(OpCall& call) {
  return call.Op("onnx.Expand", {call[0], call.Op("Abs", {Vector(call, call[1])})});
}

// Whichever of x's rank and the multiples is shorter gets ones before it.
Value Tile(OpCall& call) {
  const Value multiples = Vector(call, call[1]), x = WithRankOf(call, call[0], multiples);
  const Value missing = call.Op("Sub", {Sizes(call, Sizes(call, x)), Sizes(call, multiples)});
  return call.Op("onnx.Tile",
                 {x, Join(call, {call.Op("onnx.Expand", {Int(1), missing}), multiples})});
}

Value Filled(OpCall& call, const Value& value, const Value& shape) {
  const Value sizes = call.Op("onnx.Reshape", {Vector(call, shape), VectorOf(call, {Int(-1)})});
  return call.Op("onnx.Expand", {call.Cast(value, call.ResultDType()), sizes});
}

// A size of -1 reaches the end.
Value Slice(OpCall& call) {
  const Value begin = Vector(call, call[1]), size = Vector(call, call[2]);
  const Value is_open = call.Op("onnx.Equal", {size, Int(-1)}, {}, DType::kBool);
  const Value end =
      call.Op("onnx.Where", {is_open, Sizes(call, call[0]), call.Op("Add", {begin, size})}, {},
              DType::kInt64);
  return call.Op("onnx.Slice", {call[0], begin, end});
}

// Each entry is applied in turn. Those after an ellipsis go from the last, on negative axes.
Value StridedSlice(OpCall& call) {
  const Values begins = call.Items(call[1]), ends = call.Items(call[2]),
               steps = call.Items(call[3]);
  const auto count = std::ssize(begins);
  if (ends.size() != begins.size() || steps.size() != begins.size() || count > kMaxRank) {
    return call.Refuse("it needs a begin, an end and a stride for each axis");
  }
  const auto mask = [&](size_t index, std::string_view name) {
    return [bits = call.Integer(call.ArgumentOr(index, name))](int64_t i) {
      return (bits >> i & 1) != 0;
    };
  };
  const auto from_start = mask(4, "begin_mask"), to_end = mask(5, "end_mask"),
             is_ellipsis = mask(6, "ellipsis_mask"), is_new = mask(7, "new_axis_mask"),
             is_index = mask(8, "shrink_axis_mask");
  Value x = call[0];
  // Returns whether the entry leaves an axis.
  const auto apply = [&](int64_t i, int64_t axis) {
    const Value axes = VectorOf(call, {Int(axis)});
    if (is_new(i)) {
      x = call.Op("onnx.Unsqueeze", {x, axes});
    } else if (is_index(i)) {
      x = call.Op("onnx.Gather", {x, call.Cast(begins[i], DType::kInt64)},
                  {{"axis", ToAttr(axis)}});
      return false;
    } else {
      const bool is_backward = (from_start(i) || to_end(i)) && call.Integer(steps[i]) < 0;
      const Value begin = from_start(i) ? Int(is_backward ? -1 : 0) : begins[i];
      const Value end = to_end(i) ? Int(is_backward ? INT64_MIN : INT64_MAX) : ends[i];
      x = call.Op("onnx.Slice", {x, VectorOf(call, {begin}), VectorOf(call, {end}), axes,
                                 VectorOf(call, {steps[i]})});
    }
    return true;
  };
  int64_t next = 0;
  for (int64_t axis = 0; next < count && !is_ellipsis(next); ++next)
    axis += apply(next, axis) ? 1 : 0;
  for (int64_t axis = -1, i = count - 1; i > next; --i) axis -= apply(i, axis) ? 1 : 0;
  return x;
}

Value Resize(OpCall& call) {
  const bool is_linear = absl::StrContains(call.op(), "Bilinear");
  const bool aligns = call.Integer(call.ArgumentOr(2, "align_corners")) != 0;
  const bool centers = call.Integer(call.ArgumentOr(3, "half_pixel_centers")) != 0;
  const Value sizes = Join(call, {Sizes(call, call[0], 0, 2), Vector(call, call[1])});
  const Value left_out = Value::Symbol(call.writer().LeftOut());
  return call.Op("onnx.Resize", {call[0], left_out, left_out, sizes},
                 {{"mode", {is_linear ? "linear" : "nearest"}},
                  {"nearest_mode", {aligns || centers ? "round_prefer_ceil" : "floor"}},
                  {"coordinate_transformation_mode",
                   {aligns    ? "align_corners"
                    : centers ? "half_pixel"
                              : "asymmetric"}}});
}

// Computes all that the kernel reaches, and then crops or pads that to the sizes.
Value ConvTranspose(OpCall& call) {
  OpCall::Attributes uncropped = call.attributes();
  uncropped["pad_mode"] = Value::Text("pad");
  uncropped["pad"] = Int(0);
  uncropped.erase("pad_list");
  const Value all = call.As("Conv2DTranspose", {call[0], call[1]}, uncropped);
  const Value growth = call.Op("Sub", {Vector(call, call[2]), Sizes(call, all)});
  const auto is_mode = [mode = call.Attribute("pad_mode")](std::string_view name, int64_t number) {
    return mode.Is(Kind::kText) ? absl::EqualsIgnoreCase(mode.text(), name)
                                : mode.HasFormOf(Int(number));
  };
  Value before = VectorOf(call, Values(4, Int(0)));
  if (is_mode("same", 1)) {
    before = call.Op("Div", {call.Op("Minimum", {growth, Int(0)}), Int(2)});
  } else if (is_mode("pad", 0)) {
    const Values pads = call.Items(call.Attribute("pad"));
    if (pads.size() != 4) return call.Refuse("it needs four amounts of padding");
    before = call.Op("Neg", {VectorOf(call, {Int(0), Int(0), pads[0], pads[2]})});
  }
  if (call.Attribute("format").HasFormOf(Value::Text("NHWC"))) {
    return call.Refuse("with NHWC its sizes must be constants");
  }
  return call.Op("onnx.Pad", {all, Join(call, {before, call.Op("Sub", {growth, before})})});
}

Value TopK(OpCall& call) {
  NetworkWriter& writer = call.writer();
  const Value k = call.Op("onnx.Reshape", {Vector(call, call[1]), VectorOf(call, {Int(1)})});
  const std::string values = writer.NewName("TopK"), indices = writer.NewName("TopK");
  writer.Add({"onnx.TopK", {call.Input(call[0]), k.text()}, {values, indices}});
  return Value::Tuple({Value::Symbol(values), call.Cast(Value::Symbol(indices), DType::kInt32)});
}

}  // namespace

const Rewrites& ComputedSizeRewrites() {
  static const auto& rewrites = *new Rewrites{
      {"BroadcastTo", BroadcastTo},
      {"Conv2DBackpropInput", ConvTranspose},
      {"Conv2DTranspose", ConvTranspose},
      {"Fill", [](OpCall& call) { return Filled(call, call[2], call[1]); }},
      {"FillV2", [](OpCall& call) { return Filled(call, call[1], call[0]); }},
      {"Ones", [](OpCall& call) { return Filled(call, Int(1), call[0]); }},
      {"Reshape", Reshape},
      {"ResizeBilinearV2", Resize},
      {"ResizeNearestNeighbor", Resize},
      {"ResizeNearestNeighborV2", Resize},
      {"Slice", Slice},
      {"StridedSlice", StridedSlice},
      {"Tile", Tile},
      {"TopK", TopK},
      {"Zeros", [](OpCall& call) { return Filled(call, Int(0), call[0]); }},
  };
  return rewrites;
}

}  // namespace opserve::mindir_import
