#include "server/import/onnx/quantization.h"

#include "kernels/ops/onnx/dtypes.h"
#include "server/import/onnx/tensors.h"

namespace opserve::onnx_import {
namespace {

using Kind = Refusals::Kind;

Attr NameAsAttr(DType dtype) { return {std::string(NameOf(dtype))}; }

// Keeps the lowest bits, as a cast to any integer does.
void AddNarrowingCast(const OnnxNode& node, NarrowInteger to, NetworkWriter& writer) {
  const int64_t count = int64_t{1} << to.bits;
  const auto scalar = [&](int64_t value) {
    return writer.Reals({DType::kInt64}, {static_cast<double>(value)});
  };
  const std::string lowest = scalar(IsSignedInteger(to.holder) ? -count / 2 : 0);
  const std::string whole =
      writer.Op("Cast", {node.inputs[0]}, {{"to", NameAsAttr(DType::kInt64)}});
  const std::string above = writer.Op("Mod", {writer.Op("Sub", {whole, lowest}), scalar(count)});
  writer.Add({"Cast", {writer.Op("Add", {above, lowest})}, node.outputs},
             {{"to", NameAsAttr(to.holder)}});
  writer.DeclareNarrow(node.outputs[0], to);
}

// Removes an attribute that names an element type, and gives its number. 0 means none.
int64_t TakeElementType(OnnxNode& node, std::string_view name) {
  const onnx::AttributeProto* given = node.Take(name);
  return given != nullptr ? given->i() : 0;
}

// Puts the dtype of that number, if it is one, among the attributes.
std::optional<DType> SetDType(Attrs& attrs, const OnnxNode& node, const std::string& name,
                              int64_t number, NetworkWriter& writer) {
  if (number == 0) return std::nullopt;
  const std::optional<DType> dtype = writer.Require(number, fmt::format("{}.{}", node.op, name));
  if (dtype) attrs[name] = NameAsAttr(*dtype);
  return dtype;
}

}  // namespace

void AddCast(OnnxNode node, NetworkWriter& writer) {
  const int64_t to = node.attributes.at("to")->i();
  if (const auto narrow = NarrowIntegerNumbered(to)) return AddNarrowingCast(node, *narrow, writer);
  if (writer.Require(to, "Cast.to")) writer.Add(std::move(node));
}

void AddCastLike(OnnxNode node, NetworkWriter& writer) {
  const std::optional<NarrowInteger> narrow = writer.NarrowTypeOf(node.inputs[1]);
  narrow ? AddNarrowingCast(node, *narrow, writer) : writer.Add(std::move(node));
}

void AddQuantizeLinear(OnnxNode node, NetworkWriter& writer) {
  Attrs attrs;
  SetDType(attrs, node, "precision", TakeElementType(node, "precision"), writer);
  const int64_t number = TakeElementType(node, "output_dtype");
  std::optional<NarrowInteger> narrow = NarrowIntegerNumbered(number);
  std::optional<DType> dtype = SetDType(
      attrs, node, "output_dtype", narrow ? ops::onnx::NumberOf(narrow->holder) : number, writer);
  if (node.HasInput(2)) {
    if (number != 0 && narrow != writer.NarrowTypeOf(node.inputs[2])) {
      return writer.refusals().Add(Kind::kAttribute, "QuantizeLinear.output_dtype",
                                   "it must be that of y_zero_point");
    }
    narrow = writer.NarrowTypeOf(node.inputs[2]);
    dtype = writer.DTypeOf(node.inputs[2]);
  }
  if (narrow) attrs["bits"] = {static_cast<double>(narrow->bits)};
  const std::string y = node.outputs[0];
  writer.Add(std::move(node), std::move(attrs));
  writer.DeclareDType(y, dtype.value_or(DType::kUint8));
  writer.DeclareNarrow(y, narrow);
}

void AddDequantizeLinear(OnnxNode node, NetworkWriter& writer) {
  Attrs attrs;
  std::optional<DType> dtype =
      SetDType(attrs, node, "output_dtype", TakeElementType(node, "output_dtype"), writer);
  if (!dtype) dtype = writer.DTypeOf(node.inputs[1]);
  const std::string y = node.outputs[0];
  writer.Add(std::move(node), std::move(attrs));
  writer.DeclareDType(y, dtype);
}

}  // namespace opserve::onnx_import
