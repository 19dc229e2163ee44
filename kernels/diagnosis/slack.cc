#include "kernels/diagnosis/slack.h"

#include <algorithm>
#include <cmath>

namespace opserve::diagnosis {
namespace {

constexpr DType kSlack = DType::kFloat64;

absl::StatusOr<Tensor> Zeros(const Dims& shape, const Oracle& oracle) {
  ASSIGN_OR_RETURN(Tensor zeros, Tensor::Allocate({kSlack, shape}, oracle.host()));
  std::ranges::fill(zeros.elements<double>(), 0);
  return zeros;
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
    std::vector<Value> results;
    for (const auto& [opcode, dtype, x, y, constant] : program_.instructions) {
      Value result = opcode == Opcode::kInput      ? b.Constant(inputs_[x])
                     : opcode == Opcode::kConstant ? b.Scalar(dtype, constant)
                     : opcode == Opcode::kCast     ? b.Cast(results[x], dtype)
                     : OperandCount(opcode) == 1   ? b.Unary(opcode, results[x])
                                                   : b.Binary(opcode, results[x], results[y]);
      if (std::ssize(results) == nudge.instruction) {
        result = b.Binary(Opcode::kMul, b.Cast(result, kSlack), b.Scalar(kSlack, nudge.factor));
        result = b.Cast(b.Binary(Opcode::kAdd, result, b.Scalar(kSlack, nudge.shift)), dtype);
      }
      results.push_back(result);
    }
    const Value wanted = b.ExpandRank(b.Cast(results[instruction], kSlack), std::ssize(domain_));
    return oracle_.Evaluate(b, b.Broadcast(wanted, domain_));
  }

  absl::StatusOr<Tensor> Slack() const {
    ASSIGN_OR_RETURN(const Tensor result, ResultOf(last(), {}));
    ASSIGN_OR_RETURN(Tensor slack, Zeros(domain_, oracle_));
    for (int i = 0; i <= last(); ++i) {
      const Instruction& instruction = program_.instructions[i];
      if (IsApproximate(instruction)) RETURN_IF_ERROR(AddEffectOf(i, result, slack));
      RETURN_IF_ERROR(MarkOpenResults(instruction, slack));
    }
    return slack;
  }

 private:
  // How far the program's result moves when an approximation is at either end of its range.
  absl::Status AddEffectOf(int index, const Tensor& result, const Tensor& slack) const {
    const auto& [opcode, dtype, x, y, constant] = program_.instructions[index];
    // Near their zeros, these are only as good as they are elsewhere.
    const bool is_absolute = opcode == Opcode::kGelu || opcode == Opcode::kHardSwish ||
                             opcode == Opcode::kSin || opcode == Opcode::kCos;
    const double relative = ApproximationError(dtype);
    const double absolute =
        Underflow(dtype) + (is_absolute ? ApproximationError(AccumulatorOf(dtype)) : 0);
    for (const Nudge& nudge : {Nudge{index, 1 + relative}, Nudge{index, 1 - relative},
                               Nudge{index, 1, absolute}, Nudge{index, 1, -absolute}}) {
      ASSIGN_OR_RETURN(const Tensor moved, ResultOf(last(), nudge));
      const double *from = result.elements<double>().data(), *to = moved.elements<double>().data();
      for (double& each : slack.elements<double>()) each += Gap(*from++, *to++);
    }
    return absl::OkStatus();
  }

  // Where ir/program.h says "any value".
  absl::Status MarkOpenResults(const Instruction& instruction, const Tensor& slack) const {
    const auto mark = [&](int operand, auto is_open) -> absl::Status {
      ASSIGN_OR_RETURN(const Tensor values, ResultOf(operand, {}));
      const double* value = values.elements<double>().data();
      for (double& each : slack.elements<double>()) {
        if (is_open(*value++)) each = INFINITY;
      }
      return absl::OkStatus();
    };
    const auto& [opcode, dtype, x, y, constant] = instruction;
    if (opcode == Opcode::kRelu || opcode == Opcode::kRelu6) {
      return mark(x, [](double value) { return std::isnan(value); });
    }
    if (opcode == Opcode::kPow && IsInteger(dtype)) {
      return mark(y, [](double value) { return value < 0; });
    }
    if (opcode == Opcode::kCast && IsInteger(dtype) && IsFloat(program_.instructions[x].dtype)) {
      return mark(x, [&](double value) { return !IsRepresentable(std::trunc(value), dtype); });
    }
    return absl::OkStatus();
  }

  const Program& program_;
  const std::span<const Tensor> inputs_;
  const Dims domain_;
  const Oracle& oracle_;
};

absl::StatusOr<Tensor> SlackOfReduce(const prim::Reduce& reduce, std::span<const Tensor> inputs,
                                     double spread, const Oracle& oracle) {
  using enum prim::Reduction;
  const Dissection producer(reduce.producer, inputs, reduce.domain, oracle);
  ASSIGN_OR_RETURN(const Tensor terms, producer.ResultOf(producer.last(), {}));
  ASSIGN_OR_RETURN(const Tensor of_terms, producer.Slack());
  Builder b;
  const Value size = b.Unary(Opcode::kAbs, b.Constant(terms)), slack = b.Constant(of_terms);
  if (reduce.reduction == kMin || reduce.reduction == kMax) {
    return oracle.Evaluate(b, b.Reduce(kMax, slack, reduce.axes));
  }
  if (reduce.reduction == kProd) {
    const Value largest = b.Reduce(kProd, b.Binary(Opcode::kAdd, size, slack), reduce.axes);
    return oracle.Evaluate(b, b.Binary(Opcode::kSub, largest, b.Reduce(kProd, size, reduce.axes)));
  }
  // A sum with a NaN or an infinity among its terms is not open: it has to be one too.
  for (double& term : terms.elements<double>()) term = std::isfinite(term) ? term : 0;
  const Value rounding = b.Binary(Opcode::kMul, size, b.Scalar(kSlack, spread));
  return oracle.Evaluate(
      b, b.Reduce(reduce.reduction, b.Binary(Opcode::kAdd, rounding, slack), reduce.axes));
}

// The primitive on the magnitudes of its inputs, where nothing cancels.
absl::StatusOr<Tensor> MagnitudesOf(Primitive primitive, std::span<const Tensor> inputs,
                                    const Dims& shape, const Oracle& oracle) {
  if (Epilogue* epilogue = EpilogueOf(primitive)) epilogue->activation = Activation::kNone;
  if (auto* pool = std::get_if<prim::Pool>(&primitive);
      pool != nullptr && pool->pooling == prim::Pooling::kMax) {
    pool->pooling = prim::Pooling::kAverage;  // So that a NaN shows.
  }
  Builder b;
  std::vector<Value> values;
  for (const Tensor& input : inputs) {
    const bool is_offsets = Is<prim::DeformConv>(primitive) && values.size() == 2;
    const Value wide = b.Cast(b.Constant(input), kSlack);
    values.push_back(is_offsets ? wide : b.Unary(Opcode::kAbs, wide));
  }
  return oracle.Evaluate(b, b.Add(std::move(primitive), std::move(values), {kSlack, shape}));
}

}  // namespace

absl::StatusOr<Tensor> SlackOf(const Step& step, std::span<const Tensor> inputs,
                               const Liberties& liberties, const Oracle& oracle) {
  const Primitive& primitive = *step.primitive;
  const Layout& output = step.output.layout;
  const double spread = SumErrorOf(step, output.dtype, liberties).spread;
  if (const auto* map = std::get_if<prim::Map>(&primitive)) {
    return Dissection(map->program, inputs, output.shape, oracle).Slack();
  }
  if (const auto* reduce = std::get_if<prim::Reduce>(&primitive)) {
    return SlackOfReduce(*reduce, inputs, spread, oracle);
  }
  if (spread == 0 && !Is<prim::Pool>(primitive)) return Zeros(output.shape, oracle);

  ASSIGN_OR_RETURN(Tensor slack, MagnitudesOf(primitive, inputs, output.shape, oracle));
  // Winograd's method spreads a NaN over a tile, and padding written out as zeros meets any weight.
  const bool is_product = EpilogueOf(primitive) != nullptr;
  const bool is_all_open = (MayUseWinograd(primitive, liberties) && !IsFinite(inputs[0])) ||
                           (Is<prim::Conv, prim::DeformConv>(primitive) && !IsFinite(inputs[1]));
  const double peak = PeakOf(slack);
  for (double& each : slack.elements<double>()) {
    if (is_all_open || std::isnan(each)) {
      each = INFINITY;
    } else if (std::isinf(each)) {
      each = is_product ? INFINITY : 0;  // Infinities of both signs give an activation a NaN.
    } else {
      each = spread * (is_product ? peak : each);
    }
  }
  return slack;
}

}  // namespace opserve::diagnosis
