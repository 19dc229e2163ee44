#include "kernels/ops/lib/gradient_rules.h"

#include <utility>

#include "kernels/ops/lib/backward.h"
#include "kernels/ops/lib/complex.h"
#include "kernels/ops/lib/conv.h"
#include "kernels/ops/lib/deform.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/linear_algebra.h"
#include "kernels/ops/lib/scan.h"
#include "kernels/ops/lib/shape.h"

namespace opserve::ops {
namespace {

using prim::Reduction;

// Unlike an exclusive product by division, its gradients are exact at zeros, to any order.
Expr PairwiseProduct(Expr x, const Dims& axes) {
  for (const int64_t each : axes) {
    const auto axis = static_cast<int>(each);
    while (x.dim(axis) > 1) {
      const int64_t half = x.dim(axis) / 2;
      const Exprs parts = Split(x, axis, {half, half, x.dim(axis) % 2});
      x = Concat(Exprs{parts[0] * parts[1], parts[2]}, axis);
    }
  }
  return x;
}

// The product, summed to `shape`. The leading axes that are summed join the inner one, so that no
// matrix is kept for each index of them.
Expr ProductSummedTo(Expr left, Expr right, const Dims& shape) {
  const int rows = left.rank() - 2, columns = rows + 1;
  Dims kept, summed;
  for (int axis = 0; axis < rows; ++axis) {
    (shape[axis] == 1 && left.dim(axis) > 1 ? summed : kept).push_back(axis);
  }
  if (summed.empty()) return MatMul(left, right);
  const auto folded = [&](Expr x, int outer, int inner) {
    Dims order = kept, sizes;
    order.push_back(outer);
    for (const int64_t axis : order) sizes.push_back(x.dim(axis));
    sizes.push_back(x.count() / Product(sizes));
    order.insert(order.end(), summed.begin(), summed.end());
    order.push_back(inner);
    return x.Transpose(std::move(order)).Reshape(std::move(sizes));
  };
  return MatMul(folded(left, rows, columns), Transposed(folded(right, columns, rows)))
      .Reshape(shape);
}

// The gradient of a transposed operand is computed transposed, so that it lies as its tensor does.
Expr ProductLike(Expr operand, Expr left, Expr right) {
  if (!Is<prim::Transpose>(operand.builder().graph()[operand.value()].primitive)) {
    return ProductSummedTo(left, right, operand.shape());
  }
  return Transposed(
      ProductSummedTo(Transposed(right), Transposed(left), Transposed(operand).shape()));
}

Expr Scattered(std::optional<Reduction> reduction, Expr x, Expr indices, Expr updates) {
  return Emit(prim::Scatter{reduction}, {x, indices, updates}, x.type());
}

class Rules {
 public:
  using Result = absl::StatusOr<Gradients>;

  Rules(const Pullback& pullback, Expr y) : pullback_(pullback), y_(y) {}

  // Leaves have no inputs, and the tape itself routes results and slices.
  Result operator()(const prim::Input&) const { return Gradients(); }
  Result operator()(const prim::Constant&) const { return Gradients(); }
  Result operator()(const prim::Result&) const { return Gradients(); }
  Result operator()(const prim::Slice&) const { return Gradients(); }

  Result operator()(const prim::Reshape&) const { return Gradients{g().Reshape(x().shape())}; }
  Result operator()(const prim::Broadcast&) const { return Gradients{SumTo(g(), x().shape())}; }
  Result operator()(const prim::Transpose& transpose) const {
    Dims inverse(y_.rank());
    for (int axis = 0; axis < y_.rank(); ++axis) inverse[transpose.permutation[axis]] = axis;
    return Gradients{g().Transpose(std::move(inverse))};
  }

  Result operator()(const prim::Map& map) const {
    return GradientOfMap(map.program, pullback_, y_);
  }

  Result operator()(const prim::Reduce& reduce) const {
    if (!reduce.producer.is_identity() || x().shape() != reduce.domain) {
      return Through([&](std::span<const Expr> inputs) {
        const Expr produced = Unfused(reduce.producer, inputs).Broadcast(reduce.domain);
        return produced.Reduce(reduce.reduction, reduce.axes);
      });
    }
    switch (reduce.reduction) {
      case Reduction::kSum: return Gradients{g().Broadcast(reduce.domain)};
      case Reduction::kMean: {
        const Expr each = g().Widen() / (x().count() / y_.count());
        return Gradients{each.Cast(y_.dtype()).Broadcast(reduce.domain)};
      }
      case Reduction::kProd:
        return Through([&](std::span<const Expr> inputs) {
          return PairwiseProduct(inputs[0].Widen(), reduce.axes);
        });
      default: break;
    }
    // Equal extremes get equal shares.
    const Expr is_extreme = AsReal(Equal(x(), y_));
    const Expr ties = Max(is_extreme.Reduce(Reduction::kSum, reduce.axes), 1);
    return Gradients{Masked(is_extreme, AsReal(g()) / ties)};
  }

  Result operator()(const prim::Conv& conv) const {
    if (HasWork(conv.epilogue)) return ThroughEpilogue(conv, 2, /*bias_axis=*/1);
    const DType dtype = IsFloat(y_.dtype()) ? y_.dtype() : DType::kFloat64;
    const Expr dy = g().Cast(dtype), image = x().Cast(dtype), weight = input(1).Cast(dtype);
    if (pullback_.is_wanted[0]) {
      RETURN_IF_ERROR(TransposedConv::CheckWeight(dy, weight, conv.groups));
    }
    const auto of_image = [&] {
      return ConvBackwardData(dy, weight, SpatialSizes(image), conv.window, conv.groups);
    };
    const auto of_weight = [&] { return ConvBackwardFilter(dy, image, conv.window, conv.groups); };
    return Gradients{pullback_.IfWanted(0, of_image), pullback_.IfWanted(1, of_weight)};
  }

  Result operator()(const prim::DeformConv& conv) const {
    if (HasWork(conv.epilogue)) return ThroughEpilogue(conv, 3, /*bias_axis=*/1);
    if (x().is_empty()) return Gradients();
    return Through([&](std::span<const Expr> inputs) {
      return ConvolveDeformedSamples(inputs[0], inputs[1], inputs[2], conv);
    });
  }

  Result operator()(const prim::MatMul& product) const {
    if (HasWork(product.epilogue)) return ThroughEpilogue(product, 2, y_.rank() - 1);
    const Expr a = x().Cast(y_.dtype()), b = input(1).Cast(y_.dtype());
    return Gradients{pullback_.IfWanted(0, [&] { return ProductLike(a, g(), Transposed(b)); }),
                     pullback_.IfWanted(1, [&] { return ProductLike(b, Transposed(a), g()); })};
  }

  Result operator()(const prim::Pool& pool) const {
    const auto is_one = [](int64_t stride) { return stride == 1; };
    if (pool.pooling != prim::Pooling::kSumOverDivisor ||
        !std::ranges::all_of(pool.window.stride, is_one)) {
      return Gradients{PoolBackward(g(), x(), pool)};
    }
    // A moving sum is its own transpose, but for the padding.
    prim::Pool mirrored = pool;
    for (int i = 0; i < pool.window.rank(); ++i) {
      mirrored.window.pad_before[i] = pool.window.size[i] - 1 - pool.window.pad_before[i];
      mirrored.window.pad_after[i] = x().dim(2 + i) + pool.window.pad_before[i] - y_.dim(2 + i);
    }
    return Gradients{Emit(std::move(mirrored), {g()}, x().type())};
  }

  Result operator()(const prim::Pad& pad) const {
    Expr inside = g();
    for (int axis = 0; axis < y_.rank(); ++axis) {
      inside = inside.StridedSlice(axis, pad.before[axis], pad.between[axis] + 1, x().dim(axis));
    }
    return Gradients{inside};
  }

  Result operator()(const prim::Concat& concat) const {
    Dims sizes;
    for (const Expr part : pullback_.inputs) sizes.push_back(part.dim(concat.axis));
    const Exprs parts = Split(g(), concat.axis, sizes);
    return Gradients(parts.begin(), parts.end());
  }

  Result operator()(const prim::Gather& gather) const {
    const int64_t size = x().dim(gather.axis);
    // A sum trusts its positions, and the forward Gather may have been dropped.
    ASSIGN_OR_RETURN(const Expr checked, CheckedIndices(input(1), size));
    return Gradients{SumAt(AsNumber(g()).Widen(), gather.axis, checked, size)};
  }

  Result operator()(const prim::Scatter& scatter) const {
    if (!scatter.reduction) return OfReplacement();
    if (scatter.reduction == Reduction::kSum) return Gradients{g(), std::nullopt, RowsOf(g())};
    return scatter.reduction == Reduction::kProd ? OfScatteredProduct() : OfScatteredExtreme();
  }

  Result operator()(const prim::CumSum& sum) const {
    return Gradients{CumSum(g(), sum.axis, {.reverse = true})};
  }

  // They give positions or bits.
  Result operator()(const prim::BitCast&) const { return Gradients(); }
  Result operator()(const prim::TopK&) const { return Gradients(); }
  Result operator()(const prim::Suppress&) const { return Gradients(); }
  Result operator()(const prim::RandomBits&) const { return Gradients(); }

  Result operator()(const prim::Special& special) const {
    return GradientOfSpecial(special.function, pullback_, y_);
  }

  Result operator()(const prim::LinearAlgebra& algebra) const {
    return GradientOfLinearAlgebra(algebra, pullback_, y_);
  }

  Result operator()(const prim::Complex&) const {
    return Gradients{RealPart(g()), -ImaginaryPart(g())};
  }
  Result operator()(const prim::ImaginaryPart&) const {
    return Gradients{FromParts(g().Scalar(0), -g())};
  }

  Result operator()(const prim::Composite& composite) const {
    return GradientOfComposite(composite, pullback_, y_);
  }

  Result operator()(const prim::Custom& custom) const {
    return Error(Reason::kInvalidRequest, "{} is a plugin's kernel, which has no gradient",
                 custom.name);
  }

 private:
  Expr input(size_t index) const { return pullback_.inputs[index]; }
  Expr x() const { return input(0); }
  Expr g() const { return pullback_.cotangent(); }

  Result Through(absl::FunctionRef<Expr(std::span<const Expr>)> body) const {
    return ThroughBody([&](std::span<const Expr> inputs) { return Exprs{body(inputs)}; },
                       pullback_);
  }

  static bool HasWork(const Epilogue& epilogue) {
    return epilogue.bias || epilogue.residual || epilogue.is_activated();
  }

  Result ThroughEpilogue(Primitive plain, size_t operands, int bias_axis) const {
    const Epilogue epilogue = std::exchange(*EpilogueOf(plain), {});
    return Through([&](std::span<const Expr> inputs) {
      Expr sum = y_.Wrap(y_.builder().Add(plain, ValuesOf(inputs.first(operands)), y_.type()));
      if (epilogue.bias) sum = sum + inputs[operands].AlongAxis(bias_axis, sum.rank());
      if (epilogue.residual) sum = sum + inputs.back();
      return epilogue.is_activated() ? Unfused(epilogue.ActivationOn(sum.dtype()), {&sum, 1}) : sum;
    });
  }

  // The rest are for Scatter.

  Expr RowsOf(Expr x) const { return x.Gather(input(1), 0); }
  Expr PlusRows(Expr x, Expr rows) const { return Scattered(Reduction::kSum, x, input(1), rows); }

  // Of the updates of one row, only the last counts.
  Gradients OfReplacement() const {
    const Expr turn = Arange(y_.builder(), input(1).count()).AlongAxis(0, 2);
    const Expr none = Full(y_.builder(), turn.type().WithDim(0, y_.dim(0)), -1);
    const Expr last = Scattered(std::nullopt, none, input(1), turn);
    return {Masked(Less(last, 0), g()), std::nullopt,
            Masked(Equal(RowsOf(last), turn), RowsOf(g()))};
  }

  Gradients OfScatteredExtreme() const {
    const Expr x_wins = AsReal(Equal(x(), y_)), update_wins = AsReal(Equal(input(2), RowsOf(y_)));
    const Expr share = AsReal(g()) / Max(PlusRows(x_wins, update_wins), 1);
    return {Masked(x_wins, share), std::nullopt, Masked(update_wins, RowsOf(share))};
  }

  // An update's factor is the product of the others, which dividing gives only where none is 0. A
  // lone 0 among them stays a factor, for the second derivative.
  Gradients OfScatteredProduct() const {
    const Expr start = AsReal(x()), updates = AsReal(input(2)), dy = AsReal(g());
    const auto times_rows = [&](Expr x, Expr rows) {
      return Scattered(Reduction::kProd, x, input(1), rows);
    };
    const auto sum_of_others = [&](Expr rows) {
      return RowsOf(PlusRows(ZerosLike(start), rows)) - rows;
    };
    const Expr is_zero = Not(updates), nonzero = Where(is_zero, updates.Scalar(1), updates);
    const Expr zero_count = sum_of_others(is_zero);
    const Expr zeros =
        Not(zero_count) + Masked(Equal(zero_count, 1), sum_of_others(Masked(is_zero, updates)));
    return {times_rows(dy, updates), std::nullopt,
            RowsOf(times_rows(start, nonzero) * dy) / nonzero * zeros};
  }

  const Pullback& pullback_;
  const Expr y_;
};

}  // namespace

absl::StatusOr<Gradients> ApplyGradientRule(const Primitive& primitive, const Pullback& pullback,
                                            Expr y) {
  return std::visit(Rules(pullback, y), primitive);
}

Expr SumTo(Expr x, const Dims& shape) {
  const int added = x.rank() - static_cast<int>(shape.size());
  Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < added || shape[axis - added] != x.dim(axis)) axes.push_back(axis);
  }
  return axes.empty() ? x : AsNumber(x).Reduce(Reduction::kSum, std::move(axes)).Reshape(shape);
}

}  // namespace opserve::ops
