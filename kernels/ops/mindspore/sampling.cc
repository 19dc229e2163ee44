// Ops that read an image at positions which are data, and their gradients.

#include "kernels/ops/lib/sampling.h"

#include <array>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/grid_sample.h"
#include "kernels/ops/lib/roi_align.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;

void VisitAlignCorners(AttrVisitor& v, bool& align_corners) {
  v.Optional("align_corners", align_corners, Boolean(),
             "Whether -1 and 1 are the centres of the outer elements, or else their far edges.");
}

struct GridSampler {
  int rank;
  GridSampling sampling{"bilinear"};

  void Attrs(AttrVisitor& v) {
    v.Optional("interpolation_mode", sampling.mode, OneOf{{"bilinear", "nearest"}},
               "How to interpolate.");
    v.Optional("padding_mode", sampling.padding_mode, OneOf{{"zeros", "border", "reflection"}},
               "What the elements outside the image hold.");
    VisitAlignCorners(v, sampling.align_corners);
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr grid) const {
    RETURN_IF_ERROR(CheckImage("input_x", x, rank));
    return sampling.Sample(x, grid);
  }
};

struct GridSamplerGrad : GridSampler {
  absl::StatusOr<Exprs> Lower(Expr grad, Expr x, Expr grid) const {
    const auto sample = [&](std::span<const Expr> at) {
      return GridSampler::Lower(at[0].Widen(), at[1].Widen());
    };
    return Pullbacks(sample, std::array{x, grid}, "grad", grad);
  }
};

struct AffineGrid {
  Dims output_size;
  bool align_corners = false;

  void Attrs(AttrVisitor& v) {
    v.Required("output_size", output_size, Integers{{1}}, "The shape [N,C,H,W] or [N,C,D,H,W].");
    VisitAlignCorners(v, align_corners);
  }
  absl::Status Check() const {
    if (rank() == 2 || rank() == 3) return absl::OkStatus();
    return BadAttribute("output_size", "must hold 4 or 5 sizes, got {}", output_size);
  }

  int rank() const { return static_cast<int>(output_size.size()) - 2; }
  Dims ThetaShape() const { return {output_size[0], rank(), rank() + 1}; }

  absl::StatusOr<Expr> Lower(Expr theta) const {
    RETURN_IF_ERROR(CheckShape("theta", theta, ThetaShape(), "a matrix for each image"));
    Dims shape(output_size.begin() + 1, output_size.end()), column(rank() + 2, 1);
    shape.front() = column.front() = output_size[0];
    shape.push_back(column.back() = rank());
    RETURN_IF_ERROR(ValidateType({theta.dtype(), shape}));
    const auto column_of = [&](int index) {
      return theta.Widen().Slice(2, index, 1).Reshape(column);
    };
    Expr grid = column_of(rank());
    for (int axis = 1; axis <= rank(); ++axis) {
      const int64_t size = shape[axis], width = align_corners && size > 1 ? size - 1 : size;
      const Expr steps = (Arange(theta.builder(), size) * 2 - (size - 1)).Cast(grid.dtype());
      grid = grid + column_of(rank() - axis) * (steps / width).AlongAxis(axis, rank() + 2);
    }
    return grid.Cast(theta.dtype());
  }
};

struct AffineGridGrad : AffineGrid {
  absl::StatusOr<Expr> Lower(Expr dy) const {
    ASSIGN_OR_RETURN(const Expr theta, StandIn(dy, ThetaShape()));
    return Pullback([&](Expr at) { return AffineGrid::Lower(at); }, theta, "y_grad", dy);
  }
};

struct Cropping {
  std::string method = "bilinear";
  double extrapolation_value = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("method", method, OneOf{{"bilinear", "bilinear_v2", "nearest"}},
               "How to interpolate. The first two are alike.");
  }

  // [boxes,count], along the height or the width.
  static Expr Positions(Expr boxes, int axis, int64_t size, int64_t count) {
    const Expr start = boxes.Slice(1, axis, 1), end = boxes.Slice(1, 2 + axis, 1);
    if (count == 1) return (start + end) * 0.5 * (size - 1);
    const Expr steps = Arange(boxes.builder(), count).Cast(boxes.dtype());
    return start * (size - 1) + steps * ((end - start) * (size - 1) / (count - 1));
  }

  Taps TapsAt(Expr positions) const {
    if (method == "nearest") {
      return {(positions + 0.5).Apply(kFloor), positions.Scalar(1).Broadcast(positions.shape())};
    }
    // As in MindSpore, both taps of a whole position read one element, so it has no slope.
    const Taps taps = Filter().Around(positions, 3);
    return {Min(taps.elements, Ceil(positions)), taps.weights};
  }

  // In the accumulator's dtype of the boxes.
  absl::StatusOr<Expr> Crop(Expr x, Expr boxes, Expr box_index, const Dims& sizes) const {
    RETURN_IF_ERROR(CheckImage("the image", x, 2));
    RETURN_IF_ERROR(CheckRank("boxes", boxes, 2));
    const int64_t count = boxes.dim(0);
    RETURN_IF_ERROR(CheckShape("boxes", boxes, {count, 4}, "y, x, y and x for each box"));
    RETURN_IF_ERROR(CheckShape("box_index", box_index, {count}, "one for each box"));
    RETURN_IF_ERROR(ValidateType({DType::kFloat64, {count, sizes[0], sizes[1], x.dim(3)}}));
    boxes = boxes.Widen();
    std::vector<Taps> taps;
    Expr is_inside = boxes.Scalar(1);
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t size = x.dim(1 + axis);
      const Expr positions =
          Positions(boxes, axis, size, sizes[axis])
              .Reshape({count, axis == 0 ? sizes[0] : 1, axis == 0 ? 1 : sizes[1], 1});
      is_inside = is_inside * IsInside(positions, size);
      taps.push_back(TapsAt(positions));
    }
    ASSIGN_OR_RETURN(const Expr y, Interpolate(x.MoveAxis(3, 1),
                                               CheckedImages(x, box_index).AlongAxis(0, 3), taps));
    return Where(is_inside, y, y.Scalar(extrapolation_value));
  }

  static absl::StatusOr<Dims> SizesOf(Expr grads) {
    RETURN_IF_ERROR(CheckRank("grads", grads, 4));
    return Dims{grads.dim(1), grads.dim(2)};
  }
};

struct CropAndResize : Cropping {
  Dims crop_size;

  void Attrs(AttrVisitor& v) {
    Cropping::Attrs(v);
    v.Optional("extrapolation_value", extrapolation_value, Real(), "What lies outside the image.");
    v.Required("crop_size", crop_size, Integers{{1}, 2}, "The result's height and width.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr boxes, Expr box_index) const {
    return Crop(x, boxes, box_index, crop_size);
  }
};

struct CropAndResizeGradBoxes : Cropping {
  absl::StatusOr<Expr> Lower(Expr grads, Expr images, Expr boxes, Expr box_index) const {
    ASSIGN_OR_RETURN(const Dims sizes, SizesOf(grads));
    return Pullback([&](Expr at) { return Crop(images, at, box_index, sizes); }, boxes, "grads",
                    grads);
  }
};

struct CropAndResizeGradImage : Cropping {
  DType dtype = DType::kFloat32;
  Dims image_size;

  void Attrs(AttrVisitor& v) {
    v.Optional("dtype", dtype, AnyDType(), "The result's, which is a float.");
    v.MindSporeName("dtype", "T");
    Cropping::Attrs(v);
    v.Required("image_size", image_size, Integers{{1}, 4}, "The result's shape.");
  }
  absl::StatusOr<Expr> Lower(Expr grads, Expr boxes, Expr box_index) const {
    if (!IsFloat(dtype))
      return Error(Reason::kDtypeMismatch, "dtype must be a float, got {}", dtype);
    ASSIGN_OR_RETURN(const Dims sizes, SizesOf(grads));
    ASSIGN_OR_RETURN(const Expr x, StandIn(grads.Widen(), image_size));
    const auto crop = [&](Expr at) { return Crop(at, boxes, box_index, sizes); };
    ASSIGN_OR_RETURN(const Expr dx, Pullback(crop, x, "grads", grads));
    return dx.Cast(dtype);
  }
};

struct RoiAlign {
  RoiPooling pooling{.sampling_ratio = 2, .rounds_samples_down = true};
  int64_t roi_end_mode = 1;

  void Attrs(AttrVisitor& v) {
    v.Required("pooled_height", pooling.output_height, Integer{1}, "The rows of bins.");
    v.Required("pooled_width", pooling.output_width, Integer{1}, "The columns of bins.");
    v.Required("spatial_scale", pooling.spatial_scale, Real(),
               "Takes the coordinates of rois to elements.");
    v.Optional("sample_num", pooling.sampling_ratio, Integer{-1, RoiPooling::kMaxSamples},
               "Samples along each axis of a bin. Below 1, its size rounded down, and at least 1.");
    v.Optional("roi_end_mode", roi_end_mode, Integer{0, 1},
               "1 adds 1 to the ends of a box, and 0 makes it at least one element large.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr rois) const {
    RETURN_IF_ERROR(CheckImage("features", x, 2));
    RETURN_IF_ERROR(CheckRank("rois", rois, 2));
    RETURN_IF_ERROR(CheckShape("rois", rois, {rois.dim(0), 5}, "an image, then x, y, x and y"));
    const Expr boxes = rois.Slice(1, 1, 4).Widen();
    const auto end = static_cast<double>(roi_end_mode);
    RoiPooling chosen = pooling;
    chosen.least_extent = 1 - end;
    return chosen.Apply(lowering, x,
                        boxes + Vector(lowering, boxes.dtype(), std::array{0.0, 0.0, end, end}),
                        rois.Slice(1, 0, 1).Flat().Apply(kRound).Cast(DType::kInt64));
  }
};

struct RoiAlignGrad : RoiAlign {
  Dims xdiff_shape;

  void Attrs(AttrVisitor& v) {
    RoiAlign::Attrs(v);
    v.Required("xdiff_shape", xdiff_shape, Integers{{1}, 4}, "The result's shape.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr dy, Expr rois) const {
    ASSIGN_OR_RETURN(const Expr x, StandIn(dy, xdiff_shape));
    return Pullback([&](Expr at) { return RoiAlign::Lower(lowering, at, rois); }, x, "dy", dy);
  }
};

OpDef DefineSampler(std::string_view name, int rank) {
  return DefineOp({.name = name,
                   .inputs = {Shaped("input_x", rank == 2 ? "NCHW" : "NCDHW"),
                              Shaped("grid", rank == 2 ? "NYX2" : "NZYX3")},
                   .dtypes = FloatDTypes(),
                   .doc = "Samples input_x [N,C,...] at the points of grid [N,...,axes], whose "
                          "coordinates span -1 to 1, last axis first.",
                   .domain = {-1.5, 1.5, Domain::Edges::kNone}},
                  GridSampler{rank});
}

OpDef DefineSamplerGrad(std::string_view name, int rank) {
  OpSchema schema = DefineSampler(name, rank).schema;
  schema.inputs.insert(schema.inputs.begin(), Shaped("grad", rank == 2 ? "NCYX" : "NCZYX"));
  schema.doc = "The gradients of a grid sampler's image and grid.";
  schema.outputs = {{"dx"}, {"dgrid"}};
  schema.attributes.clear();
  return DefineOp(std::move(schema), GridSamplerGrad{{rank}});
}

}  // namespace

std::vector<OpDef> SamplingOps() {
  const std::vector<DType> wide = {DType::kFloat32, DType::kFloat64};
  const InputSchema boxes = Within(Shaped(Exact("boxes", wide), "R4"), kProbability);
  const InputSchema box_index = Indexing(Shaped(Exact("box_index", {DType::kInt32}), "R"), '2');
  // These round to image 1.
  const InputSchema rois = Within(Shaped("rois", "R5"), {0.55, 1.45, Domain::Edges::kNone});
  return {
      DefineSampler("GridSampler2D", 2),
      DefineSampler("GridSampler3D", 3),
      DefineSamplerGrad("GridSampler2DGrad", 2),
      DefineSamplerGrad("GridSampler3DGrad", 3),
      DefineOp({.name = "AffineGrid",
                .inputs = {Shaped("theta", "223")},
                .dtypes = FloatDTypes(),
                .doc = "The grid that samples each image through its affine matrix of theta.",
                .domain = kSmall,
                .call = {"theta", "output_size"},
                .example = R"({"output_size": [2, 1, 3, 4]})"},
               AffineGrid()),
      DefineOp({.name = "AffineGridGrad",
                .inputs = {Shaped("y_grad", "2342")},
                .dtypes = FloatDTypes(),
                .doc = "The gradient of AffineGrid.",
                .domain = kSmall,
                .call = {"y_grad", "output_size"},
                .example = R"({"output_size": [2, 1, 3, 4]})"},
               AffineGridGrad()),
      DefineOp({.name = "CropAndResize",
                .inputs = {Shaped("x", "2HWC"), boxes, box_index},
                .dtypes = NumberDTypes(),
                .doc = "Samples boxes [R,4] of x [N,H,W,C], whose corners y, x, y and x span 0 to "
                       "1, to [R,height,width,C] in the dtype of boxes.",
                .domain = kSmall,
                .call = {"x", "boxes", "box_index", "crop_size"},
                .fails_on_data = true,
                .example = R"({"crop_size": [2, 3]})"},
               CropAndResize()),
      DefineOp(
          {.name = "CropAndResizeGradBoxes",
           .inputs = {Shaped("grads", "RYXC"),
                      Shaped({"images", Role::kMixed, NumberDTypes()}, "2HWC"), boxes, box_index},
           .dtypes = wide,
           .doc = "The gradient of CropAndResize's boxes.",
           .domain = kSmall,
           .fails_on_data = true},
          CropAndResizeGradBoxes()),
      DefineOp({.name = "CropAndResizeGradImage",
                .inputs = {Shaped("grads", "RYX3"), boxes, box_index},
                .dtypes = wide,
                .doc = "The gradient of CropAndResize's image.",
                .domain = kSmall,
                .call = {"grads", "boxes", "box_index", "image_size"},
                .fails_on_data = true,
                .example = R"({"image_size": [2, 4, 5, 3], "dtype": "float64"})"},
               CropAndResizeGradImage()),
      DefineOp({.name = "ROIAlign",
                .inputs = {Shaped("features", "2CHW"), rois},
                .dtypes = FloatDTypes(),
                .doc = "Cuts each box of rois [R,5] into bins, and averages bilinear samples of "
                       "features [N,C,H,W] in each.",
                .domain = kSmall,
                .fails_on_data = true,
                .example = R"({"pooled_height": 2, "pooled_width": 3, "spatial_scale": 1.5})",
                .shapes = OutputShapes::kFromValues},
               RoiAlign()),
      DefineOp({.name = "ROIAlignGrad",
                .inputs = {Shaped("dy", "R123"), rois},
                .dtypes = FloatDTypes(),
                .doc = "The gradient of ROIAlign's features.",
                .domain = kSmall,
                .call = {"dy", "rois", "xdiff_shape"},
                .fails_on_data = true,
                .example = R"({"pooled_height": 2, "pooled_width": 3, "spatial_scale": 1.5,
                               "xdiff_shape": [2, 1, 4, 5]})",
                .shapes = OutputShapes::kFromValues},
               RoiAlignGrad()),
  };
}

}  // namespace opserve::ops::mindspore
