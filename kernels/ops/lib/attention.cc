#include "kernels/ops/lib/attention.h"

#include <cmath>

#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/norm.h"

namespace opserve::ops {
namespace {

Expr SoftmaxWithSink(Expr scores, Expr sink) {
  const Expr column = sink.Cast(scores.dtype()).Broadcast(scores.type().WithDim(3, 1).shape);
  return Softmax(Concat(Exprs{scores, column}, 3), 3).Slice(3, 0, scores.dim(3));
}

}  // namespace

Expr SplitHeads(Expr x, int64_t heads) {
  return x.Reshape({x.dim(0), x.dim(1), heads, x.dim(2) / heads}).Transpose({0, 2, 1, 3});
}

Expr MergeHeads(Expr x) {
  return x.Transpose({0, 2, 1, 3}).Reshape({x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

absl::StatusOr<Attended> Attention(Expr query, Expr key, Expr value,
                                   const AttentionOptions& options) {
  const DType wide = AccumulatorOf(query.dtype());
  const TensorType all_scores = query.type().WithDType(wide).WithDim(3, key.dim(2));
  const TensorType output = query.type().WithDim(3, value.dim(3));
  RETURN_IF_ERROR(CheckSizeFits(all_scores));
  RETURN_IF_ERROR(CheckSizeFits(output.WithDType(wide)));
  // The heads that share a key are rows of one product, so keys and values are never repeated.
  const auto by_key = [&](Expr x) {
    return x.Reshape({x.dim(0), key.dim(1), x.dim(1) / key.dim(1) * x.dim(2), x.dim(3)});
  };
  // Scaling the query is less work than scaling the scores, and lets a bias join the product.
  const double scale = options.scale != 0 ? options.scale : 1 / std::sqrt(query.dim(3));
  Expr scores = MatMul(by_key(query.Widen() * scale), key.Widen().Transpose({0, 1, 3, 2}))
                    .Reshape(all_scores.shape);
  if (options.softcap > 0) {
    scores = (scores / options.softcap).Apply(Opcode::kTanh) * options.softcap;
  }
  if (options.bias) scores = scores + options.bias->Cast(wide);
  if (options.visible) scores = WhereElse(*options.visible, scores, -INFINITY);
  const Expr weights = options.sink ? SoftmaxWithSink(scores, *options.sink) : Softmax(scores, 3);
  const Expr sums = MatMul(by_key(weights), value.Widen()).Reshape(output.shape);
  return Attended{sums.Cast(output.dtype), scores, weights};
}

Expr CausalMask(Expr positions, int64_t keys, std::optional<int64_t> window) {
  const Expr own = positions.Reshape({positions.dim(0), 1, positions.dim(1), 1});
  const Expr place = Arange(positions.builder(), keys), is_earlier = AtMost(place, own);
  if (!window || *window >= keys) return is_earlier;
  return is_earlier * Less(own - *window, place);
}

}  // namespace opserve::ops
