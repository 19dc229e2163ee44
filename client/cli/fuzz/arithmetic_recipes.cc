// Elementwise ops, reductions, products and norms.

#include <absl/strings/match.h>

#include <algorithm>

#include "client/cli/fuzz/recipes.h"

namespace opserve::fuzz {
namespace {

constexpr Range kAnything{.edges = Edges::kAll};
constexpr Range kPositive{0.25, 4};

void Unary(Draft& d) { d.Data(d.Shape(0, 5), kAnything); }

void Elementwise(Draft& d) {
  const std::vector<client::OpInfo::Operand>& inputs = d.op().typed_inputs;
  const Dims shape = d.Shape(0, 5);
  for (const client::OpInfo::Operand& input : inputs) {
    const int64_t count = d.CountFor(input);
    if (count == 0) break;
    const bool is_alone = inputs.size() == 1 && count == 1;
    for (int64_t i = 0; i < count; ++i) {
      d.Random({d.DTypeFor(input), is_alone ? shape : d.Broadcasting(shape)}, d.DomainOf(input));
    }
    if (input.is_variadic) d.SetMagnitude(4);
  }
  d.GuessIntegers(shape);
}

void Clip(Draft& d) {
  d.Data(d.Shape(0, 5), kAnything);
  d.Chance("min", 0.8) ? d.Data({}) : d.LeaveOut();
  if (d.Chance("max", 0.8)) d.Data({});
}

void Cast(Draft& d) {
  const DType to = d.Among<DType>("to", {kRealDTypes.rbegin(), kRealDTypes.rend()});
  d.Data(d.Shape(0, 4), IsFloat(d.dtype()) ? Range{-300, 300, Edges::kAll} : kAnything);
  if (d.Is("onnx.CastLike")) return d.Random({to, {1}});
  d.Set(d.is_onnx() ? "to" : "dtype", std::string(NameOf(to)));
}

void BitCast(Draft& d) {
  std::vector<DType> alike(kRealDTypes.begin(), kRealDTypes.end());
  std::erase_if(alike, [&](DType dtype) { return ByteSize(dtype) != ByteSize(d.dtype()); });
  Unary(d);
  d.Set("to", std::string(NameOf(d.Among<DType>("to", alike))));
}

void Dropout(Draft& d) {
  Unary(d);
  d.SetOutputCount(d.Between("outputs", 1, 2));
  if (!d.Awkward("training", 0.5)) return;  // It then has no gradient.
  d.Given({DType::kFloat32, {}}, {d.Among<double>("ratio", {0.5, 0, 0.1, 0.75})});
  d.Given({DType::kBool, {}}, {1});
}

void ReduceOver(Draft& d, const Dims& shape, Range range) {
  d.Data(shape, range);
  Dims axes;
  int64_t terms = 1;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!d.Chance("reduced")) continue;
    axes.push_back(d.Spelt(axis, shape));
    terms *= shape[axis];
  }
  if (!axes.empty()) d.Has("axis") ? d.Set("axis", axes) : d.Indices(axes);
  if (d.op().name.ends_with("Sum"))
    d.SetMagnitude(SumMagnitude(axes.empty() ? Product(shape) : terms));
}

void Reduce(Draft& d) { ReduceOver(d, d.Shape(1, 5), d.domain()); }

// Near 1, so that no order of the factors overflows.
Range Factors(Draft& d) {
  const Range floats = d.Chance("negative") ? Range{-1.05, -0.95} : Range{0.95, 1.05};
  return IsFloat(d.dtype()) ? floats : Range{1, 3};
}

void ReduceProd(Draft& d) {
  const Range factors = Factors(d);
  ReduceOver(d, d.Shape(1, 4, 400), factors);
}

void CumProd(Draft& d) {
  const Dims shape = d.Shape(1, 4, 400);
  d.Data(shape, Factors(d));
  d.Index(d.Spelt(d.Axis(shape), shape));
}

void AlongAxis(Draft& d, Range range) {
  const Dims shape = d.Shape(1, 4);
  d.Data(shape, range);
  d.Set("axis", d.Spelt(d.Axis(shape), shape));
}

void Softmax(Draft& d) {
  AlongAxis(d, d.Awkward("large", 0.2) ? Range{-100, 100} : d.domain());
  d.SetMagnitude(absl::StrContains(d.op().name, "Log") ? 4 : 0.01);
}

void ArgExtreme(Draft& d) { AlongAxis(d, kAnything); }

void CumSum(Draft& d) {
  const Dims shape = d.Shape(1, 4, 8192);
  const int64_t axis = d.Axis(shape);
  d.Data(shape, kTerms);
  d.Index(d.Spelt(axis, shape));
  d.SetMagnitude(SumMagnitude(shape[axis]));
}

void Unique(Draft& d) {
  const Dims shape = d.Shape(1, 3, 400);
  d.Data(shape, d.Awkward("edges", 0.3) ? kAnything : Range{0, 2});
  if (d.Chance("axis")) d.Set("axis", d.Spelt(d.Axis(shape), shape));
  d.SetOutputCount(d.Between("outputs", 1, 4));
}

void TopK(Draft& d) {
  const Dims shape = d.Shape(1, 4, 8192);
  const int64_t axis = d.Axis(shape);
  d.Data(shape, kAnything);
  d.Indices({d.Size("k", shape[axis])});
  d.Set("axis", d.Spelt(axis, shape));
  d.KeepDefault("sorted");
  d.SetOutputCount(2);
}

void MatMul(Draft& d) {
  const bool is_batched = d.Is("BatchMatMul") || d.Is("onnx.MatMul");
  const Dims batch = is_batched ? d.Shape(d.is_onnx() ? 0 : 1, 2, 6) : Dims();
  const int64_t most = is_batched ? 80 : 140;
  const int64_t m = d.Size("m", most), n = d.Size("n", most), k = d.Size("k", 2 * most);
  const auto matrix = [&](int64_t rows, int64_t columns, bool is_transposed, Range range) {
    Dims shape = d.Broadcasting(batch);
    shape.insert(shape.end(), {is_transposed ? columns : rows, is_transposed ? rows : columns});
    d.Data(d.Is("onnx.MatMul") && d.Chance("vector", 0.1) ? Dims{k} : shape, range);
  };
  matrix(m, k, d.Flag(d.is_onnx() ? "transA" : "transpose_a"), d.domain());
  matrix(k, n, d.Flag(d.is_onnx() ? "transB" : "transpose_b"), kWeights);
  if (d.Is("onnx.Gemm")) {
    if (d.Chance("C")) d.Data(d.Broadcasting({m, n}));
    // Scaled integers might leave their dtype's range.
    if (!IsFloat(d.dtype())) {
      d.KeepDefault("alpha");
      d.KeepDefault("beta");
    }
  }
  d.SumProducts(ProductMagnitude(k));
}

// Sometimes all equal and far from 0, where the rounding of a mean would show.
Range NormalisedRange(Draft& d) {
  return d.Awkward("flat", 0.15) ? Range{1777.77, 1777.77} : kTerms;
}

// With a smaller epsilon, nearly equal values would magnify the rounding of their mean.
void Normalises(Draft& d) {
  d.Set("epsilon", d.Among<double>("epsilon", {0.5, 0.1, 0.01}));
  d.SetMagnitude(16);
}

int64_t ChannelsOf(Draft& d, const Dims& shape) {
  return d.Word("data_format") == "NHWC" ? shape.back() : shape[1];
}

void BiasAdd(Draft& d) {
  const Dims shape = d.Shape(2, 5);
  d.Data(shape, kAnything);
  d.Data({ChannelsOf(d, shape)}, kAnything);
}

void BatchNorm(Draft& d) {
  const Dims shape = d.Shape(2, 4);
  const int64_t channels = ChannelsOf(d, shape);
  d.Data(shape, kTerms);
  for (const Range range : {Range{}, Range{}, Range{}, kPositive}) d.Data({channels}, range);
  if (d.Flag("training_mode")) d.SetOutputCount(d.Between("outputs", 1, 3));
  Normalises(d);
}

void LayerNorm(Draft& d) {
  const Dims shape = d.Shape(1, 4);
  const int64_t axis = d.Axis(shape);
  const Dims tail(shape.begin() + axis, shape.end());
  d.Data(shape, NormalisedRange(d));
  d.Data(tail);
  if (!d.is_onnx() || d.Chance("bias")) d.Data(tail);
  if (d.is_onnx()) {
    d.Set("axis", d.Spelt(axis, shape));
    d.SetOutputCount(d.Between("outputs", 1, 3));
  } else {
    d.Set("begin_norm_axis", axis);
    d.Set("begin_params_axis", axis);
  }
  Normalises(d);
}

void ChannelNorm(Draft& d) {
  Dims shape = d.Shape(3, 5, Draft::kElements / 4);
  if (d.Has("num_groups")) {
    const int64_t groups = d.Size("groups", 4);
    shape[1] *= groups;
    d.Set("num_groups", groups);
  }
  d.Data(shape, NormalisedRange(d));
  d.Data({shape[1]});
  d.Data({shape[1]});
  Normalises(d);
}

}  // namespace

std::vector<RecipeEntry> ArithmeticRecipes() {
  return {
      {"family:elementwise", Elementwise},
      {"family:reduction", Reduce},
      {"family:softmax", Softmax},
      {"family:matmul", MatMul},
      {"onnx.NonZero onnx.Size", Unary},
      {"onnx.Clip", Clip},
      {"onnx.BitCast", BitCast},
      {"Cast onnx.Cast onnx.CastLike", Cast},
      {"onnx.Dropout", Dropout},
      {"ReduceProd onnx.ReduceProd", ReduceProd},
      {"onnx.ArgMax onnx.ArgMin", ArgExtreme},
      {"onnx.CumSum", CumSum},
      {"onnx.CumProd", CumProd},
      {"onnx.TopK", TopK},
      {"onnx.Unique", Unique},
      {"BiasAdd", BiasAdd},
      {"BatchNorm onnx.BatchNormalization", BatchNorm},
      {"LayerNorm onnx.LayerNormalization", LayerNorm},
      {"onnx.GroupNormalization onnx.InstanceNormalization", ChannelNorm},
  };
}

}  // namespace opserve::fuzz
