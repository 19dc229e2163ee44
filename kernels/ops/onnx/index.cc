// Ops that read and write at indices.

#include "kernels/ops/lib/index.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

using prim::Reduction;

struct Gather {
  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The axis to index."); }
  absl::StatusOr<Expr> Lower(Expr data, Expr indices) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, data));
    return ops::Gather(data, indices, along);
  }
};

struct GatherElements {
  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The axis to index."); }
  absl::StatusOr<Expr> Lower(Expr data, Expr indices) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, data));
    ASSIGN_OR_RETURN(const Selection chosen, Selection::OfElements(data, indices, along));
    return chosen.Read();
  }
};

struct GatherND {
  int64_t batch_dims = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("batch_dims", batch_dims, Integer{0, kMaxRank - 1},
               "How many first axes data and indices share.");
  }
  absl::StatusOr<Expr> Lower(Expr data, Expr indices) const {
    ASSIGN_OR_RETURN(const Selection chosen,
                     Selection::OfSlices(data, indices, static_cast<int>(batch_dims)));
    return chosen.Read();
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
};

struct ScatterElements {
  int64_t axis = 0;
  Updater updater;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to index.");
    updater.Attrs(v);
  }
  absl::StatusOr<Expr> Lower(Expr data, Expr indices, Expr updates) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, data));
    ASSIGN_OR_RETURN(const Selection chosen, Selection::OfElements(data, indices, along));
    return Scatter(data, chosen, updates, updater.ReductionFor(data.dtype()));
  }
};

struct ScatterND : Updater {
  absl::StatusOr<Expr> Lower(Expr data, Expr indices, Expr updates) const {
    ASSIGN_OR_RETURN(const Selection chosen, Selection::OfSlices(data, indices, 0));
    return Scatter(data, chosen, updates, ReductionFor(data.dtype()));
  }
};

struct Trilu {
  bool upper = true;

  void Attrs(AttrVisitor& v) { v.Optional("upper", upper, Flag(), "Which triangle stays."); }
  absl::StatusOr<Expr> Lower(Expr input, std::optional<Expr> k) const {
    RETURN_IF_ERROR(CheckRank("input", input, 2, kMaxRank));
    ASSIGN_OR_RETURN(const Expr edge, AsScalar("k", k ? *k : Ints(input.builder(), {0})));
    return Triangle(input, edge.Cast(DType::kInt64), upper);
  }
};

}  // namespace

std::vector<OpDef> IndexOps() {
  const std::vector<DType> any = AnyDTypes();
  const std::vector<InputSchema> reads = {"data", Index("indices")};
  const std::vector<InputSchema> writes = {"data", Index("indices"), "updates"};
  return {
      DefineOp({.name = "onnx.Gather",
                .inputs = reads,
                .dtypes = any,
                .doc = "Picks slices along an axis.",
                .fails_on_data = true},
               Gather()),
      DefineOp({.name = "onnx.GatherElements",
                .inputs = reads,
                .dtypes = any,
                .doc = "Picks one element for each index.",
                .fails_on_data = true},
               GatherElements()),
      DefineOp({.name = "onnx.GatherND",
                .inputs = reads,
                .dtypes = any,
                .doc = "Picks a slice for each tuple of indices.",
                .fails_on_data = true},
               GatherND()),
      DefineOp({.name = "onnx.ScatterElements",
                .inputs = writes,
                .dtypes = any,
                .doc = "Updates one element for each index.",
                .fails_on_data = true},
               ScatterElements()),
      DefineOp({.name = "onnx.ScatterND",
                .inputs = writes,
                .dtypes = any,
                .doc = "Updates a slice for each tuple of indices.",
                .fails_on_data = true},
               ScatterND()),
      DefineOp({"onnx.Trilu",
                {"input", Optional(Index("k"))},
                any,
                "Keeps the triangle of each matrix that ends at diagonal k, and zeroes the rest."},
               Trilu()),
  };
}

}  // namespace opserve::ops::onnx
