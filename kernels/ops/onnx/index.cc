// Ops that read and write at indices.

#include <algorithm>

#include "kernels/ops/onnx/define_op.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::onnx_ops {
namespace {

using prim::Reduction;

absl::StatusOr<Expr> Pick(Expr x, Expr indices, int axis) {
  if (x.dim(axis) > 0 || indices.count() == 0) return x.Gather(indices, axis);
  return Error(Reason::kIndexOutOfRange, "indices point into an axis that is empty");
}

// Indices into an axis of `size`, counted from its front. One out of range fails the run.
absl::StatusOr<Expr> Checked(Expr indices, int64_t size) {
  return Pick(Arange(indices.lowering(), size), indices, 0);
}

// For each element of `indices`, the row-major position in `data` that it stands for.
absl::StatusOr<Expr> ElementPositions(Expr data, Expr indices, int64_t axis) {
  ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, data.rank()));
  RETURN_IF_ERROR(CheckRank("indices", indices.type(), data.rank()));
  ASSIGN_OR_RETURN(const Expr checked, Checked(indices, data.dim(along)));
  Expr position = checked.Scalar(0);
  for (int i = 0; i < data.rank(); ++i) {
    if (i != along && indices.dim(i) > data.dim(i)) {
      return BadShape("indices {} are larger than data {} on axis {}", indices.type(), data.type(),
                      i);
    }
    const Expr own = Arange(data.lowering(), indices.dim(i)).AlongAxis(i, data.rank());
    position = position * data.dim(i) + (i == along ? checked : own);
  }
  return position;
}

// `data` as rows, and which of them each tuple on the last axis of `indices` names.
struct Rows {
  static absl::StatusOr<Rows> Of(Expr data, Expr indices, int batch_dims) {
    RETURN_IF_ERROR(CheckRank("indices", indices.type(), batch_dims + 1, kMaxRank));
    const Dims shape = data.shape(), all = indices.shape(), tuples(all.begin(), all.end() - 1);
    if (batch_dims + indices.dim(-1) > data.rank() ||
        !std::equal(shape.begin(), shape.begin() + batch_dims, tuples.begin())) {
      return BadShape("indices {} do not fit data {}", indices.type(), data.type());
    }
    const int depth = batch_dims + static_cast<int>(indices.dim(-1)), last = indices.rank() - 1;
    Expr position = Ints(data.lowering(), {0}).Reshape({});
    for (int i = 0; i < depth; ++i) {
      ASSIGN_OR_RETURN(
          const Expr coordinate,
          i < batch_dims
              ? Arange(data.lowering(), shape[i]).AlongAxis(i, last)
              : Checked(indices.Slice(last, i - batch_dims, 1).Reshape(tuples), shape[i]));
      position = position * shape[i] + coordinate;
    }
    Dims rows(shape.begin() + depth, shape.end());
    rows.insert(rows.begin(), Product({shape.begin(), shape.begin() + depth}));
    return Rows{data.Reshape(std::move(rows)), position.Broadcast(tuples)};
  }

  Expr rows, positions;
};

struct Gather {
  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The axis to index."); }
  absl::StatusOr<Expr> Lower(Expr data, Expr indices) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, data.rank()));
    // A constant index is a slice, which costs nothing.
    const std::optional<double> index = indices.rank() == 0 ? Literal(indices) : std::nullopt;
    const int64_t size = data.dim(along);
    if (!index || *index < -size || *index >= size) return Pick(data, indices, along);
    Dims shape = data.shape();
    shape.erase(shape.begin() + along);
    const auto start = static_cast<int64_t>(*index < 0 ? *index + size : *index);
    return data.Slice(along, start, 1).Reshape(std::move(shape));
  }
};

struct GatherElements {
  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The axis to index."); }
  absl::StatusOr<Expr> Lower(Expr data, Expr indices) const {
    ASSIGN_OR_RETURN(const Expr positions, ElementPositions(data, indices, axis));
    return data.Flat().Gather(positions, 0);
  }
};

struct GatherND {
  int64_t batch_dims = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("batch_dims", batch_dims, Integer{0, kMaxRank - 1},
               "How many first axes data and indices share.");
  }
  absl::StatusOr<Expr> Lower(Expr data, Expr indices) const {
    ASSIGN_OR_RETURN(const Rows found, Rows::Of(data, indices, static_cast<int>(batch_dims)));
    return found.rows.Gather(found.positions, 0);
  }
};

// What the two scatters share.
struct Updater {
  std::string reduction = "none";

  void Attrs(AttrVisitor& v) {
    v.Optional("reduction", reduction, OneOf{{"none", "add", "mul", "max", "min"}},
               "How an update combines with what is there. With none, the last one stays.");
  }

  std::optional<Reduction> ReductionFor(DType dtype) const {
    const bool is_bool = dtype == DType::kBool;
    if (reduction == "none") return std::nullopt;
    if (reduction == "add") return is_bool ? Reduction::kMax : Reduction::kSum;
    if (reduction == "mul") return Reduction::kProd;
    return reduction == "max" ? Reduction::kMax : Reduction::kMin;
  }

  absl::StatusOr<Expr> Update(Expr data, const Rows& target, Expr updates) const {
    Dims shape = target.positions.shape();
    for (int i = 1; i < target.rows.rank(); ++i) shape.push_back(target.rows.dim(i));
    RETURN_IF_ERROR(CheckShape("updates", updates.type(), shape, "by that of indices"));
    if (updates.count() == 0) return data;
    const int64_t width = updates.count() / target.positions.count();
    const Expr rows = AsNumber(data).Reshape({target.rows.dim(0), width});
    const Expr positions = target.positions.Flat();
    updates = AsNumber(updates).Reshape({positions.count(), width});
    const Value result =
        data.lowering().Add(prim::Scatter{ReductionFor(data.dtype())},
                            {rows.value(), positions.value(), updates.value()}, rows.type());
    return data.Beside(result).Reshape(data.shape()).Cast(data.dtype());
  }
};

struct ScatterElements {
  int64_t axis = 0;
  Updater updater;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to index.");
    updater.Attrs(v);
  }
  absl::StatusOr<Expr> Lower(Expr data, Expr indices, Expr updates) const {
    ASSIGN_OR_RETURN(const Expr positions, ElementPositions(data, indices, axis));
    return updater.Update(data, {data.Flat(), positions}, updates);
  }
};

struct ScatterND : Updater {
  absl::StatusOr<Expr> Lower(Expr data, Expr indices, Expr updates) const {
    ASSIGN_OR_RETURN(const Rows target, Rows::Of(data, indices, 0));
    return Update(data, target, updates);
  }
};

struct Trilu {
  bool upper = true;

  void Attrs(AttrVisitor& v) { v.Optional("upper", upper, Flag(), "Which triangle stays."); }
  absl::StatusOr<Expr> Lower(Expr input, std::optional<Expr> k) const {
    RETURN_IF_ERROR(CheckRank("input", input.type(), 2, kMaxRank));
    const Expr diagonal = Arange(input.lowering(), input.dim(-1)) -
                          Arange(input.lowering(), input.dim(-2)).AlongAxis(0, 2);
    ASSIGN_OR_RETURN(const Expr edge,
                     AsScalar("k", k.value_or(diagonal.Scalar(0)).Cast(DType::kInt64)));
    return Where(upper ? AtMost(edge, diagonal) : AtMost(diagonal, edge), input, input.Scalar(0));
  }
};

}  // namespace

std::vector<OpDef> IndexOps() {
  const std::vector<DType> any = AnyDTypes();
  const std::vector<std::string_view> reads = {"data", "indices: index"};
  const std::vector<std::string_view> writes = {"data", "indices: index", "updates"};
  return {
      DefineOp({"onnx.Gather", reads, any, "Picks slices along an axis."}, Gather()),
      DefineOp({"onnx.GatherElements", reads, any, "Picks one element for each index."},
               GatherElements()),
      DefineOp({"onnx.GatherND", reads, any, "Picks a slice for each tuple of indices."},
               GatherND()),
      DefineOp({"onnx.ScatterElements", writes, any, "Updates one element for each index."},
               ScatterElements()),
      DefineOp({"onnx.ScatterND", writes, any, "Updates a slice for each tuple of indices."},
               ScatterND()),
      DefineOp({"onnx.Trilu",
                {"input", "[k: index]"},
                any,
                "Keeps the triangle of each matrix that ends at diagonal k, and zeroes the rest."},
               Trilu()),
  };
}

}  // namespace opserve::onnx_ops
