// Ops that read or change a shape, and keep the elements as they are.

#include "kernels/ops/lib/shape.h"

#include <algorithm>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

struct Identity {
  Expr Lower(Expr input) const { return input; }
};

// Exporters write the largest int64 for "to the end".
struct ClampedAxis {
  AttrType Type() const { return Integer().Type(); }
  std::optional<int64_t> Parse(const Attr& attr) const {
    const std::optional<double> axis = Real().Parse(attr);
    if (!axis || *axis != std::trunc(*axis)) return std::nullopt;
    return static_cast<int64_t>(std::clamp<double>(*axis, -kMaxRank, kMaxRank));
  }
};

struct Shape {
  int64_t start = 0;
  std::optional<int64_t> end;

  void Attrs(AttrVisitor& v) {
    v.Optional("start", start, ClampedAxis(), "The first axis.");
    v.Optional("end", end, ClampedAxis(), "The axis after the last.");
  }
  Expr Lower(Expr data) const {
    const Dims shape = data.shape();
    const int rank = data.rank();
    const int from = std::clamp(FromFront(start, rank), 0, rank);
    const int to = std::clamp(FromFront(end.value_or(rank), rank), from, rank);
    return Ints(data.builder(), {shape.begin() + from, shape.begin() + to});
  }
};

struct Size {
  Expr Lower(Expr data) const { return Ints(data.builder(), {data.count()}).Reshape({}); }
};

struct Reshape {
  bool allowzero = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("allowzero", allowzero, Flag(), "Whether 0 is a size, and not the size of data.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr data, Expr shape) const {
    ASSIGN_OR_RETURN(const Dims asked, KnownInts(lowering, "shape", shape));
    Dims sizes = asked;
    for (int i = 0; i < std::ssize(sizes) && i < data.rank(); ++i) {
      if (sizes[i] == 0 && !allowzero) sizes[i] = data.dim(i);
    }
    RETURN_IF_ERROR(ValidateType({data.dtype(), sizes}, Sizes::kMayBeDynamic));
    if (const auto rest = std::ranges::find(sizes, -1); rest != sizes.end()) {
      *rest = 1;
      const int64_t others = Product(sizes);
      *rest = others > 0 ? data.count() / others : -1;
    }
    if (std::ranges::count(sizes, -1) > 0 || Product(sizes) != data.count()) {
      return BadShape("shape [{}] does not fit {}", fmt::join(asked, ","), data.type());
    }
    return data.Reshape(std::move(sizes));
  }
};

struct Flatten {
  int64_t axis = 1;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The first of the columns."); }
  absl::StatusOr<Expr> Lower(Expr input) const {
    const Dims shape = input.shape();
    if (std::abs(axis) > input.rank()) {
      return BadAttribute("axis", "must be in [{}, {}] for {}, got {}", -input.rank(), input.rank(),
                          input.type(), axis);
    }
    const auto middle = shape.begin() + FromFront(axis, input.rank());
    return input.Reshape(
        {Product(Dims(shape.begin(), middle)), Product(Dims(middle, shape.end()))});
  }
};

struct Squeeze {
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr data, std::optional<Expr> axes) const {
    if (!axes) return ops::Squeeze(data);
    ASSIGN_OR_RETURN(const Dims removed, KnownInts(lowering, "axes", *axes));
    return ops::Squeeze(data, "axes", removed);
  }
};

struct Unsqueeze {
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr data, Expr axes) const {
    ASSIGN_OR_RETURN(Dims added, KnownInts(lowering, "axes", axes));
    ASSIGN_OR_RETURN(added, ResolveAxes("axes", added, data.rank() + std::ssize(added)));
    std::ranges::sort(added);
    Dims shape = data.shape();
    for (const int64_t axis : added) shape.insert(shape.begin() + axis, 1);
    return data.Reshape(std::move(shape));
  }
};

struct Transpose {
  std::optional<Dims> perm;

  void Attrs(AttrVisitor& v) {
    v.Optional("perm", perm, Integers(), "The axes in their new order. By default, reversed.");
  }
  absl::StatusOr<Expr> Lower(Expr data) const {
    Dims reversed = Iota(data.rank());
    std::ranges::reverse(reversed);
    ASSIGN_OR_RETURN(Dims order, ResolveAxes("perm", perm.value_or(reversed), data.rank()));
    if (std::ssize(order) != data.rank()) {
      return BadAttribute("perm", "must name each axis of {}, got {}", data.type(), order);
    }
    return data.Transpose(std::move(order));
  }
};

struct Expand {
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr input, Expr shape) const {
    ASSIGN_OR_RETURN(const Dims asked, KnownShape(lowering, "shape", shape, input.dtype()));
    if (std::optional<Dims> result = BroadcastShapes(input.shape(), asked)) {
      return input.Broadcast(*std::move(result));
    }
    return BadShape("shape [{}] and {} do not broadcast", fmt::join(asked, ","), input.type());
  }
};

}  // namespace

std::vector<OpDef> ShapeOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes());
  return {
      DefineOp({"onnx.Identity", {"input"}, any, "The input.", Family::kElementwise}, Identity()),
      DefineOp({"onnx.Shape", {"data"}, any, "The sizes of data, in int64."}, Shape()),
      DefineOp({"onnx.Size", {"data"}, any, "The number of elements, in int64."}, Size()),
      DefineOp({"onnx.Reshape",
                {"data", Index("shape")},
                any,
                "The same elements in another shape, in which one size may be -1."},
               Reshape()),
      DefineOp({"onnx.Flatten", {"input"}, any, "The same elements as a matrix."}, Flatten()),
      DefineOp({"onnx.Squeeze",
                {"data", Optional(Index("axes"))},
                any,
                "Removes axes of size 1, by default all."},
               Squeeze()),
      DefineOp({"onnx.Unsqueeze", {"data", Index("axes")}, any, "Inserts axes of size 1."},
               Unsqueeze()),
      DefineOp({"onnx.Transpose", {"data"}, any, "Reorders the axes."}, Transpose()),
      DefineOp({"onnx.Expand", {"input", Index("shape")}, any, "Broadcasts input with a shape."},
               Expand()),
  };
}

}  // namespace opserve::ops::onnx
