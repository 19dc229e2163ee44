#include "kernels/diagnosis/audit.h"

#include <map>
#include <set>

#include "kernels/compiler/memory_plan/memory_plan.h"
#include "kernels/diagnosis/composite_bound.h"
#include "kernels/diagnosis/error_bound.h"

namespace opserve::diagnosis {
namespace {

// The same step, on the kernel of the original, which must outlive it.
Step CopyOf(const Step& step) {
  return {.name = step.name,
          .backend = step.backend,
          .kernel = MakeKernel(step.kernel->spec(), std::bind_front(&Kernel::Run, &*step.kernel)),
          .inputs = step.inputs,
          .output = step.output,
          .extra_outputs = step.extra_outputs,
          .scratch = step.scratch,
          .origins = step.origins};
}

class Auditor {
 public:
  Auditor(const Backend& reference, const NumericsFlags& flags, const Allowance& also_allowed)
      : reference_(reference), oracle_(reference), flags_(flags), also_allowed_(also_allowed) {}

  absl::StatusOr<Plan> Instrument(const Plan& plan) {
    Plan watched{.storages = plan.storages, .outputs = plan.outputs};
    std::map<int, Operand> sources;  // Of each storage that a step with one input fills.
    const auto note_source = [&](const Step& step) {
      if (step.inputs.size() == 1) sources.emplace(step.output.storage, step.inputs[0]);
    };
    for (const auto& [form, step, rebuild] : plan.derivations) {
      watched.derivations.push_back({form, CopyOf(step), rebuild});
      note_source(step);
    }
    for (const Step& step : plan.steps) {
      Step& copy = watched.steps.emplace_back(CopyOf(step));
      note_source(step);
      if (!step.primitive || Is<prim::Custom>(*step.primitive) || step.backend == &reference_) {
        continue;
      }
      // Only its kernel can read packed weights, so the check gets a list of inputs of its own.
      std::vector<Layout> layouts;
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        const bool is_packed = step.kernel->spec().inputs[i].packing.has_value();
        copy.inputs.push_back(is_packed ? sources.at(step.inputs[i].storage) : step.inputs[i]);
        layouts.push_back(copy.inputs.back().layout);
      }
      copy.kernel = MakeKernel(step.kernel->spec(),
                               [this, &step, layouts](const KernelArgs& args, Stream& stream) {
                                 return RunAndCheck(step, layouts, args, stream);
                               });
    }
    RETURN_IF_ERROR(AssignArenas(watched));
    return watched;
  }

  std::vector<WrongStep> TakeWrongSteps() { return std::move(wrong_steps_); }

 private:
  absl::Status RunAndCheck(const Step& step, const std::vector<Layout>& layouts,
                           const KernelArgs& args, Stream& stream) {
    const size_t count = layouts.size();
    KernelArgs own = args;
    own.inputs = args.inputs.first(count);
    RETURN_IF_ERROR(step.kernel->Run(own, stream));
    RETURN_IF_ERROR(stream.Synchronize());

    Device& device = step.backend->device();
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(Tensor input, oracle_.Read(device, args.inputs[count + i], layouts[i]));
      const std::optional<Packing>& packing = step.kernel->spec().inputs[i].packing;
      if (packing && packing->rounds_to) {
        Builder b;
        ASSIGN_OR_RETURN(input,
                         oracle_.Evaluate(b, b.Cast(b.Constant(input), *packing->rounds_to)));
      }
      inputs.push_back(std::move(input));
    }
    std::vector<std::pair<std::byte*, Layout>> outputs = {{args.output, step.output.layout}};
    for (size_t i = 0; i < step.extra_outputs.size(); ++i) {
      outputs.emplace_back(args.extra_outputs[i], step.extra_outputs[i].layout);
    }
    std::vector<Tensor> got;
    Types types;
    for (const auto& [address, layout] : outputs) {
      ASSIGN_OR_RETURN(Tensor output, oracle_.Read(device, address, layout));
      got.push_back(std::move(output));
      types.push_back(layout);
    }
    const Graph graph = oracle_.GraphOf(*step.primitive, inputs, std::move(types));
    ASSIGN_OR_RETURN(const std::vector<Tensor> want, oracle_.Evaluate(graph, graph.outputs));
    RETURN_IF_ERROR(Is<prim::Composite>(*step.primitive) ? JudgeComposite(step, inputs, got, want)
                                                         : Judge(step, inputs, got[0], want[0]));
    for (size_t i = 0; i < outputs.size(); ++i) {
      RETURN_IF_ERROR(oracle_.Write(want[i], device, outputs[i].first, outputs[i].second));
    }
    return absl::OkStatus();
  }

  absl::Status Judge(const Step& step, std::span<const Tensor> inputs, Tensor got,
                     const Tensor& want) {
    const bool is_product = IsFloat(want.dtype()) && Is<prim::Conv, prim::MatMul>(*step.primitive);
    Allowance allowance = Widened(AllowanceOf(step, flags_));
    Difference difference = Measure(got, want, allowance);
    if (difference.is_over()) {
      ASSIGN_OR_RETURN(got, WithoutOverflows(step, inputs, got, want, oracle_));
      ASSIGN_OR_RETURN(allowance.error_bound, ErrorBoundOf(step, inputs, flags_, oracle_));
      difference = Measure(got, want, allowance);
    }
    // So far the largest output has set the tolerance of all the others.
    if (!difference.is_over() && difference.error > 0 && is_product) {
      allowance.normwise = 0;
      ASSIGN_OR_RETURN(allowance.error_bound, WindowErrorBoundOf(step, inputs, flags_, oracle_));
      difference = Measure(got, want, allowance);
    }
    if (difference.is_over()) NoteWrong(step, difference, got, want);
    return absl::OkStatus();
  }

  absl::Status JudgeComposite(const Step& step, std::span<const Tensor> inputs,
                              std::span<const Tensor> got, std::span<const Tensor> want) {
    std::vector<Tensor> bounds;
    for (size_t i = 0; i < want.size(); ++i) {
      Allowance allowance = Widened(CompositeAllowance(want[i].dtype()));
      if (!Measure(got[i], want[i], allowance).is_over()) continue;
      if (bounds.empty()) {
        const auto& composite = std::get<prim::Composite>(*step.primitive);
        ASSIGN_OR_RETURN(bounds, CompositeErrorBounds(composite, inputs, want, flags_, oracle_));
      }
      allowance.error_bound = bounds[i];
      const Difference difference = Measure(got[i], want[i], allowance);
      if (!difference.is_over()) continue;
      NoteWrong(step, difference, got[i], want[i]);
      break;
    }
    return absl::OkStatus();
  }

  Allowance Widened(Allowance allowance) const {
    allowance.rtol += also_allowed_.rtol;
    allowance.atol += also_allowed_.atol;
    return allowance;
  }

  // Once for each step, though one in a loop runs many times.
  void NoteWrong(const Step& step, const Difference& difference, const Tensor& got,
                 const Tensor& want) {
    if (!noted_.emplace(step.origins, step.name).second) return;
    WrongStep wrong{step.name, KernelOf(step), step.origins, difference};
    if (wrong_steps_.size() < kMaxHeatMaps) wrong.heat_map = HeatMapOf(got, want);
    wrong_steps_.push_back(std::move(wrong));
  }

  const Backend& reference_;
  const Oracle oracle_;
  const NumericsFlags flags_;
  const Allowance& also_allowed_;
  std::vector<WrongStep> wrong_steps_;
  std::set<std::pair<Origins, std::string>> noted_;  // The origins and names of those.
};

}  // namespace

std::string KernelOf(const Step& step) {
  return fmt::format("{}: {}", step.backend->name(), step.kernel->spec().name);
}

NumericsFlags NumericsFlagsOf(const RunOptions& options, const Backend& backend) {
  // Where a GPU has no kernel for operands of 16 bits, it may use TF32.
  const bool is_tf32 =
      (options.precision == Precision::kTf32 || OperandDTypeOf(options.precision)) &&
      !backend.device().is_host();
  return {.operand_roundoff = is_tf32 ? kTf32Roundoff : 0, .winograd = !options.exact};
}

absl::StatusOr<Audit> AuditPlan(Engine& engine, const Network& network, std::vector<Tensor> inputs,
                                const RunOptions& options, const Allowance& also_allowed,
                                const RequestContext& request_context) {
  ASSIGN_OR_RETURN(const Backend* backend, engine.FindBackend(options.backend));
  Auditor auditor(engine.reference(), NumericsFlagsOf(options, *backend), also_allowed);
  std::vector<double> times;  // A timed run is never captured as a graph, which could not wait.
  ASSIGN_OR_RETURN(RunResult result,
                   engine.Run(network, std::move(inputs), options,
                              {.request_context = request_context, .step_times = &times},
                              std::bind_front(&Auditor::Instrument, &auditor)));
  for (Tensor& output : result.outputs) {
    ASSIGN_OR_RETURN(output, output.To(engine.reference().device()));
  }
  return Audit{auditor.TakeWrongSteps(), std::move(result.outputs)};
}

}  // namespace opserve::diagnosis
