// Ops that move blocks and patches of an image to other axes.

#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/pad.h"
#include "kernels/ops/lib/patches.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/lib/windows.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

struct DepthBlocks {
  bool to_space;
  int64_t block_size = 2;

  void Attrs(AttrVisitor& v) {
    v.Required("block_size", block_size, Integer{2}, "The height and the width of a block.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    return to_space ? DepthToSpace(x, "block_size", block_size, /*depth_first=*/false)
                    : SpaceToDepth(x, "block_size", block_size);
  }
};

// Between [N,...,S0*B0,S1*B1] and [B0*B1*N,...,S0,S1], on any number of last axes.
struct BatchBlocks {
  bool to_space;
  std::string_view block_name;
  Dims block;
  std::vector<Dims> margins;

  std::string_view margins_name() const { return to_space ? "crops" : "paddings"; }
  void Attrs(AttrVisitor& v) {
    v.Required(block_name, block, Integers{.each = {1}, .or_one = true},
               "The size of a block on each of the last axes, or on all.");
    v.Required(margins_name(), margins, IntegerPairs{{0}},
               "[before, after] for each of those axes of the image.");
  }

  // The order that takes [N,...,S0,B0,S1,B1] to [B0,B1,N,...,S0,S1].
  static Dims BlocksFirst(int kept, int split) {
    Dims blocks, rest = Iota(kept);
    for (int i = 0; i < split; ++i) {
      rest.push_back(kept + 2 * i);
      blocks.push_back(kept + 2 * i + 1);
    }
    return Joined({blocks, rest});
  }

  absl::StatusOr<Expr> ToBatch(Expr x, const Dims& sides, const PadAmounts& paddings) const {
    ASSIGN_OR_RETURN(x, Pad(x, paddings, "constant", x.Scalar(0)));
    const int split = static_cast<int>(sides.size()), kept = x.rank() - split;
    Dims apart = SizesBefore(x, kept), result = apart;
    for (int i = 0; i < split; ++i) {
      if (x.dim(kept + i) % sides[i] != 0) {
        return BadAttribute(block_name,
                            "{} must divide the last axes of {}, which is x with its paddings",
                            sides, x.type());
      }
      result.push_back(x.dim(kept + i) / sides[i]);
      apart.insert(apart.end(), {result.back(), sides[i]});
    }
    RETURN_IF_ERROR(CheckSizeFits({x.dtype(), apart}));
    result[0] *= Product(sides);
    return x.Reshape(apart).Transpose(BlocksFirst(kept, split)).Reshape(result);
  }

  absl::StatusOr<Expr> ToSpace(Expr x, const Dims& sides, const PadAmounts& crops) const {
    const int split = static_cast<int>(sides.size()), kept = x.rank() - split;
    const int64_t count = ProductOrDynamic(sides);
    if (x.dim(0) % count != 0) {
      return BadAttribute(block_name, "{} must have a product that divides the batch of {}", sides,
                          x.type());
    }
    Dims result = x.type().WithDim(0, x.dim(0) / count).shape;
    const Dims apart = Joined({sides, result}), forward = BlocksFirst(kept, split);
    RETURN_IF_ERROR(CheckSizeFits({x.dtype(), apart}));
    Dims backward(forward.size());
    for (int i = 0; i < std::ssize(forward); ++i) backward[forward[i]] = i;
    for (int i = 0; i < split; ++i) result[kept + i] *= sides[i];
    return Pad(x.Reshape(apart).Transpose(backward).Reshape(result), crops, "constant",
               x.Scalar(0));
  }

  absl::StatusOr<Expr> Lower(Expr x) const {
    const Dims sides = block.size() == 1 ? Dims(margins.size(), block[0]) : block;
    if (sides.size() != margins.size() || std::ssize(sides) >= x.rank()) {
      return BadAttribute(margins_name(),
                          "needs a pair for each of {} {}, and fewer than {} has axes, got {}",
                          block_name, block, x.type(), margins);
    }
    PadAmounts amounts{Dims(x.rank() - sides.size()), Dims(x.rank() - sides.size())};
    for (const Dims& pair : margins) {
      amounts.before.push_back(to_space ? -pair[0] : pair[0]);
      amounts.after.push_back(to_space ? -pair[1] : pair[1]);
    }
    return to_space ? ToSpace(x, sides, amounts) : ToBatch(x, sides, amounts);
  }
};

struct ExtractPatches {
  int rank;
  Dims kernel, strides, rates = Dims(2 + rank, 1);
  std::string padding = "valid";

  void Attrs(AttrVisitor& v) {
    const Integers each_axis{{1}, 2 + rank};
    v.Required(rank == 2 ? "ksizes" : "kernel_size", kernel, each_axis,
               "1, 1 and a patch's sizes.");
    v.Required("strides", strides, each_axis, "1, 1 and the steps from patch to patch.");
    if (rank == 2) v.Required("rates", rates, each_axis, "1, 1 and the steps within a patch.");
    v.Optional("padding", padding, OneOf{{"valid", "same"}}, "As a convolution's pad_mode.");
  }
  absl::Status Check() const {
    for (const Dims& list : {kernel, strides, rates}) {
      if (list[0] == 1 && list[1] == 1) continue;
      return Error(Reason::kInvalidAttribute, "sizes and steps must start with 1, 1, got {}", list);
    }
    return absl::OkStatus();
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2 + rank));
    const auto spatial = [](const Dims& list) { return Dims(list.begin() + 2, list.end()); };
    WindowAttrs attrs(rank);
    attrs.stride = spatial(strides);
    attrs.dilation = spatial(rates);
    attrs.pad_mode = padding;
    ASSIGN_OR_RETURN(const PlacedWindow placed, attrs.Place(x, spatial(kernel)));
    ASSIGN_OR_RETURN(const Expr patches, Patches(x, placed));
    return patches.MoveAxis(1, 1 + rank)
        .Reshape(Joined({{x.dim(0), Product(kernel) * x.dim(1)}, placed.output_sizes}));
  }
};

// The windows of Im2Col and Col2Im.
struct Columns {
  Dims kernel, stride = {1}, dilation = {1}, padding = {0};

  static constexpr Integers kSizes{.each = {1}, .or_one = true}, kPads{.each = {0}, .or_one = true};

  absl::StatusOr<PlacedWindow> On(Expr image) const {
    for (const Dims& list : {kernel, stride, dilation, padding.size() == 4 ? Dims{0} : padding}) {
      if (list.size() == 1 || list.size() == 2) continue;
      return Error(Reason::kInvalidAttribute,
                   "sizes, steps and paddings must hold one or two values, got {}", list);
    }
    WindowAttrs attrs(2);
    attrs.stride = {stride.front(), stride.back()};
    attrs.dilation = {dilation.front(), dilation.back()};
    attrs.pad_mode = "pad";
    attrs.padding =
        padding.size() == 4 ? padding : Joined({Dims(2, padding.front()), Dims(2, padding.back())});
    return attrs.Place(image, {kernel.front(), kernel.back()});
  }
};

struct Im2Col : Columns {
  void Attrs(AttrVisitor& v) {
    v.Required("ksizes", kernel, kSizes, "A window's height and width.");
    v.Optional("strides", stride, kSizes, "The steps from window to window.");
    v.Optional("dilations", dilation, kSizes, "The steps within a window.");
    v.Optional("pads", padding, kPads, "Zeros on all sides, for each axis, or for each side.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 4));
    ASSIGN_OR_RETURN(const PlacedWindow placed, On(x));
    ASSIGN_OR_RETURN(const Expr patches, Patches(x, placed));
    return patches.Reshape(
        {x.dim(0), x.dim(1), Product(placed.window.size), Product(placed.output_sizes)});
  }
};

struct Col2Im : Columns {
  Dims output_size;

  void Attrs(AttrVisitor& v) {
    v.Required("kernel_size", kernel, kSizes, "A window's height and width.");
    v.Optional("dilation", dilation, kSizes, "The steps within a window.");
    v.Optional("padding", padding, kPads, "Zeros on all sides, for each axis, or for each side.");
    v.Optional("stride", stride, kSizes, "The steps from window to window.");
    v.Required("output_size", output_size, Integers{{1}, 2, true}, "The image's height and width.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 4));
    const TensorType image = ImageType(x.dtype(), x.dim(0), x.dim(1), output_size);
    RETURN_IF_ERROR(CheckSizeFits(image));
    ASSIGN_OR_RETURN(const PlacedWindow placed, On(Full(x.builder(), image, 0)));
    const auto& [window, counts] = placed;
    const Dims shape = {x.dim(0), x.dim(1), ProductOrDynamic(window.size),
                        ProductOrDynamic(counts)};
    RETURN_IF_ERROR(CheckShape("x", x, shape, "with the taps and the number of the windows"));
    return AddPatches(x, placed, output_size);
  }
};

OpDef DefineSpaceToBatch(std::string_view name, std::string_view block_name,
                         std::string_view example) {
  return DefineOp(
      {.name = name,
       .inputs = {Shaped("x", "NC34")},
       .dtypes = WithComplex(AnyDTypes()),
       .doc = "Pads the last axes, and moves each place in their blocks to a batch of its own.",
       .example = example},
      BatchBlocks{false, block_name});
}

OpDef DefineBatchToSpace(std::string_view name, std::string_view block_name,
                         std::string_view example, std::vector<std::string_view> call = {}) {
  return DefineOp({.name = name,
                   .inputs = {Shaped("x", "8CHW")},
                   .dtypes = WithComplex(AnyDTypes()),
                   .doc = "Interleaves batches into blocks of the last axes, and crops those.",
                   .call = std::move(call),
                   .example = example},
                  BatchBlocks{true, block_name});
}

}  // namespace

std::vector<OpDef> BlockOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes());
  constexpr std::string_view kCrops = R"({"block_shape": [2, 2], "crops": [[1, 0], [0, 1]]})";
  return {
      DefineOp(
          {.name = "DepthToSpace",
           .inputs = {Shaped("x", "N8HW")},
           .dtypes = any,
           .doc = "Spreads the channels of [N,C,H,W], as [row][column][depth], over square blocks.",
           .example = R"({"block_size": 2})"},
          DepthBlocks{true}),
      DefineOp(
          {.name = "SpaceToDepth",
           .inputs = {Shaped("x", "NC46")},
           .dtypes = any,
           .doc = "Moves square blocks of [N,C,H,W] into the channels, as [row][column][depth].",
           .example = R"({"block_size": 2})"},
          DepthBlocks{false}),
      DefineSpaceToBatch("SpaceToBatch", "block_size",
                         R"({"block_size": 2, "paddings": [[1, 0], [0, 2]]})"),
      DefineSpaceToBatch("SpaceToBatchND", "block_shape",
                         R"({"block_shape": [2, 3], "paddings": [[1, 0], [0, 2]]})"),
      DefineBatchToSpace("BatchToSpace", "block_size",
                         R"({"block_size": 2, "crops": [[1, 0], [0, 1]]})"),
      DefineBatchToSpace("BatchToSpaceND", "block_shape", kCrops),
      DefineBatchToSpace("BatchToSpaceNDV2", "block_shape", kCrops, {"x", "block_shape", "crops"}),
      DefineOp(
          {.name = "ExtractImagePatches",
           .inputs = {Shaped("x", "NC45")},
           .dtypes = any,
           .doc = "Moves each patch of [N,C,H,W] into the channels, as [row][column][channel].",
           .example =
               R"({"ksizes": [1, 1, 2, 2], "strides": [1, 1, 2, 1], "rates": [1, 1, 1, 2]})"},
          ExtractPatches{2}),
      DefineOp({.name = "ExtractVolumePatches",
                .inputs = {Shaped("x", "NC334")},
                .dtypes = any,
                .doc = "Moves each patch of [N,C,D,H,W] into the channels, which vary fastest.",
                .example = R"({"kernel_size": [1, 1, 2, 2, 2], "strides": [1, 1, 1, 1, 2]})"},
               ExtractPatches{3}),
      DefineOp({.name = "Im2Col",
                .inputs = {Shaped("x", "NC45")},
                .dtypes = any,
                .doc = "The windows of [N,C,H,W], as [N,C,taps,windows].",
                .example = R"({"ksizes": [2, 3]})"},
               Im2Col()),
      DefineOp({.name = "Col2Im",
                .inputs = {Shaped("x", "NC46")},
                .dtypes = WithComplex(NumberDTypes()),
                .doc = "Adds windows [N,C,taps,windows] into an image.",
                .domain = kTerms,
                .call = {"x", "output_size"},
                .example = R"({"kernel_size": [2, 2], "output_size": [3, 4]})"},
               Col2Im()),
  };
}

}  // namespace opserve::ops::mindspore
