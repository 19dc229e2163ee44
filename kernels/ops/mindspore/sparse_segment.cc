// Sums of chosen rows, by segment.
#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

// The power of a segment's number of rows by which its sum is divided.
constexpr double kSum = 0, kSqrtN = 0.5, kMean = 1;

absl::StatusOr<Expr> Segments(double power, Expr x, Expr indices, Expr segment_ids, int64_t count) {
  RETURN_IF_ERROR(CheckRank("x", x, 1, kMaxRank));
  RETURN_IF_ERROR(CheckRank("indices", indices, 1));
  RETURN_IF_ERROR(CheckShape("segment_ids", segment_ids, indices.shape(), "that of indices"));
  const TensorType sums = x.Widen().type().WithDim(0, count);
  RETURN_IF_ERROR(ValidateType(sums));
  ASSIGN_OR_RETURN(const Expr rows, CheckedPositions(indices, x.dim(0)));
  ASSIGN_OR_RETURN(const Expr ids, CheckedPositions(segment_ids, count));
  const Expr table = x.Widen().Reshape({x.dim(0), Product(SizesFrom(x, 1))});
  const Expr y = SparseProduct(table, rows, ids, table.Scalar(1).Broadcast(ids.shape()), count)
                     .Reshape(sums.shape);
  if (power == kSum) return y.Cast(x.dtype());
  const Expr counts = SumAt(ids.Scalar(1).Broadcast(ids.shape()), 0, ids, count);
  const Expr sizes = Max(counts, 1).Cast(y.dtype()).AlongAxis(0, y.rank());
  return (y / (power == kMean ? sizes : sizes.Apply(Opcode::kSqrt))).Cast(x.dtype());
}

struct UpToLargestId {
  double power;

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr indices, Expr segment_ids) const {
    RETURN_IF_ERROR(CheckRank("segment_ids", segment_ids, 1));
    ASSIGN_OR_RETURN(const int64_t count, IdCount(lowering, "segment_ids", segment_ids));
    return Segments(power, x, indices, segment_ids, count);
  }
};

struct WithNumSegments {
  double power;
  int64_t num_segments = 0;

  void Attrs(AttrVisitor& v) {
    v.Required("num_segments", num_segments, Integer{0}, "The result's rows.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr indices, Expr segment_ids) const {
    return Segments(power, x, indices, segment_ids, num_segments);
  }
};

struct Grad {
  double power;
  int64_t output_dim0 = 0;

  void Attrs(AttrVisitor& v) {
    v.Required("output_dim0", output_dim0, Integer{0}, "The rows of x.");
  }
  absl::StatusOr<Expr> Lower(Expr grad, Expr indices, Expr segment_ids) const {
    RETURN_IF_ERROR(CheckRank("grad", grad, 1, kMaxRank));
    ASSIGN_OR_RETURN(const Expr zeros, StandIn(grad, grad.type().WithDim(0, output_dim0).shape));
    return Pullback([&](Expr x) { return Segments(power, x, indices, segment_ids, grad.dim(0)); },
                    zeros, "grad", grad);
  }
};

struct Kind {
  double power;
  std::string_view name, with_count, gradient, doc;
};

constexpr Kind kKinds[] = {
    {kSum, "SparseSegmentSum", "SparseSegmentSumWithNumSegments", "SparseSegmentSumGrad",
     "For each segment, the sum of the rows of x at its indices."},
    {kMean, "SparseSegmentMean", "SparseSegmentMeanWithNumSegments", "SparseSegmentMeanGrad",
     "For each segment, the mean of the rows of x at its indices, or 0 of none."},
    {kSqrtN, "SparseSegmentSqrtN", "SparseSegmentSqrtNWithNumSegments", "SparseSegmentSqrtNGrad",
     "For each segment, the sum of the rows of x at its indices, over the root of their number."},
};

}  // namespace

std::vector<OpDef> SparseSegmentOps() {
  const InputSchema indices = Indexing(Shaped(Index("indices"), "K"), '4'),
                    ids = Indexing(Shaped(Index("segment_ids"), "K"), '4');
  std::vector<OpDef> all;
  for (const auto& [power, name, with_count, gradient, doc] : kKinds) {
    OpSchema schema{.name = name,
                    .inputs = {Shaped("x", "4*"), indices, ids},
                    .dtypes = power == kSum ? NumberDTypes() : FloatDTypes(),
                    .doc = doc,
                    .domain = kSmall,
                    .fails_on_data = true,
                    .shapes = OutputShapes::kFromValues};
    all.push_back(DefineOp(schema, UpToLargestId{power}));
    schema.shapes = OutputShapes::kFromStaticTypes;
    schema.name = with_count;
    schema.call = {"x", "indices", "segment_ids", "num_segments"};
    schema.example = R"({"num_segments": 4})";
    all.push_back(DefineOp(schema, WithNumSegments{power}));
    schema.name = gradient;
    schema.doc = "The gradient of x, for the op without Grad in its name.";
    schema.inputs[0].name = "grad";
    schema.dtypes = FloatDTypes();
    schema.call = {"grad", "indices", "segment_ids", "output_dim0"};
    schema.example = R"({"output_dim0": 4})";
    all.push_back(DefineOp(schema, Grad{power}));
  }
  return all;
}

}  // namespace opserve::ops::mindspore
