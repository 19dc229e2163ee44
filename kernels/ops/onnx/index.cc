// Ops that read and write at indices.

#include "kernels/ops/lib/index.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/elementwise.h"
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
    return ops::GatherElements(data, indices, along);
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

struct OneHot {
  int64_t axis = -1;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The place of the new axis in the result.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr indices, Expr depth, Expr values) const {
    RETURN_IF_ERROR(CheckShape("values", values, {2}, "the off value and the on value"));
    ASSIGN_OR_RETURN(const int64_t size, KnownInt(lowering, "depth", depth.Cast(DType::kInt64)));
    if (size < 0) return BadShape("depth must not be negative, got {}", size);
    RETURN_IF_ERROR(ValidateType({DType::kInt64, {size}}));
    const Expr given = indices.Cast(DType::kInt64);
    return ops::OneHot(given + Less(given, 0) * size, axis, size, values.Slice(0, 1, 1),
                       values.Slice(0, 0, 1));
  }
};

struct ReverseSequence {
  int64_t batch_axis = 1, time_axis = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("batch_axis", batch_axis, Integer{0, 1},
               "The axis that has a length for each index.");
    v.Optional("time_axis", time_axis, Integer{0, 1}, "The axis along which sequences run.");
  }
  absl::Status Check() const {
    if (batch_axis != time_axis) return absl::OkStatus();
    return BadAttribute("time_axis", "and batch_axis are both {}", time_axis);
  }
  absl::StatusOr<Expr> Lower(Expr input, Expr lengths) const {
    RETURN_IF_ERROR(CheckRank("input", input, 2, kMaxRank));
    RETURN_IF_ERROR(CheckShape("sequence_lens", lengths, {input.dim(batch_axis)}, "by batch_axis"));
    return ops::ReverseSequence(input, lengths, static_cast<int>(time_axis),
                                static_cast<int>(batch_axis));
  }
};

struct TensorScatter {
  int64_t axis = -2;
  std::string mode = "linear";

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis of the sequence. It is not the first.");
    v.Optional("mode", mode, OneOf{{"linear", "circular"}},
               "Whether a place beyond the cache is an error, or wraps around.");
  }
  absl::StatusOr<Expr> Lower(Expr cache, Expr update, std::optional<Expr> write_indices) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, cache));
    if (along == 0) return BadAttribute("axis", "must not be that of the batch, got {}", axis);
    RETURN_IF_ERROR(CheckRank("update", update, cache.rank()));
    const int64_t capacity = cache.dim(along), length = update.dim(along);
    if (length > capacity || update.type().WithDim(along, capacity) != cache.type()) {
      return BadShape("update must be as past_cache {}, and no longer on axis {}, got {}",
                      cache.type(), along, update.type());
    }
    Expr places = Arange(cache.builder(), length);
    if (write_indices) {
      RETURN_IF_ERROR(
          CheckShape("write_indices", *write_indices, {cache.dim(0)}, "one for each of the batch"));
      places = places + write_indices->Cast(DType::kInt64).AlongAxis(0, along + 1);
    }
    if (update.is_empty()) return cache;
    if (mode == "circular") places = FloorMod(places, places.Scalar(capacity));
    ASSIGN_OR_RETURN(places, CheckedPositions(places, capacity));
    const Dims outer = SizesBefore(cache, along);
    const Expr starts =
        Arange(cache.builder(), Product(outer)).Reshape(Joined({outer, {1}})) * capacity;
    const Expr rows =
        cache.Reshape(Joined({{Product(outer) * capacity}, SizesFrom(cache, along + 1)}));
    return Scatter(cache, {rows, starts + places}, update, std::nullopt);
  }
};

}  // namespace

std::vector<OpDef> IndexOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes());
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
      DefineOp({"onnx.OneHot",
                {Exact("indices", NumberDTypes()), Exact("depth", NumberDTypes()), "values"},
                any,
                "A new axis that has values[1] at each index and values[0] elsewhere. A negative "
                "index counts from the end, and one out of range marks nothing."},
               OneHot()),
      DefineOp(
          {.name = "onnx.ReverseSequence",
           .inputs = {Shaped("input", "TN*"), Indexing(Shaped(Index("sequence_lens"), "N"), 'T')},
           .dtypes = any,
           .doc = "Reverses the first sequence_lens elements of each sequence.",
           .fails_on_data = true},
          ReverseSequence()),
      DefineOp({.name = "onnx.TensorScatter",
                .inputs = {Shaped("past_cache", "NH5D"), Shaped("update", "NH2D"),
                           Optional(Indexing(Shaped(Index("write_indices"), "N"), '4'))},
                .dtypes = any,
                .doc = "past_cache with update written along an axis, from each of the batch's own "
                       "index, or from 0.",
                .fails_on_data = true},
               TensorScatter()),
  };
}

}  // namespace opserve::ops::onnx
