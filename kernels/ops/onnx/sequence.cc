// The two ends of a packed sequence. An import writes ONNX's other ops on sequences with ops on
// tensors.

#include <algorithm>
#include <numeric>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/packed_sequence.h"

namespace opserve::ops::onnx {
namespace {

using packed_sequence::kColumns;
using packed_sequence::kOffset;
using packed_sequence::kRank;
using packed_sequence::kSizes;

struct SplitToSequence {
  // Neighbours of one size, which take one node together.
  struct Run {
    int64_t size, count;
  };

  struct Parts {
    std::vector<Run> runs;
    Expr starts, sizes;
  };

  int64_t axis = 0;
  bool keepdims = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to cut.");
    v.Optional("keepdims", keepdims, Flag(), "Without split, whether the parts keep that axis.");
  }

  static absl::StatusOr<Parts> EqualParts(Lowering& lowering, int64_t whole, int64_t each) {
    if (each <= 0) return BadShape("split must be positive, got {}", each);
    each = std::min(each, std::max<int64_t>(whole, 1));
    const Expr starts = Arange(lowering, CeilDiv(whole, each)) * each;
    return Parts{{{each, whole / each}, {whole % each, 1}}, starts, Min(whole - starts, each)};
  }

  static absl::StatusOr<Parts> PartsOf(Lowering& lowering, int64_t whole,
                                       std::optional<Expr> split) {
    if (!split) return EqualParts(lowering, whole, 1);
    ASSIGN_OR_RETURN(const Dims sizes, KnownInts(lowering, "split", *split));
    if (split->rank() == 0) return EqualParts(lowering, whole, sizes[0]);
    if (std::ranges::min(sizes) < 0 ||
        std::accumulate(sizes.begin(), sizes.end(), WideSize{0}) != whole) {
      return BadShape("split must hold sizes that add up to {}, got {}", whole, sizes);
    }
    std::vector<Run> runs;
    for (const int64_t size : sizes) {
      if (runs.empty() || runs.back().size != size) runs.push_back({size, 0});
      ++runs.back().count;
    }
    Dims starts(sizes.size());
    std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), int64_t{0});
    return Parts{std::move(runs), Ints(lowering, starts), Ints(lowering, sizes)};
  }

  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr input, std::optional<Expr> split) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, input));
    ASSIGN_OR_RETURN(const Parts parts, PartsOf(lowering, input.dim(along), split));
    const int64_t outer = Product(SizesBefore(input, along));
    const int64_t inner = Product(SizesFrom(input, along + 1));
    Exprs pieces;
    for (int64_t start = 0; const auto [size, count] : parts.runs) {
      const Expr run = input.Slice(along, std::exchange(start, start + size * count), size * count);
      pieces.push_back(run.Reshape({outer, count, size * inner}).Transpose({1, 0, 2}).Flat());
    }

    // A row is linear in its part's start and size.
    const bool keeps_axis = keepdims || split;
    Dims shape = input.type().WithDim(along, 0).shape;
    if (!keeps_axis) shape.erase(shape.begin() + along);
    Dims fixed = Joined({{0, std::ssize(shape)}, shape}), by_start(kColumns), by_size(kColumns);
    fixed.resize(kColumns, 1);
    by_start[kOffset] = outer * inner;
    by_size[kSizes + along] = keeps_axis ? 1 : 0;
    const Expr table = Unsqueeze(parts.starts, 1) * Ints(lowering, by_start) +
                       Unsqueeze(parts.sizes, 1) * Ints(lowering, by_size) + Ints(lowering, fixed);
    return Exprs{Concat(pieces, 0), table, parts.starts, parts.sizes};
  }
};

struct ConcatFromSequence {
  int64_t axis = 0;
  bool new_axis = false;

  void Attrs(AttrVisitor& v) {
    v.Required("axis", axis, Integer(), "The axis to join along.");
    v.Optional("new_axis", new_axis, Flag(), "Whether to stack the tensors along a new axis.");
  }

  // A run is neighbours of one shape that lie end to end. Gives the first row of each, followed by
  // that row's number. So neither the answer nor the plan grows with the length of a run.
  static absl::StatusOr<Tensor> KnownRuns(Lowering& lowering, Expr table) {
    const int64_t length = table.dim(0);
    const Expr earlier = table.Slice(0, 0, length - 1), later = table.Slice(0, 1, length - 1);
    const Expr count = earlier.Slice(1, kSizes, kMaxRank).Reduce(prim::Reduction::kProd, {1});
    const Expr follows = Equal(later - earlier, count.Pad({0, 0}, {0, kColumns - 1}));
    const Expr begins = Not(follows.Reduce(prim::Reduction::kMin, {1}).Flat().Pad({1}, {0}));
    ASSIGN_OR_RETURN(const int64_t runs,
                     KnownInt(lowering, "runs", begins.Reduce(prim::Reduction::kSum, {0})));
    if (runs > kMaxKnownValues) {
      return Error(Reason::kLimitExceeded,
                   "the sequence has {} runs of tensors of one shape, and the fixed limit is {}",
                   runs, kMaxKnownValues);
    }
    const Expr firsts = Ranking(begins, runs, /*largest=*/true);
    return lowering.Known(Concat(Exprs{table.Gather(firsts, 0), Unsqueeze(firsts, 1)}, 1).value());
  }

  // `count` tensors, of which `row` describes the first, joined along the axis.
  absl::StatusOr<Expr> JoinRun(Expr values, std::span<const int64_t> row, int64_t count) const {
    if (row[kRank] < 0 || row[kRank] > kMaxRank) {
      return BadShape("table must hold ranks in [0, {}], got {}", kMaxRank, row[kRank]);
    }
    const auto sizes = row.subspan(kSizes, row[kRank]);
    TensorType type{values.dtype(), {sizes.begin(), sizes.end()}};
    RETURN_IF_ERROR(ValidateType(type));
    const int64_t offset = row[kOffset], each = type.element_count();
    if (offset < 0 || offset + WideSize{count} * each > values.count()) {
      return BadShape("table puts {} of {} at {}, outside values {}", count, type, offset,
                      values.type());
    }
    ASSIGN_OR_RETURN(const Dims axes, ResolveAxes("axis", {axis}, type.rank() + new_axis));
    const int64_t along = axes[0];
    if (new_axis) type.shape.insert(type.shape.begin() + along, 1);
    const TensorType joined = type.WithDim(along, Narrow(WideSize{count} * type.dim(along)));
    RETURN_IF_ERROR(ValidateType(joined));
    if (each == 0) return Full(values.builder(), joined, 0);
    const int64_t outer = Product(absl::MakeSpan(type.shape).first(along));
    const Expr stacked =
        values.Slice(0, offset, count * each).Reshape({count, outer, each / outer});
    return stacked.Transpose({1, 0, 2}).Reshape(joined.shape);
  }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr values, Expr table) const {
    RETURN_IF_ERROR(CheckRank("values", values, 1));
    RETURN_IF_ERROR(CheckShape("table", table, {kDynamic, kColumns}, "of a packed sequence"));
    if (table.is_empty()) return BadShape("the sequence is empty");
    ASSIGN_OR_RETURN(const Tensor runs, KnownRuns(lowering, table));
    Exprs parts;
    for (auto rows = runs.elements<const int64_t>(); !rows.empty();) {
      const auto row = rows.first(kColumns + 1);
      rows = rows.subspan(row.size());
      const int64_t end = rows.empty() ? table.dim(0) : rows[kColumns];
      ASSIGN_OR_RETURN(const Expr part, JoinRun(values, row, end - row.back()));
      parts.push_back(part);
    }
    const int along = FromFront(axis, parts[0].rank());
    const absl::Status joinable = CheckJoinable(parts, along);
    if (!joinable.ok()) return WithContext(joinable, "with neighbours of one shape joined");
    return Concat(parts, along);
  }
};

}  // namespace

std::vector<OpDef> SequenceOps() {
  return {
      DefineOp({.name = "onnx.SplitToSequence",
                .inputs = {"input", Optional(Index("split"))},
                .dtypes = AnyDTypes(),
                .doc = "Cuts an axis into parts of the size or sizes in split, or else of 1. Gives "
                       "them as a packed sequence, and their starts and sizes on that axis.",
                .outputs = {{"values"}, {"table"}, {"starts"}, {"sizes"}}},
               SplitToSequence()),
      DefineOp({"onnx.ConcatFromSequence",
                {"values", Exact("table", {DType::kInt64})},
                AnyDTypes(),
                "Joins the tensors of a packed sequence along an axis."},
               ConcatFromSequence()),
  };
}

}  // namespace opserve::ops::onnx
