#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/onnx/families.h"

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
    RETURN_IF_ERROR(CheckRank("input", x, 4));
    const int64_t n = x.dim(0), height = x.dim(2), width = x.dim(3), side = blocksize;
    if (x.dim(1) % (side * side) != 0) {
      return BadAttribute("blocksize", "squared must divide the channels of input {}, got {}",
                          x.type(), side);
    }
    const int64_t depth = x.dim(1) / (side * side);
    RETURN_IF_ERROR(CheckSizeFits({x.dtype(), {n, depth, height, side, width, side}}));
    const Expr blocks =
        mode == "DCR"
            ? x.Reshape({n, side, side, depth, height, width}).Transpose({0, 3, 4, 1, 5, 2})
            : x.Reshape({n, depth, side, side, height, width}).Transpose({0, 1, 4, 2, 5, 3});
    return blocks.Reshape({n, depth, height * side, width * side});
  }
};

struct SpaceToDepth {
  int64_t blocksize = 1;

  void Attrs(AttrVisitor& v) { VisitBlocksize(v, blocksize); }
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("input", x, 4));
    const int64_t n = x.dim(0), depth = x.dim(1), side = blocksize;
    if (x.dim(2) % side != 0 || x.dim(3) % side != 0) {
      return BadAttribute("blocksize", "must divide the height and the width of input {}, got {}",
                          x.type(), side);
    }
    const int64_t height = x.dim(2) / side, width = x.dim(3) / side;
    const TensorType blocks{x.dtype(), {n, depth, height, side, width, side}};
    RETURN_IF_ERROR(CheckSizeFits(blocks));
    return x.Reshape(blocks.shape)
        .Transpose({0, 3, 5, 1, 2, 4})
        .Reshape({n, side * side * depth, height, width});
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
  };
}

}  // namespace opserve::ops::onnx
