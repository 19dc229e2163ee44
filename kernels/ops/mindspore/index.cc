// Ops that read at indices or under a mask.

#include "kernels/ops/lib/index.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/gradient.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"

namespace opserve::ops::mindspore {
namespace {

struct Gather {
  static constexpr bool kTakesDynamicSizes = true;

  int64_t axis = 0, batch_dims = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis of x to index.");
    v.Optional("batch_dims", batch_dims, Integer(), "How many first axes x and indices share.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr indices) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    const int shared = FromFront(batch_dims, indices.rank());
    if (shared == 0) return ops::Gather(x, AsIndex(indices), along);
    if (shared < 0 || shared > std::min(along, indices.rank()) ||
        !MayEqual(SizesBefore(x, shared), SizesBefore(indices, shared))) {
      return BadAttribute(
          "batch_dims",
          "must count first axes that {} and indices {} share, before axis {}, got {}", x.type(),
          indices.type(), along, batch_dims);
    }
    const TensorType type{x.dtype(), Joined({SizesBefore(x, along), SizesFrom(indices, shared),
                                             SizesFrom(x, along + 1)})};
    RETURN_IF_ERROR(ValidateType(type, Sizes::kMayBeDynamic));
    if (lowering.types_only()) return Placeholder(lowering, type);
    const Expr tuples = AsIndex(indices).Reshape(
        Joined({SizesBefore(x, shared), {Product(SizesFrom(indices, shared)), 1}}));
    ASSIGN_OR_RETURN(const Selection chosen,
                     Selection::OfSlices(x.MoveAxis(along, shared), tuples, shared));
    return chosen.Read().MoveAxis(shared, along).Reshape(type.shape);
  }
};

struct EmbeddingLookup {
  int64_t offset = 0;

  void Attrs(AttrVisitor& v) { v.Optional("offset", offset, Integer(), "The index of row 0."); }
  absl::StatusOr<Expr> Lower(Expr params, Expr indices) const {
    RETURN_IF_ERROR(CheckRank("params", params, 1, kMaxRank));
    const TensorType type{params.dtype(), Joined({indices.shape(), SizesFrom(params, 1)})};
    RETURN_IF_ERROR(ValidateType(type));
    if (params.is_empty()) return Full(params.builder(), type, 0);
    const Expr rows = indices.Cast(DType::kInt64) - offset,
               nearest = Clamp(rows, 0, params.dim(0) - 1);
    const Expr is_inside =
        Equal(rows, nearest).Reshape(Joined({indices.shape(), Dims(params.rank() - 1, 1)}));
    return Where(is_inside, params.Gather(nearest, 0), params.Scalar(0));
  }
};

struct AlongDim {
  int64_t dim = 0;

  void VisitDim(AttrVisitor& v) { v.Optional("dim", dim, Integer(), "The axis to index."); }
  absl::StatusOr<Expr> Read(Expr x, Expr index) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("dim", dim, x));
    return ops::GatherElements(x, AsIndex(index), along);
  }
  absl::StatusOr<Expr> Gradient(const Dims& shape, Expr index, Expr grad) const {
    const TensorType type{grad.dtype(), shape};
    RETURN_IF_ERROR(ValidateType(type));
    return GradientOf([&](Expr x) { return Read(x, index); }, Full(grad.builder(), type, 0), grad);
  }
};

struct GatherD : AlongDim {
  void Attrs(AttrVisitor& v) { VisitDim(v); }
  absl::StatusOr<Expr> Lower(Expr x, Expr index) const { return Read(x, index); }
};

struct GatherDGrad : AlongDim {
  Dims shape;

  void Attrs(AttrVisitor& v) {
    VisitDim(v);
    v.Required("shape", shape, Integers{{0}}, "That of what was indexed.");
  }
  absl::StatusOr<Expr> Lower(Expr index, Expr grad) const { return Gradient(shape, index, grad); }
};

struct GatherDGradV2 : AlongDim {
  void Attrs(AttrVisitor& v) { VisitDim(v); }
  absl::StatusOr<Expr> Lower(Expr x, Expr index, Expr grad) const {
    return Gradient(x.shape(), index, grad);
  }
};

struct GatherNd {
  absl::StatusOr<Expr> Lower(Expr x, Expr indices) const {
    ASSIGN_OR_RETURN(const Selection chosen, Selection::OfSlices(x, AsIndex(indices), 0));
    return chosen.Read();
  }
};

absl::StatusOr<Dims> MaskedShape(Expr x, Expr mask) {
  std::optional<Dims> shape = BroadcastShapes(x.shape(), mask.shape());
  if (!shape) return BadShape("x {} and mask {} do not broadcast", x.type(), mask.type());
  RETURN_IF_ERROR(CheckSizeFits({x.dtype(), *shape}));
  return *std::move(shape);
}

struct MaskedFill {
  absl::StatusOr<Expr> Lower(Expr x, Expr mask, Expr value) const {
    RETURN_IF_ERROR(MaskedShape(x, mask).status());
    ASSIGN_OR_RETURN(value, AsScalar("value", value));
    return Where(mask, value, x);
  }
};

struct MaskedSelect {
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr mask) const {
    ASSIGN_OR_RETURN(const Dims shape, MaskedShape(x, mask));
    ASSIGN_OR_RETURN(const Expr positions, FindNonZero(lowering, mask.Broadcast(shape)));
    return x.Broadcast(shape).Flat().Gather(positions, 0);
  }
};

// The elements of `values` in turn where `mask` is true, and elsewhere 0. Too few fail the run.
Expr Spread(Expr values, Expr mask) {
  const Expr ones = mask.Flat().Cast(DType::kInt64);
  const Expr numbers = Emit(prim::CumSum{0}, {ones}, ones.type()) * ones;
  return values.Flat().Pad({1}, {0}).Gather(numbers, 0).Reshape(mask.shape());
}

struct MaskedScatter {
  absl::StatusOr<Expr> Lower(Expr x, Expr mask, Expr updates) const {
    RETURN_IF_ERROR(CheckBroadcastsTo("mask", mask, x.shape()));
    return Where(mask, Spread(updates, mask.Broadcast(x.shape())), x);
  }
};

struct MaskedSelectGrad {
  absl::StatusOr<Expr> Lower(Expr x, Expr mask, Expr grad) const {
    ASSIGN_OR_RETURN(const Dims shape, MaskedShape(x, mask));
    const int added = static_cast<int>(shape.size()) - x.rank();
    Dims repeated = Iota(added + x.rank());
    EraseIf(repeated, [&](int64_t axis) { return axis >= added && x.dim(axis - added) != 1; });
    return Sum(Spread(grad, mask.Broadcast(shape)), repeated).Cast(x.dtype()).Reshape(x.shape());
  }
};

}  // namespace

std::vector<OpDef> IndexOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes()), numbers = WithComplex(NumberDTypes());
  const InputSchema whole = Shaped("x", "N*"), mask = Shaped(Mask("mask"), "N*");
  return {
      DefineOp(
          {.name = "Gather",
           .inputs = {"x", Exact("indices", {DType::kInt16, DType::kInt32, DType::kInt64})},
           .dtypes = any,
           .doc = "Picks along an axis with int16, int32 or int64 indices of any rank. A negative "
                  "index counts from the end, and one out of range is an error.",
           .call = {"x", "indices", "axis"},
           .fails_on_data = true},
          Gather()),
      DefineOp({.name = "EmbeddingLookup",
                .inputs = {Shaped("params", "NC"), Positions("indices", "K*", 'N')},
                .dtypes = any,
                .doc = "Picks rows. An index out of range gives zeros.",
                .call = {"params", "indices", "offset"}},
               EmbeddingLookup()),
      DefineOp({.name = "GatherD",
                .inputs = {whole, Positions("index", "K*", 'N')},
                .dtypes = any,
                .doc = "Picks one element for each index, along dim.",
                .call = {"x", "dim", "index"},
                .fails_on_data = true},
               GatherD()),
      DefineOp({.name = "GatherDGrad",
                .inputs = {Positions("index", "K3", '4'), Shaped("grad", "K3")},
                .dtypes = numbers,
                .doc = "The gradient of GatherD.",
                .domain = kTerms,
                .fails_on_data = true,
                .example = R"({"shape": [4, 3]})"},
               GatherDGrad()),
      DefineOp({.name = "GatherDGradV2",
                .inputs = {whole, Positions("index", "K*", 'N'), Shaped("grad", "K*")},
                .dtypes = numbers,
                .doc = "The gradient of GatherD, in the shape of x.",
                .domain = kTerms,
                .call = {"x", "dim", "index", "grad"},
                .fails_on_data = true},
               GatherDGradV2()),
      DefineOp({.name = "GatherNd",
                .inputs = {Shaped("x", "NN*"), Positions("indices", "K2", 'N')},
                .dtypes = any,
                .doc = "Picks a slice for each tuple on the last axis of indices.",
                .fails_on_data = true},
               GatherNd()),
      DefineOp({"MaskedFill",
                {whole, mask, Shaped("value", "")},
                any,
                "value where mask is true, and elsewhere x. The two broadcast."},
               MaskedFill()),
      DefineOp({.name = "MaskedSelect",
                .inputs = {whole, mask},
                .dtypes = any,
                .doc = "A vector of the elements where mask is true. The two broadcast.",
                .shapes = OutputShapes::kFromValues},
               MaskedSelect()),
      DefineOp({.name = "MaskedScatter",
                .inputs = {whole, mask, Shaped("updates", "N*")},
                .dtypes = any,
                .doc = "x with the first elements of updates, in turn, where mask is true.",
                .fails_on_data = true},
               MaskedScatter()),
      DefineOp({.name = "MaskedSelectGrad",
                .inputs = {Shaped("x", "N"), Shaped(Mask("mask"), "N"), Shaped("grad", "N")},
                .dtypes = numbers,
                .doc = "The gradient of MaskedSelect.",
                .domain = kTerms,
                .fails_on_data = true},
               MaskedSelectGrad()),
  };
}

}  // namespace opserve::ops::mindspore
