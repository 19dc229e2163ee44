// Graham's fractional pools, on NHWC, whose windows have random bounds.
#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/gradient.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/random.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/scan.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

using prim::Reduction;

// The windows along one axis.
struct Spans {
  Expr bounds;     // int64: where each starts, and where the last ends.
  int64_t widest;  // At least that of any, without its overlap.
};

struct Pooling {
  bool is_max;
  bool overlapping = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("overlapping", overlapping, Boolean(),
               "Whether a window also has the first cell of the next.");
  }

  // For each window [count,taps], its cells, which repeat its last, and whether each is a new one.
  std::pair<Expr, Expr> Taps(const Spans& spans, int64_t size) const {
    const int64_t count = spans.bounds.count() - 1;
    const Expr lasts =
        Min(spans.bounds.Slice(0, 1, count) - (overlapping ? 0 : 1), size - 1).AlongAxis(0, 2);
    const Expr cells = spans.bounds.Slice(0, 0, count).AlongAxis(0, 2) +
                       Arange(lasts.builder(), spans.widest + overlapping);
    return {Min(cells, lasts), AtMost(cells, lasts)};
  }

  Expr Apply(Expr x, const Spans& rows, const Spans& columns) const {
    const auto [row_cells, is_new_row] = Taps(rows, x.dim(1));
    const auto [column_cells, is_new_column] = Taps(columns, x.dim(2));
    // Both of these are [H,W,taps].
    const auto joined = [&](Expr of_rows, Opcode opcode, Expr of_columns) {
      const Expr both = of_rows.Reshape({of_rows.dim(0), 1, of_rows.dim(1), 1})
                            .Apply(opcode, Unsqueeze(of_columns, 1));
      return both.Reshape({both.dim(0), both.dim(1), both.dim(2) * both.dim(3)});
    };
    const Expr cells = joined(row_cells * x.dim(2), Opcode::kAdd, column_cells);
    const Expr is_new = Unsqueeze(joined(is_new_row, Opcode::kMul, is_new_column), 3);
    const Expr windows = x.Reshape({x.dim(0), x.dim(1) * x.dim(2), x.dim(3)}).Gather(cells, 1);
    if (is_max) {
      const Expr taps = windows.MoveAxis(3, 4);
      return TakeFromRows(taps, ArgExtreme(Reduction::kMax, taps, 4, /*prefers_last=*/false))
          .Squeeze({4});
    }
    const Expr wide = IsFloat(x.dtype()) ? windows.Widen() : windows.Cast(DType::kFloat64);
    return (Sum(WhereElse(is_new, wide, 0), {3}) / Sum(is_new, {2}).Cast(wide.dtype()))
        .Squeeze({3})
        .Cast(x.dtype());
  }
};

struct FractionalPool {
  Pooling pooling;
  std::vector<double> pooling_ratio;
  bool pseudo_random = false, deterministic = false;

  void Attrs(AttrVisitor& v) {
    v.Required("pooling_ratio", pooling_ratio, Reals(),
               "By how much each axis shrinks. The first and the last are 1.");
    v.Optional("pseudo_random", pseudo_random, Boolean(),
               "Whether the bounds are evenly spaced from a random start, and not shuffled.");
    pooling.Attrs(v);
    v.Optional("deterministic", deterministic, Boolean(),
               "Whether a front end gives each call the same key.");
  }
  absl::Status Check() const {
    const std::vector<double>& ratio = pooling_ratio;
    if (ratio.size() == 4 && ratio[0] == 1 && ratio[1] >= 1 && ratio[2] >= 1 && ratio[3] == 1)
      return absl::OkStatus();
    return BadAttribute("pooling_ratio", "must be 1, two numbers from 1 on, and 1, got {}", ratio);
  }

  // `u` has a uniform draw for each window.
  Spans Draw(Expr u, int64_t size) const {
    const int64_t count = u.count();
    const Expr shifted =
        Arange(u.builder(), count + 1) * size + (u.Slice(0, 0, 1) * count).Cast(DType::kInt64);
    const Expr widths = Less(Ranking(u, count, /*largest=*/false), size % count) + size / count;
    return {pseudo_random ? shifted / count : CumSum(widths, 0).Pad({1}, {0}),
            CeilDiv(size, count)};
  }

  absl::StatusOr<Exprs> Lower(Expr x, Expr key) const {
    RETURN_IF_ERROR(CheckKey(key));
    RETURN_IF_ERROR(CheckRank("x", x, 4));
    RETURN_IF_ERROR(CheckNotEmpty("x", x));
    const auto count = [&](int axis) {
      // MindSpore divides in float32, where 33 / 1.1 is 30.
      const float quotient =
          static_cast<float>(x.dim(axis)) / static_cast<float>(pooling_ratio[axis]);
      return std::min(static_cast<int64_t>(quotient), x.dim(axis));
    };
    if (count(1) == 0 || count(2) == 0)
      return BadAttribute("pooling_ratio", "{} leaves nothing of x {}", pooling_ratio, x.type());
    const Expr u = RandomUniform(key, {DType::kFloat64, {count(1) + count(2)}});
    const Spans rows = Draw(u.Slice(0, 0, count(1)), x.dim(1)),
                columns = Draw(u.Slice(0, count(1), count(2)), x.dim(2));
    return Exprs{pooling.Apply(x, rows, columns), rows.bounds, columns.bounds};
  }
};

absl::StatusOr<Spans> GivenSpans(Lowering& lowering, std::string_view name, Expr bounds,
                                 int64_t size) {
  RETURN_IF_ERROR(CheckRank(name, bounds, 1));
  ASSIGN_OR_RETURN(const Dims known, KnownInts(lowering, name, bounds));
  if (known.size() < 2 || known[0] < 0 || known.back() > size ||
      std::ranges::adjacent_find(known, std::greater_equal()) != known.end()) {
    return Error(Reason::kIndexOutOfRange,
                 "{} must be at least two numbers that ascend within [0, {}]", name, size);
  }
  Spans spans{Ints(lowering, known), 0};
  for (size_t i = 1; i < known.size(); ++i)
    spans.widest = std::max(spans.widest, known[i] - known[i - 1]);
  return spans;
}

absl::StatusOr<Expr> GradientOfPool(Lowering& lowering, const Pooling& pooling, Expr x, Expr dy,
                                    Expr row_bounds, Expr column_bounds) {
  RETURN_IF_ERROR(CheckRank("orig_input", x, 4));
  RETURN_IF_ERROR(CheckNotEmpty("orig_input", x));
  ASSIGN_OR_RETURN(const Spans rows,
                   GivenSpans(lowering, "row_pooling_sequence", row_bounds, x.dim(1)));
  ASSIGN_OR_RETURN(const Spans columns,
                   GivenSpans(lowering, "col_pooling_sequence", column_bounds, x.dim(2)));
  const DType real = IsFloat(x.dtype()) ? x.dtype() : DType::kFloat64;
  ASSIGN_OR_RETURN(const Expr dx,
                   Pullback([&](Expr at) { return pooling.Apply(at, rows, columns); }, x.Cast(real),
                            "out_backprop", dy.Cast(real)));
  return dx.Cast(dy.dtype());
}

struct MaxPoolGrad {
  Pooling pooling{.is_max = true};

  void Attrs(AttrVisitor& v) { pooling.Attrs(v); }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr y, Expr dy, Expr rows,
                             Expr columns) const {
    RETURN_IF_ERROR(CheckShape("orig_output", y, dy.shape(), "that of out_backprop"));
    return GradientOfPool(lowering, pooling, x, dy, rows, columns);
  }
};

struct AvgPoolGrad {
  Pooling pooling{.is_max = false};
  Dims input_shape;

  void Attrs(AttrVisitor& v) {
    pooling.Attrs(v);
    v.Required("orig_input_tensor_shape", input_shape, Integers{{1}, 4}, "That of x.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr dy, Expr rows, Expr columns) const {
    ASSIGN_OR_RETURN(const Expr zeros, StandIn(dy, input_shape));
    return GradientOfPool(lowering, pooling, zeros, dy, rows, columns);
  }
};

OpDef DefinePool(std::string_view name, bool is_max, std::string_view doc) {
  return DefineOp({.name = name,
                   .inputs = {Shaped("x", "N57C"), RandomKey()},
                   .dtypes = NumberDTypes(),
                   .doc = doc,
                   .domain = kSmall,
                   .outputs = {{"y"}, {"row_pooling_sequence"}, {"col_pooling_sequence"}},
                   .example = R"({"pooling_ratio": [1, 1.5, 2, 1]})"},
                  FractionalPool{{is_max}});
}

}  // namespace

std::vector<OpDef> PoolFractionalOps() {
  const InputSchema rows = Index("row_pooling_sequence"), columns = Index("col_pooling_sequence");
  return {
      DefinePool("FractionalMaxPool", /*is_max=*/true,
                 "The maximum of each window of x [N,H,W,C], and the windows' random bounds."),
      DefinePool("FractionalAvgPool", /*is_max=*/false,
                 "As FractionalMaxPool, with the mean. Integers truncate."),
      DefineOp({.name = "FractionalMaxPoolGrad",
                .inputs = {"orig_input", "orig_output", "out_backprop", rows, columns},
                .dtypes = NumberDTypes(),
                .doc = "The gradient of FractionalMaxPool.",
                .domain = kSmall,
                .fails_on_data = true,
                .shapes = OutputShapes::kFromValues},
               MaxPoolGrad()),
      DefineOp({.name = "FractionalAvgPoolGrad",
                .inputs = {"out_backprop", rows, columns},
                .dtypes = NumberDTypes(),
                .doc = "The gradient of FractionalAvgPool.",
                .domain = kSmall,
                .call = {"orig_input_tensor_shape", "out_backprop", "row_pooling_sequence",
                         "col_pooling_sequence"},
                .fails_on_data = true,
                .example = R"({"orig_input_tensor_shape": [1, 5, 4, 2]})",
                .shapes = OutputShapes::kFromValues},
               AvgPoolGrad()),
  };
}

}  // namespace opserve::ops::mindspore
