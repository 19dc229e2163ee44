#include "kernels/diagnosis/trial.h"

#include <algorithm>
#include <cmath>

#include "kernels/core/kernel_labels.h"
#include "kernels/diagnosis/audit.h"
#include "kernels/diagnosis/oracle.h"

namespace opserve::diagnosis {
namespace {

std::vector<const Step*> StepsOf(const CompiledPlan& compiled) {
  std::vector<const Step*> steps;
  for (const Plan* stage : compiled.Stages()) {
    for (const Step& step : stage->steps) {
      if (step.primitive) steps.push_back(&step);
    }
  }
  return steps;
}

bool IsPlugin(const Step* step) { return Is<prim::Custom>(*step->primitive); }

bool IsBorrowed(const Step* step) { return step->kernel->spec().name.ends_with(kBorrowedSuffix); }

// Whether the error is the tensor's, and not that of a few elements on the edge of a step, or of a
// lone sum that happens to cancel.
bool IsWidespread(const Difference& difference) {
  const auto count = static_cast<double>(difference.type.element_count());
  return IsInexact(difference.type.dtype) && difference.count_over_tolerance >= count / 10 &&
         difference.error > difference.tolerance * 16 / count;
}

class NodeChecker {
 public:
  NodeChecker(const Subject& subject, const Subnetwork& subnetwork, const Scope& reference)
      : subject_(subject),
        subnetwork_(subnetwork),
        reference_(reference),
        precision_(subnetwork.Adapt(subject.options).precision),
        is_narrowed_(precision_ == Precision::kForceFp16),
        operand_dtype_(OperandDTypeOf(precision_)) {}

  absl::StatusOr<Trial> Run(bool reads_out_of_range) && {
    ASSIGN_OR_RETURN(want_, subnetwork_.RunReference(reference_));
    ASSIGN_OR_RETURN(const Backend* backend, subject_.engine.FindBackend(subject_.options.backend));
    const bool is_same_run = backend == want_.compiled.backend && !rounds();
    ASSIGN_OR_RETURN(got_, is_same_run ? want_ : subnetwork_.Run(reference_, subject_.options));
    flags_ = NumericsFlagsOf(subject_.options, *backend);
    if (operand_dtype_)
      flags_.operand_roundoff = std::max(flags_.operand_roundoff, UnitRoundoff(*operand_dtype_));

    const std::vector<const Step*> steps = StepsOf(got_.compiled);
    const auto is_reference = [&](const Step* step) {
      return step->backend == want_.compiled.backend;
    };
    const bool is_unchecked =
        is_same_run || std::ranges::any_of(StepsOf(want_.compiled), IsBorrowed) ||
        (!rounds() && !steps.empty() && std::ranges::all_of(steps, is_reference));
    trial_.has_plugin = std::ranges::any_of(steps, IsPlugin);
    for (const Step* step : steps) {
      std::string kernel = KernelOf(*step);
      if (std::ranges::count(trial_.kernels, kernel) == 0) trial_.kernels.push_back(kernel);
    }
    bool looks_wrong = false;
    for (size_t i = 0; i < want_.outputs.size(); ++i) {
      const Tensor &want = want_.outputs[i], &got = got_.outputs[i];
      const Allowance allowance =
          subject_.tolerance ? subject_.GivenAllowance() : DefaultAllowance(want.dtype());
      trial_.outputs.push_back({want, got, allowance, Measure(got, want, allowance),
                                is_unchecked ? Verdict::kUnchecked : Verdict::kOk});
      looks_wrong |= trial_.outputs.back().own.is_over();
    }
    if (looks_wrong) RETURN_IF_ERROR(LookCloser(reads_out_of_range));
    return std::move(trial_);
  }

 private:
  // Whether the reference's results change with the precision too.
  bool rounds() const { return is_narrowed_ || operand_dtype_.has_value(); }

  DType Stored(DType dtype) const {
    return is_narrowed_ && dtype == DType::kFloat32 ? DType::kFloat16 : dtype;
  }

  SumError LargestSumError(DType dtype) const {
    SumError largest;
    for (const Step* step : StepsOf(want_.compiled)) {
      const SumError error = SumErrorOf(*step, Stored(dtype), flags_);
      largest = {std::max(largest.spread, error.spread), std::max(largest.drift, error.drift)};
    }
    return largest;
  }

  bool ReadsNarrowed() const {
    const std::vector<std::string>& names = subnetwork_.network().spec().nodes[0].inputs;
    return is_narrowed_ && std::ranges::any_of(names, [&](const std::string& name) {
             return reference_.at(name).tensor.dtype() == DType::kFloat32;
           });
  }

  // An op is a few primitives, each of which rounds. A wide result of narrowed inputs is no better
  // than they are.
  Allowance DefaultAllowance(DType dtype) const {
    const SumError sums = LargestSumError(dtype);
    const double of_inputs = ReadsNarrowed() ? ApproximationError(DType::kFloat16) : 0;
    return {.normwise = sums.spread + 2 * std::max(of_inputs, ApproximationError(Stored(dtype))),
            .rtol = sums.drift,
            .atol = Underflow(dtype)};
  }

  // The compiler works out a constant on the host, in no step. So its operands become inputs here.
  absl::StatusOr<Audit> AuditAlone(std::vector<Tensor> inputs) const {
    NetworkSpec spec = subnetwork_.network().spec();
    RunOptions options = subnetwork_.Adapt(subject_.options);
    if (subnetwork_.is_constant()) {
      for (const auto& [name, tensor] : std::exchange(spec.parameters, {})) {
        spec.inputs.push_back({name, inputs.emplace_back(tensor).type()});
      }
      const auto& backends = subject_.engine.config().backends;
      auto host =
          std::ranges::find(backends, got_.compiled.backend, &std::unique_ptr<Backend>::get);
      while (!(*host)->device().is_host()) ++host;
      options = {.backend = std::string((*host)->name()), .precision = options.precision};
    }
    ASSIGN_OR_RETURN(const auto network, Network::Create(std::move(spec)));
    return AuditPlan(subject_.engine, *network, std::move(inputs), options,
                     subject_.GivenAllowance(), subject_.request_context);
  }

  // Tells a fault from rounding that the node magnifies, and from the precision's limits.
  absl::Status LookCloser(bool reads_out_of_range) {
    ASSIGN_OR_RETURN(std::vector<Tensor> inputs, subnetwork_.InputsFrom(reference_));
    ASSIGN_OR_RETURN(const Audit audit, AuditAlone(std::move(inputs)));
    ASSIGN_OR_RETURN(const RunResult alike,
                     rounds() ? subnetwork_.RunReference(reference_, precision_) : want_);
    for (size_t i = 0; i < trial_.outputs.size(); ++i) {
      Judgement& output = trial_.outputs[i];
      if (!output.own.is_over()) continue;
      ASSIGN_OR_RETURN(const bool is_plan_right, Agree(i, audit.outputs[i], alike.outputs[i]));
      // A back end need not round all the operands that the reference does.
      if (!audit.wrong_steps.empty() || (!is_plan_right && !operand_dtype_)) {
        output.verdict = Verdict::kWrong;
        output.explanation = "it gives a wrong result for the reference's inputs";
        if (!audit.wrong_steps.empty()) trial_.kernels = {audit.wrong_steps.front().kernel};
        continue;
      }
      output.is_out_of_range =
          is_narrowed_ && output.want.dtype() == DType::kFloat32 && !FitsFloat16(output.own.peak);
      if (reads_out_of_range) {
        output.verdict = Verdict::kInherited;
        output.own = Measure(output.got, alike.outputs[i], output.allowance);
      } else {
        BlameRounding(output, alike.outputs[i]);
      }
    }
    return absl::OkStatus();
  }

  // `alike` is the reference's result in the same precision.
  void BlameRounding(Judgement& output, const Tensor& alike) const {
    const DType narrow = operand_dtype_.value_or(DType::kFloat16);
    const Difference of_precision = Measure(alike, output.want, output.allowance);
    if (of_precision.non_finite_count > 0) {
      output.verdict = Verdict::kOverflow;
      output.explanation =
          is_narrowed_ && output.own.peak > kLargestFloat16
              ? fmt::format("its result reaches {:.6g}, and float16 ends at 65504", output.own.peak)
              : fmt::format("it gives an infinity or a NaN once its inputs are rounded to {}",
                            narrow);
    } else if (IsWidespread(of_precision) && !subject_.tolerance) {
      output.verdict = Verdict::kImprecise;
      output.explanation =
          output.is_out_of_range
              ? fmt::format("its result is at most {:.3g}, too small for float16", output.own.peak)
              : fmt::format("its kernel is right, but rounding its inputs to {} spoils the result",
                            narrow);
    } else if (subject_.tolerance) {
      output.verdict = Verdict::kImprecise;
      output.explanation = "its kernel is right, but it rounds more than the given tolerance";
    } else {
      output.verdict = Verdict::kSensitive;
    }
  }

  // Whether output `index` of two runs in one precision differs by no more than sums that cancel
  // do.
  absl::StatusOr<bool> Agree(size_t index, const Tensor& got, const Tensor& want) const {
    Allowance allowance = DefaultAllowance(want.dtype());
    allowance.atol = Underflow(Stored(want.dtype()));
    if (!Measure(got, want, allowance).is_over()) return true;
    // A subgraph may magnify a rounding without bound, or branch on it. So the audit of its steps
    // decides alone, unless one is a plugin's, which no audit checks.
    if (!subnetwork_.network().spec().nodes[0].subgraphs.empty()) return !trial_.has_plugin;
    if (LargestSumError(want.dtype()).spread == 0) return false;

    const Oracle oracle(subject_.engine.reference());
    const auto strip_signs = [&](Tensor& tensor) -> absl::Status {
      if (!IsFloat(tensor.dtype())) return absl::OkStatus();
      Builder b;
      ASSIGN_OR_RETURN(tensor, oracle.Evaluate(b, b.Unary(Opcode::kAbs, b.Constant(tensor))));
      return absl::OkStatus();
    };
    NetworkSpec spec = subnetwork_.network().spec();
    ASSIGN_OR_RETURN(std::vector<Tensor> inputs, subnetwork_.InputsFrom(reference_));
    for (Tensor& input : inputs) RETURN_IF_ERROR(strip_signs(input));
    for (NamedTensor& parameter : spec.parameters) RETURN_IF_ERROR(strip_signs(parameter.tensor));
    ASSIGN_OR_RETURN(const auto network, Network::Create(std::move(spec)));
    const RunOptions options{.backend = std::string(want_.compiled.backend->name())};
    ASSIGN_OR_RETURN(const RunResult magnitudes,
                     subject_.engine.Run(*network, std::move(inputs), subnetwork_.Adapt(options),
                                         {subject_.request_context}));
    allowance.atol += allowance.normwise * PeakOf(magnitudes.outputs[index]);
    return !Measure(got, want, allowance).is_over();
  }

  const Subject& subject_;
  const Subnetwork& subnetwork_;
  const Scope& reference_;
  const Precision precision_;
  const bool is_narrowed_;
  const std::optional<DType> operand_dtype_;

  RunResult want_, got_;
  NumericsFlags flags_;
  Trial trial_;
};

}  // namespace

absl::StatusOr<Trial> Try(const Subject& subject, const Subnetwork& subnetwork,
                          const Scope& reference, bool reads_out_of_range) {
  return NodeChecker(subject, subnetwork, reference).Run(reads_out_of_range);
}

}  // namespace opserve::diagnosis
