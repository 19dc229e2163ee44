#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/shape.h"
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
    return ops::DepthToSpace(x, "blocksize", blocksize, /*depth_first=*/mode == "CRD");
  }
};

struct SpaceToDepth {
  int64_t blocksize = 1;

  void Attrs(AttrVisitor& v) { VisitBlocksize(v, blocksize); }
  absl::StatusOr<Expr> Lower(Expr x) const { return ops::SpaceToDepth(x, "blocksize", blocksize); }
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
