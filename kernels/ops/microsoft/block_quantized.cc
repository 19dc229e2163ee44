// Ops on weights of a few bits, which have a scale and a zero point for each block.

#include <bit>

#include "kernels/ir/composites.h"
#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/microsoft/families.h"
#include "kernels/ops/onnx/quantized.h"

namespace opserve::ops::microsoft {
namespace {

using enum DType;
using OptionalExpr = std::optional<Expr>;

absl::Status CheckProduct(Expr a, int64_t k, int64_t n) {
  RETURN_IF_ERROR(CheckRank("A", a, 1, kMaxRank));
  RETURN_IF_ERROR(CheckShape("A", a, a.type().WithDim(-1, k).shape, "with K columns"));
  return CheckSizeFits(a.type().WithDim(-1, n));
}

// `weights` are [N,K].
Expr TimesColumns(Expr a, Expr weights) {
  return MatMul(a.rank() == 1 ? a.AlongAxis(1, 2) : a, weights.Cast(a.dtype()).Transpose({1, 0}))
      .Reshape(a.type().WithDim(-1, weights.dim(0)).shape);
}

struct Blocks {
  int64_t bits = 4, size = 128;

  void VisitBits(AttrVisitor& v) {
    v.Optional("bits", bits, Integer{2, 8},
               "Of each weight: 2, 4 or 8. The first of a byte is in its lowest bits.");
  }
  absl::Status Check() const {
    for (const auto& [name, value] : {std::pair("bits", bits), std::pair("block_size", size)}) {
      if (std::has_single_bit(static_cast<uint64_t>(value))) continue;
      return BadAttribute(name, "must be a power of 2, got {}", value);
    }
    return absl::OkStatus();
  }

  int64_t BytesFor(int64_t count) const { return CeilDiv(count * bits, 8); }

  Expr Middle(Builder& builder) const { return Full(builder, {kUint8, {}}, 1 << (bits - 1)); }

  // With the shape of the scales. If there are none, a scalar in the middle of the range.
  Expr UnpackZeroPoints(const OptionalExpr& bytes, Expr scales) const {
    if (!bytes) return Middle(scales.builder());
    return UnpackBits(*bytes, bits).Slice(scales.rank() - 1, 0, scales.dim(-1));
  }

  // The operands are those of composites::kBlockQuantizedMatMul, in any float dtype.
  Expr MatMul(Expr a, Expr codes, const Quantization& by, bool may_round) const {
    const auto body = [*this](Builder& builder, std::span<const Value> inputs) {
      const Expr x(builder, inputs[0]), steps = UnpackBits({builder, inputs[1]}, bits);
      const Expr zeros = inputs.size() > 3 ? Expr(builder, inputs[3]) : Middle(builder);
      const Expr weights = InBlocks(steps, {{builder, inputs[2]}, zeros}, 1, size, Dequantize);
      return Values{TimesColumns(x, weights.Slice(1, 0, x.dim(-1))).value()};
    };
    Values inputs = {a.value(), codes.value(), by.scale.value()};
    if (by.zero_point) inputs.push_back(by.zero_point->Cast(AccumulatorOf(a.dtype())).value());
    if (a.dtype() != kFloat32) return a.Wrap(body(a.builder(), inputs)[0]);
    prim::Composite composite{
        std::string(composites::kBlockQuantizedMatMul),
        {static_cast<double>(bits), static_cast<double>(size), may_round ? 1.0 : 0.0},
        body,
        /*is_rowwise=*/true};
    return a.Wrap(
        a.builder().Add(std::move(composite), inputs, a.type().WithDim(-1, codes.dim(0))));
  }
};

// Older models have these flat.
absl::StatusOr<Expr> AsMatrix(std::string_view name, Expr x, int64_t rows, int64_t columns) {
  if (x.count() == rows * columns) return x.Reshape({rows, columns});
  return BadShape("{} must hold {} values for each of the N={} columns, got {}", name, columns,
                  rows, x.type());
}

struct MatMulNBits {
  Blocks blocks;
  int64_t k = 0, n = 0, accuracy_level = 0;

  void Attrs(AttrVisitor& v) {
    v.Required("K", k, Integer{1}, "The rows of the matrix.");
    v.Required("N", n, Integer{1}, "The columns of the matrix.");
    blocks.VisitBits(v);
    v.Required("block_size", blocks.size, Integer{16}, "How many of a column share a scale.");
    v.Optional("accuracy_level", accuracy_level, Integer{0, 4},
               "The least accuracy that A may have. At 4, it may be rounded to 16 bits of the "
               "largest value in each block. Otherwise it keeps its own.");
  }
  absl::Status Check() const { return blocks.Check(); }

  absl::StatusOr<Expr> Product(Expr a, Expr b, Expr scales, OptionalExpr zero_points,
                               OptionalExpr g_idx) const {
    const int64_t count = CeilDiv(k, blocks.size), padded = count * blocks.size;
    ASSIGN_OR_RETURN(b, AsMatrix("B", b, n, blocks.BytesFor(padded)));
    ASSIGN_OR_RETURN(scales, AsMatrix("scales", scales, n, count));
    if (zero_points) {
      const bool are_floats = IsFloat(zero_points->dtype());
      ASSIGN_OR_RETURN(zero_points, AsMatrix("zero_points", *zero_points, n,
                                             are_floats ? count : blocks.BytesFor(count)));
      if (!are_floats) zero_points = blocks.UnpackZeroPoints(zero_points, scales);
    }
    if (!g_idx) return blocks.MatMul(a, b, {scales, zero_points}, accuracy_level == 4);
    if (g_idx->shape() != Dims{padded}) {
      RETURN_IF_ERROR(CheckShape("g_idx", *g_idx, {k}, "a block for each row"));
    }
    const Expr groups = g_idx->Slice(0, 0, k);
    const Expr zeros = zero_points ? zero_points->Gather(groups, 1) : blocks.Middle(a.builder());
    return TimesColumns(a, Dequantize(UnpackBits(b, blocks.bits).Slice(1, 0, k),
                                      {scales.Gather(groups, 1), zeros}));
  }

  absl::StatusOr<Expr> Lower(Expr a, Expr b, Expr scales, OptionalExpr zero_points,
                             OptionalExpr g_idx, OptionalExpr bias) const {
    RETURN_IF_ERROR(CheckProduct(a, k, n));
    if (bias) RETURN_IF_ERROR(CheckShape("bias", *bias, {n}, "N"));
    ASSIGN_OR_RETURN(const Expr y, Product(a, b, scales, zero_points, g_idx));
    return bias ? y + *bias : y;
  }
};

// What each code of bitsandbytes' two 4-bit floats stands for: FP4, then NF4.
constexpr double kBnb4Values[2][16] = {
    {0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25, -0.0, -1.0 / 192, -2.0 / 3, -1,
     -1.0 / 3, -0.5, -1.0 / 6, -0.25},
    {-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0, 0.0795803,
     0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1}};

struct MatMulBnb4 {
  Blocks blocks;
  int64_t k = 0, n = 0, quant_type = 0;

  void Attrs(AttrVisitor& v) {
    v.Required("K", k, Integer{1}, "The rows of the matrix.");
    v.Required("N", n, Integer{1}, "The columns of the matrix.");
    v.Required("block_size", blocks.size, Integer{16}, "How many weights share a scale.");
    v.Required("quant_type", quant_type, Integer{0, 1}, "0 for FP4, and 1 for NF4.");
  }
  absl::Status Check() const { return blocks.Check(); }

  absl::StatusOr<Expr> Lower(Expr a, Expr b, Expr absmax) const {
    RETURN_IF_ERROR(CheckProduct(a, k, n));
    RETURN_IF_ERROR(CheckSizeFits({kFloat64, {n, k}}));
    const int64_t count = n * k, bytes = blocks.BytesFor(count);
    RETURN_IF_ERROR(CheckShape("B", b, {bytes}, "a byte for two weights"));
    RETURN_IF_ERROR(
        CheckShape("absmax", absmax, {CeilDiv(count, blocks.size)}, "a value for each block"));
    // The first of a byte's codes is in its highest bits.
    const Expr swapped = b / 16 + b * 16;
    const Expr codes = UnpackBits(swapped, blocks.bits).Slice(0, 0, count).Cast(kInt32);
    const Expr values =
        Vector(a.builder(), AccumulatorOf(a.dtype()), kBnb4Values[quant_type]).Gather(codes, 0);
    const Expr weights = InBlocks(values, {absmax.Widen()}, 0, blocks.size,
                                  [](Expr x, const Quantization& by) { return x * by.scale; });
    return TimesColumns(a, weights.Reshape({n, k}));
  }
};

struct GatherBlockQuantized {
  Blocks blocks;
  int64_t gather_axis = 0, quantize_axis = 1;
  bool packed = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("gather_axis", gather_axis, Integer(), "The axis that the indices replace.");
    v.Optional("quantize_axis", quantize_axis, Integer(), "The axis along which blocks lie.");
    blocks.VisitBits(v);
    v.Optional("block_size", blocks.size, Integer{16}, "How many weights share a scale.");
    v.Optional("packed", packed, Flag(),
               "Whether uint8 data and zero points are packed along the last axis. If not, as for "
               "int8, each element is one number, and the default zero point is 0.");
  }
  absl::Status Check() const { return blocks.Check(); }

  absl::StatusOr<Expr> Lower(Expr data, Expr indices, Expr scales, OptionalExpr zero_points) const {
    ASSIGN_OR_RETURN(const int gathered, ResolveAxis("gather_axis", gather_axis, data));
    ASSIGN_OR_RETURN(int quantized, ResolveAxis("quantize_axis", quantize_axis, data));
    const bool is_packed = packed && data.dtype() == kUint8;
    if (is_packed && quantized != data.rank() - 1) {
      return BadAttribute("quantize_axis", "must be the last axis of packed data {}, got {}",
                          data.type(), quantize_axis);
    }
    const int64_t size = data.dim(quantized) * (is_packed ? 8 / blocks.bits : 1);
    TensorType per_block = data.type().WithDim(quantized, CeilDiv(size, blocks.size));
    RETURN_IF_ERROR(CheckShape("scales", scales, per_block.shape, "a value for each block"));
    if (is_packed) per_block.shape.back() = blocks.BytesFor(per_block.dim(-1));
    if (zero_points) {
      RETURN_IF_ERROR(
          CheckShape("zero_points", *zero_points, per_block.shape, "a number for each block"));
    }

    // Gathering first leaves the table as small as it is.
    const bool gathers_first = gathered != quantized;
    if (gathers_first) {
      ASSIGN_OR_RETURN(data, Gather(data, indices, gathered));
      RETURN_IF_ERROR(ValidateType(data.type()));
      scales = scales.Gather(indices, gathered);
      if (zero_points) zero_points = zero_points->Gather(indices, gathered);
      if (quantized > gathered) quantized += indices.rank() - 1;
    }
    if (is_packed) {
      data = UnpackBits(data, blocks.bits);
      zero_points = blocks.UnpackZeroPoints(zero_points, scales);
    }
    const Expr y = InBlocks(data, {scales, zero_points}, quantized, blocks.size, Dequantize)
                       .Cast(scales.dtype());
    return gathers_first ? y : Gather(y, indices, gathered);
  }
};

}  // namespace

std::vector<OpDef> BlockQuantizedOps() {
  std::vector<DType> zero_dtypes = FloatDTypes();
  zero_dtypes.insert(zero_dtypes.begin(), kUint8);
  constexpr Domain kAnyByte{0, UINT8_MAX, Domain::Edges::kNone};
  return {
      DefineOp({.name = "onnx.microsoft.MatMulNBits",
                .inputs = {Shaped("A", "*9"), Within(Shaped(Exact("B", {kUint8}), "718"), kAnyByte),
                           Shaped("scales", "71"),
                           Optional(Shaped(Exact("zero_points", zero_dtypes), "71")),
                           Optional(Indexing(Shaped(Exact("g_idx", {kInt32}), "9"), '1')),
                           Optional(Shaped("bias", "7"))},
                .dtypes = FloatDTypes(),
                .doc = "A times a [K,N] matrix, whose columns are packed in B [N,blocks,bytes], "
                       "plus the bias. Zero points are packed likewise, or floats, or by default "
                       "the middle of the range. g_idx gives each row the scales of another block.",
                .domain = kSmall,
                .fails_on_data = true,
                .example = R"({"K": 9, "N": 7, "block_size": 16})"},
               MatMulNBits()),
      DefineOp({.name = "onnx.microsoft.MatMulBnb4",
                .inputs = {Shaped("A", "*9"), Within(Shaped(Exact("B", {kUint8}), "9"), kAnyByte),
                           Shaped("absmax", "2")},
                .dtypes = FloatDTypes(),
                .doc = "A times a [K,N] matrix of 4-bit floats, whose columns lie end to end in B. "
                       "Each block of that vector is scaled by its absmax.",
                .domain = kSmall,
                .example = R"({"K": 9, "N": 2, "block_size": 16, "quant_type": 1})"},
               MatMulBnb4()),
      DefineOp({.name = "onnx.microsoft.GatherBlockQuantized",
                .inputs = {Shaped("data", "V7"), Indexing(Shaped(Index("indices"), "*"), 'V'),
                           onnx::Scale("scales", "V1", {kFloat16, kBFloat16, kFloat32}),
                           Optional(Shaped("zero_points", "V1"))},
                .dtypes = ByteDTypes(),
                .doc = "onnx.Gather of data that is quantised in blocks. With packed data, the "
                       "default zero point is the middle of the range.",
                .fails_on_data = true},
               GatherBlockQuantized()),
  };
}

}  // namespace opserve::ops::microsoft
