#include "kernels/diagnosis/audit.h"

#include <map>

#include "kernels/compiler/memory_plan/memory_plan.h"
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
    RETURN_IF_ERROR(
        step.kernel->Run({args.inputs.first(count), args.output, args.scratch}, stream));
    RETURN_IF_ERROR(stream.Synchronize());

    Device& device = step.backend->device();
    const Layout& output = step.output.layout;
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(Tensor input, oracle_.Read(device, args.inputs[count + i], layouts[i]));
      inputs.push_back(std::move(input));
    }
    ASSIGN_OR_RETURN(const Tensor got, oracle_.Read(device, args.output, output));
    ASSIGN_OR_RETURN(const Tensor want, oracle_.Apply(*step.primitive, inputs, output));
    RETURN_IF_ERROR(Judge(step, inputs, got, want));
    return oracle_.Write(want, device, args.output, output);
  }

  absl::Status Judge(const Step& step, std::span<const Tensor> inputs, Tensor got,
                     const Tensor& want) {
    const bool is_product = IsFloat(want.dtype()) && Is<prim::Conv, prim::MatMul>(*step.primitive);
    Allowance allowance = AllowanceOf(step, flags_);
    allowance.rtol += also_allowed_.rtol;
    allowance.atol += also_allowed_.atol;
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
    if (!difference.is_over()) return absl::OkStatus();
    WrongStep wrong{step.name, KernelOf(step), step.origins, difference};
    if (wrong_steps_.size() < kMaxHeatMaps) wrong.heat_map = HeatMapOf(got, want);
    wrong_steps_.push_back(std::move(wrong));
    return absl::OkStatus();
  }

  const Backend& reference_;
  const Oracle oracle_;
  const NumericsFlags flags_;
  const Allowance& also_allowed_;
  std::vector<WrongStep> wrong_steps_;
};

}  // namespace

std::string KernelOf(const Step& step) {
  return fmt::format("{}: {}", step.backend->name(), step.kernel->spec().name);
}

NumericsFlags NumericsFlagsOf(const RunOptions& options, const Backend& backend) {
  const bool is_host = backend.device().is_host();
  return {.tf32 = options.precision == Precision::kTf32 && !is_host, .winograd = !options.exact};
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
