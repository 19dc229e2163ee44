#include "kernels/diagnosis/error_bound.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace opserve::diagnosis {
namespace {

constexpr DType kBoundDType = DType::kFloat64;
// Winograd's guard admits an output whose terms are 16 times below its tile's, under weak taps.
constexpr double kOwnTermsMargin = 256;

// All three are float64.
void AddGaps(const Tensor& from, const Tensor& to, const Tensor& bound) {
  const double *a = from.elements<double>().data(), *b = to.elements<double>().data();
  for (double& each : bound.elements<double>()) each += Gap(*a++, *b++);
}

// A program on given inputs, taken apart so that any instruction's result can be seen or changed.
class Dissection {
 public:
  // The result of `instruction` becomes `result * factor + shift`.
  struct Nudge {
    int instruction = -1;
    double factor = 1, shift = 0;
  };

  Dissection(const Program& program, std::span<const Tensor> inputs, Dims domain,
             const Oracle& oracle)
      : program_(program), inputs_(inputs), domain_(std::move(domain)), oracle_(oracle) {}

  int last() const { return static_cast<int>(program_.instructions.size()) - 1; }

  // As float64, over the whole domain.
  absl::StatusOr<Tensor> ResultOf(int instruction, const Nudge& nudge) const {
    Builder b;
    Values results;
    for (const Instruction& each : program_.instructions) {
      const auto [opcode, dtype, x, y, z, constant] = each.Renumbered(results);
      Values operands = {x, y, z};
      operands.resize(OperandCount(opcode));
      Value result = opcode == Opcode::kInput      ? b.Constant(inputs_[x])
                     : opcode == Opcode::kConstant ? b.Scalar(dtype, constant)
                     : opcode == Opcode::kCast     ? b.Cast(x, dtype)
                                                   : b.Apply(opcode, operands);
      if (std::ssize(results) == nudge.instruction) {
        result = b.Binary(Opcode::kMul, b.Cast(result, kBoundDType),
                          b.Scalar(kBoundDType, nudge.factor));
        result = b.Cast(b.Binary(Opcode::kAdd, result, b.Scalar(kBoundDType, nudge.shift)), dtype);
      }
      results.push_back(result);
    }
    const Value wanted =
        b.ExpandRank(b.Cast(results[instruction], kBoundDType), std::ssize(domain_));
    return oracle_.Evaluate(b, b.Broadcast(wanted, domain_));
  }

  absl::StatusOr<Tensor> ErrorBound() const {
    ASSIGN_OR_RETURN(const Tensor result, ResultOf(last(), {}));
    ASSIGN_OR_RETURN(Tensor bound, ZeroBound(domain_, oracle_));
    for (int i = 0; i <= last(); ++i) {
      if (IsApproximate(program_.instructions[i])) RETURN_IF_ERROR(AddEffectOf(i, result, bound));
    }
    return bound;
  }

 private:
  // How far the program's result moves when an approximation is at either end of its range.
  absl::Status AddEffectOf(int index, const Tensor& result, const Tensor& bound) const {
    const DType dtype = program_.instructions[index].dtype;
    const OpcodeTraits& traits = TraitsOf(program_.instructions[index].opcode);
    const double relative = ApproximationError(dtype, traits.ulps);
    double absolute = Underflow(dtype);
    if (traits.quirk == scalar::Quirk::kCancels) {
      absolute += ApproximationError(AccumulatorOf(dtype), traits.ulps);
    }
    for (const Nudge& nudge : {Nudge{index, 1 + relative}, Nudge{index, 1 - relative},
                               Nudge{index, 1, absolute}, Nudge{index, 1, -absolute}}) {
      ASSIGN_OR_RETURN(const Tensor moved, ResultOf(last(), nudge));
      AddGaps(result, moved, bound);
    }
    return absl::OkStatus();
  }

  const Program& program_;
  const std::span<const Tensor> inputs_;
  const Dims domain_;
  const Oracle& oracle_;
};

absl::StatusOr<Tensor> ErrorBoundOfReduce(const prim::Reduce& reduce,
                                          std::span<const Tensor> inputs, double spread,
                                          const Oracle& oracle) {
  using enum prim::Reduction;
  const Dissection producer(reduce.producer, inputs, reduce.domain, oracle);
  ASSIGN_OR_RETURN(const Tensor terms, producer.ResultOf(producer.last(), {}));
  ASSIGN_OR_RETURN(const Tensor of_terms, producer.ErrorBound());
  Builder b;
  const Value size = b.Unary(Opcode::kAbs, b.Constant(terms)), bound = b.Constant(of_terms);
  if (reduce.reduction == kMin || reduce.reduction == kMax) {
    return oracle.Evaluate(b, b.Reduce(kMax, bound, reduce.axes));
  }
  // With a NaN or an infinity among its terms, the result has to be the reference's.
  for (double& term : terms.elements<double>()) term = std::isfinite(term) ? term : 0;
  if (reduce.reduction == kProd) {
    const Value largest = b.Reduce(kProd, b.Binary(Opcode::kAdd, size, bound), reduce.axes);
    return oracle.Evaluate(b, b.Binary(Opcode::kSub, largest, b.Reduce(kProd, size, reduce.axes)));
  }
  const Value rounding = b.Binary(Opcode::kMul, size, b.Scalar(kBoundDType, spread));
  return oracle.Evaluate(
      b, b.Reduce(reduce.reduction, b.Binary(Opcode::kAdd, rounding, bound), reduce.axes));
}

// What stands for a term in a sum where nothing cancels.
using TermSize = Value (*)(Builder&, Value term);

Value Magnitude(Builder& b, Value term) { return b.Unary(Opcode::kAbs, term); }
Value ZeroIfFinite(Builder& b, Value term) { return b.Binary(Opcode::kSub, term, term); }

// The primitive on the sizes of its inputs.
absl::StatusOr<Tensor> MagnitudesOf(Primitive primitive, std::span<const Tensor> inputs,
                                    const Dims& shape, const Oracle& oracle,
                                    TermSize size = Magnitude) {
  if (Epilogue* epilogue = EpilogueOf(primitive)) epilogue->activation = {};
  Builder b;
  Values values;
  for (const Tensor& input : inputs) {
    const bool is_offsets = Is<prim::DeformConv>(primitive) && values.size() == 2;
    const Value wide = b.Cast(b.Constant(input), kBoundDType);
    values.push_back(is_offsets ? wide : size(b, wide));
  }
  return oracle.Evaluate(b, b.Add(std::move(primitive), std::move(values), {kBoundDType, shape}));
}

bool AddsTerms(const Primitive& primitive) {
  if (const auto* reduce = std::get_if<prim::Reduce>(&primitive)) {
    return reduce->reduction == prim::Reduction::kSum ||
           reduce->reduction == prim::Reduction::kMean;
  }
  const auto* pool = std::get_if<prim::Pool>(&primitive);
  return pool != nullptr ? pool->pooling != prim::Pooling::kMax
                         : Is<prim::Conv, prim::MatMul>(primitive);
}

// Before a mean divides them.
absl::StatusOr<Tensor> SumsOfMagnitudes(Primitive primitive, std::span<const Tensor> inputs,
                                        const Dims& shape, const Oracle& oracle, TermSize size) {
  if (const auto* reduce = std::get_if<prim::Reduce>(&primitive)) {
    const Dissection producer(reduce->producer, inputs, reduce->domain, oracle);
    ASSIGN_OR_RETURN(const Tensor terms, producer.ResultOf(producer.last(), {}));
    Builder b;
    const Value sizes = size(b, b.Constant(terms));
    return oracle.Evaluate(b, b.Reduce(prim::Reduction::kSum, sizes, reduce->axes));
  }
  if (auto* pool = std::get_if<prim::Pool>(&primitive)) {
    pool->pooling = prim::Pooling::kSumOverDivisor;
    pool->divisor = 1;
  }
  return MagnitudesOf(std::move(primitive), inputs, shape, oracle, size);
}

// From the error bound of a step's sums to that of its results. A simple activation hardly
// magnifies an error, but any other may.
absl::StatusOr<Tensor> ThroughActivation(const Step& step, std::span<const Tensor> inputs,
                                         Tensor of_sums, double drift, const Oracle& oracle) {
  Primitive primitive = *step.primitive;
  Epilogue* epilogue = EpilogueOf(primitive);
  if (epilogue == nullptr || epilogue->is_simple()) return of_sums;
  const TensorType& type = step.output.layout;
  const Program program = epilogue->ActivationOn(type.dtype);
  epilogue->activation = {};
  const Graph graph = oracle.GraphOf(primitive, inputs, {type});
  ASSIGN_OR_RETURN(const std::vector<Tensor> unactivated, oracle.Evaluate(graph, graph.outputs));
  const Tensor& sums = unactivated[0];
  const Dissection exact(program, {&sums, 1}, type.shape, oracle);
  ASSIGN_OR_RETURN(const Tensor results, exact.ResultOf(exact.last(), {}));
  ASSIGN_OR_RETURN(Tensor bound, exact.ErrorBound());

  const double relative = drift + 2 * UnitRoundoff(type.dtype);
  for (const double sign : {-1, 1}) {
    std::vector<double> values = sums.ToValues();
    const double* error = of_sums.elements<double>().data();
    for (double& value : values) {
      const double shift = *error++ + relative * std::abs(value);
      if (std::isfinite(shift)) value += sign * shift;
    }
    ASSIGN_OR_RETURN(const Tensor moved_sums, Tensor::FromValues(type, values, oracle.host()));
    ASSIGN_OR_RETURN(
        const Tensor moved,
        Dissection(program, {&moved_sums, 1}, type.shape, oracle).ResultOf(exact.last(), {}));
    AddGaps(results, moved, bound);
  }
  return bound;
}

}  // namespace

absl::StatusOr<Tensor> ZeroBound(const Dims& shape, const Oracle& oracle) {
  ASSIGN_OR_RETURN(Tensor zeros, Tensor::Allocate({kBoundDType, shape}, oracle.host()));
  std::ranges::fill(zeros.elements<double>(), 0);
  return zeros;
}

absl::StatusOr<Tensor> ErrorBoundOf(const Step& step, std::span<const Tensor> inputs,
                                    const NumericsFlags& flags, const Oracle& oracle) {
  const Primitive& primitive = *step.primitive;
  const Layout& output = step.output.layout;
  const auto [spread, drift] = SumErrorOf(step, output.dtype, flags);
  if (const auto* map = std::get_if<prim::Map>(&primitive)) {
    return Dissection(map->program, inputs, output.shape, oracle).ErrorBound();
  }
  if (const auto* reduce = std::get_if<prim::Reduce>(&primitive)) {
    return ErrorBoundOfReduce(*reduce, inputs, spread, oracle);
  }
  if (spread == 0) return ZeroBound(output.shape, oracle);

  ASSIGN_OR_RETURN(Tensor bound, MagnitudesOf(primitive, inputs, output.shape, oracle));
  const bool is_product = EpilogueOf(primitive) != nullptr;
  const double peak = PeakOf(bound);
  // In whatever order it is added, a NaN or an infinity gives the same sum.
  for (double& each : bound.elements<double>()) {
    each = std::isfinite(each) ? spread * (is_product ? peak : each) : 0;
  }
  return ThroughActivation(step, inputs, std::move(bound), drift, oracle);
}

absl::StatusOr<Tensor> WindowErrorBoundOf(const Step& step, std::span<const Tensor> inputs,
                                          const NumericsFlags& flags, const Oracle& oracle) {
  using enum prim::Reduction;
  Builder b;
  Values sizes;
  for (const Tensor& input : inputs) {
    sizes.push_back(b.Unary(Opcode::kAbs, b.Cast(b.Constant(input), kBoundDType)));
  }
  const TensorType x = b.type(sizes[0]), weight = b.type(sizes[1]);
  const auto* conv = std::get_if<prim::Conv>(&*step.primitive);
  if (conv == nullptr) {
    sizes[0] = b.Reduce(kMax, sizes[0], {x.rank() - 1});
    sizes[1] = b.Reduce(kSum, sizes[1], {x.rank() - 2});
  } else {
    Dims grouped = x.WithDim(1, conv->groups).shape, filter_axes = Iota(weight.rank());
    grouped.insert(grouped.begin() + 2, weight.dim(1));
    filter_axes.erase(filter_axes.begin());
    sizes[0] = b.Reshape(b.Reduce(kMax, b.Reshape(sizes[0], grouped), {2}),
                         x.WithDim(1, conv->groups).shape);
    sizes[1] = b.Broadcast(b.Reduce(kSum, sizes[1], filter_axes), weight.WithDim(1, 1).shape);
  }
  Primitive primitive = *step.primitive;
  EpilogueOf(primitive)->activation = {};
  const Layout& output = step.output.layout;
  const Value largest = b.Add(primitive, std::move(sizes), {kBoundDType, output.shape});
  ASSIGN_OR_RETURN(Tensor bound, oracle.Evaluate(b, largest));
  ASSIGN_OR_RETURN(const Tensor sums, MagnitudesOf(primitive, inputs, output.shape, oracle));

  const auto [spread, drift] = SumErrorOf(step, output.dtype, flags);
  const double last_place = 2 * UnitRoundoff(output.dtype);
  const double* own = sums.elements<double>().data();
  for (double& each : bound.elements<double>()) {
    each = std::min((spread + last_place) * each, (kOwnTermsMargin * spread + last_place) * *own++);
  }
  return ThroughActivation(step, inputs, std::move(bound), drift, oracle);
}

absl::StatusOr<std::vector<bool>> MayOverflow(const Step& step, std::span<const Tensor> inputs,
                                              const Oracle& oracle) {
  const Layout& output = step.output.layout;
  std::vector<bool> may_overflow(output.element_count());
  if (!IsFloat(output.dtype) || !AddsTerms(*step.primitive)) return may_overflow;
  // The sums are in float64, so there an infinite one says nothing of whether the terms are finite.
  const bool is_wide = output.dtype == DType::kFloat64;
  ASSIGN_OR_RETURN(const Tensor sums,
                   SumsOfMagnitudes(*step.primitive, inputs, output.shape, oracle, Magnitude));
  ASSIGN_OR_RETURN(
      const Tensor finite,
      is_wide ? SumsOfMagnitudes(*step.primitive, inputs, output.shape, oracle, ZeroIfFinite)
              : sums);
  const double largest =
      is_wide ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  for (size_t i = 0; i < may_overflow.size(); ++i) {
    may_overflow[i] =
        std::isfinite(finite.elements<double>()[i]) && sums.elements<double>()[i] > largest;
  }
  return may_overflow;
}

absl::StatusOr<Tensor> WithoutOverflows(const Step& step, std::span<const Tensor> inputs,
                                        const Tensor& got, const Tensor& want,
                                        const Oracle& oracle) {
  ASSIGN_OR_RETURN(const std::vector<bool> may_overflow, MayOverflow(step, inputs, oracle));
  if (std::ranges::count(may_overflow, true) == 0) return got;
  // An activation may make a number of an infinity.
  const Epilogue* epilogue = EpilogueOf(*step.primitive);
  const bool is_activated = epilogue != nullptr && epilogue->is_activated();
  const std::vector<double> wanted = want.ToValues();
  std::vector<double> values = got.ToValues();
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_clamped =
        is_activated && (!epilogue->is_simple() || values[i] == 0 || values[i] == 6);
    if (may_overflow[i] && (is_clamped || !std::isfinite(values[i]) || !std::isfinite(wanted[i]))) {
      values[i] = wanted[i];
    }
  }
  return Tensor::FromValues(got.type(), values, oracle.host());
}

}  // namespace opserve::diagnosis
