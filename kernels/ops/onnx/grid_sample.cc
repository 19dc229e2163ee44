#include "kernels/ops/lib/grid_sample.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/sliding.h"

namespace opserve::ops::onnx {
namespace {

struct GridSample : GridSampling {
  GridSample() : GridSampling{"linear"} {}

  void Attrs(AttrVisitor& v) {
    v.Optional("mode", mode, OneOf{{"linear", "nearest", "cubic"}}, "How to interpolate.");
    v.Optional("padding_mode", padding_mode, OneOf{{"zeros", "border", "reflection"}},
               "What the elements outside X hold.");
    v.Optional("align_corners", align_corners, Flag(),
               "Whether -1 and 1 are the centres of the outer elements, or else their far edges.");
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr grid) const {
    RETURN_IF_ERROR(CheckImage("X", x));
    if (x.dtype() == DType::kBool && mode != "nearest") {
      return BadAttribute("mode", "must be nearest for X {}, got {}", x.type(), mode);
    }
    return Sample(x, grid);
  }
};

}  // namespace

std::vector<OpDef> GridSampleOps() {
  return {
      DefineOp({"onnx.GridSample",
                {"X", Exact("grid", FloatDTypes())},
                AnyDTypes(),
                "Samples X [N,C,...] at the points of grid [N,...,axes], whose coordinates span -1 "
                "to 1, last axis first. Interpolated integers truncate and saturate."},
               GridSample()),
  };
}

}  // namespace opserve::ops::onnx
