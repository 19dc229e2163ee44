#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/patches.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/sliding.h"

namespace opserve::ops::onnx {
namespace {

void VisitBlocksize(AttrVisitor& v, int64_t& blocksize) {
  v.Required("blocksize", blocksize, Integer{1}, "The height and the width of a block.");
}

struct DepthToSpace {
  int64_t blocksize = 1;
  std::string mode = "DCR";

  void Attrs(AttrVisitor& v) {
    VisitBlocksize(v, blocksize);
    v.Optional("mode", mode, OneOf{{"DCR", "CRD"}},
               "The channels are [row][column][depth], or with CRD [depth][row][column].");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    return ops::DepthToSpace(x, "blocksize", blocksize, /*depth_first=*/mode == "CRD");
  }
};

struct SpaceToDepth {
  int64_t blocksize = 1;

  void Attrs(AttrVisitor& v) { VisitBlocksize(v, blocksize); }
  absl::StatusOr<Expr> Lower(Expr x) const { return ops::SpaceToDepth(x, "blocksize", blocksize); }
};

struct Col2Im {
  // The patches have two axes for each.
  static constexpr int kMaxSpatialRank = kMaxRank / 2 - 1;

  SlidingAttrs sliding;

  void Attrs(AttrVisitor& v) { sliding.Visit(v); }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr input, Expr image_shape,
                             Expr block_shape) const {
    RETURN_IF_ERROR(CheckRank("input", input, 3));
    ASSIGN_OR_RETURN(const Dims sizes,
                     KnownShape(lowering, "image_shape", image_shape, input.dtype()));
    ASSIGN_OR_RETURN(const Dims block,
                     KnownShape(lowering, "block_shape", block_shape, input.dtype()));
    if (block.size() != sizes.size() || sizes.empty() || sizes.size() > kMaxSpatialRank) {
      return BadShape("image_shape and block_shape must both have 1 to {} sizes, got {} and {}",
                      kMaxSpatialRank, sizes, block);
    }
    const int64_t taps = Product(block);
    if (taps == 0 || input.dim(1) % taps != 0) {
      return BadShape("the elements of block_shape {} must divide the second size of input {}",
                      block, input.type());
    }
    const TensorType image = ImageType(input.dtype(), input.dim(0), input.dim(1) / taps, sizes);
    RETURN_IF_ERROR(ValidateType(image));
    ASSIGN_OR_RETURN(const WindowAttrs windows, sliding.For(image));
    ASSIGN_OR_RETURN(const PlacedWindow placed, windows.Place(Full(lowering, image, 0), block));
    const int64_t count = ProductOrDynamic(placed.output_sizes);
    RETURN_IF_ERROR(CheckShape("input", input, {input.dim(0), input.dim(1), count},
                               "with a column for each block"));
    if (input.is_empty()) return Full(lowering, image, 0);
    return AddPatches(input.Reshape({image.dim(0), image.dim(1), taps, count}), placed, sizes);
  }
};

}  // namespace

std::vector<OpDef> BlockOps() {
  return {
      DefineOp({"onnx.DepthToSpace",
                {"input"},
                AnyDTypes(),
                "Spreads the channels of input [N,C,H,W] over square blocks of elements."},
               DepthToSpace()),
      DefineOp(
          {"onnx.SpaceToDepth",
           {"input"},
           AnyDTypes(),
           "Moves square blocks of input [N,C,H,W] into the channels, as [row][column][depth]."},
          SpaceToDepth()),
      DefineOp({"onnx.Col2Im",
                {"input", Index("image_shape"), Index("block_shape")},
                AnyDTypes(),
                "Adds the blocks of input [N,C*taps,blocks] into an image."},
               Col2Im()),
  };
}

}  // namespace opserve::ops::onnx
