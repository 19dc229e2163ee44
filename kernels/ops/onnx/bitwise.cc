// Ops on the bits of numbers.

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/bits.h"
#include "kernels/ops/onnx/dtypes.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

struct Bitwise {
  Opcode opcode;

  Expr Lower(Expr a, Expr b) const { return a.Apply(opcode, b); }
};

struct BitShift {
  std::string direction = "LEFT";

  void Attrs(AttrVisitor& v) {
    v.Required("direction", direction, OneOf{{"LEFT", "RIGHT"}}, "Which way the bits move.");
  }
  Expr Lower(Expr x, Expr y) const {
    return x.Apply(direction == "LEFT" ? Opcode::kShiftLeft : Opcode::kShiftRight, y);
  }
};

struct BitCast {
  DType to = DType::kFloat32;

  void Attrs(AttrVisitor& v) { v.Required("to", to, NumberedDType(), "The result's dtype."); }
  absl::StatusOr<Expr> Lower(Expr input) const {
    if (ByteSize(to) == ByteSize(input.dtype())) return ops::BitCast(input, to);
    return BadAttribute("to", "must have the {} bits of {}, got {}", BitsOf(input), input.dtype(),
                        to);
  }
};

}  // namespace

std::vector<OpDef> BitwiseOps() {
  using enum DType;
  std::vector<DType> integers = NumberDTypes();
  std::erase_if(integers, IsFloat);
  const auto binary = [&](std::string_view name, std::string_view doc, Opcode opcode) {
    return DefineOp({name, {"A", "B"}, integers, doc, Family::kElementwise}, Bitwise{opcode});
  };
  return {
      binary("onnx.BitwiseAnd", "A & B, broadcast.", Opcode::kBitAnd),
      binary("onnx.BitwiseOr", "A | B, broadcast.", Opcode::kBitOr),
      binary("onnx.BitwiseXor", "A ^ B, broadcast.", Opcode::kBitXor),
      DefineUnary("onnx.BitwiseNot", integers, "Flips each bit.", Complement),
      DefineOp({"onnx.BitShift",
                {"X", "Y"},
                {kUint8, kUint16, kUint32, kUint64},
                "X shifted by Y bits, broadcast. Too large a Y gives 0.",
                Family::kElementwise,
                {0, 7, Domain::Edges::kNone}},
               BitShift()),
      DefineOp({"onnx.BitCast",
                {Exact("input", AnyDTypes())},
                AnyDTypes(),
                "The same bits in another dtype of the same size."},
               BitCast()),
  };
}

}  // namespace opserve::ops::onnx
