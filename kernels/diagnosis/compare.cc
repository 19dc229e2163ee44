#include "kernels/diagnosis/compare.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "kernels/compiler/passes/vmap.h"
#include "kernels/diagnosis/audit.h"
#include "kernels/diagnosis/candidate.h"
#include "kernels/diagnosis/nudge.h"
#include "kernels/diagnosis/trial.h"
#include "kernels/ir/composites.h"
#include "kernels/ir/fused_product.h"

namespace opserve::diagnosis {
namespace {

// The real plan rounds in other places than the walk does, but not this many times as much.
constexpr double kFusionMargin = 64;
// Nor does it move an output this many times as far as a last place in every operand does.
constexpr double kNudgeMargin = 4;
// A node whose error is this many times that of its inputs magnifies it.
constexpr double kMagnification = 16;

// Whether the least change of an input can move the result by any amount.
bool Jumps(const Step& step) {
  if (!step.primitive) return false;
  const auto fused = composites::FusedProduct::Of(*step.primitive);
  const Program* program = fused ? &fused->tail : ProgramOf(*step.primitive);
  if (program == nullptr) {
    return Is<prim::TopK, prim::Suppress, prim::LinearAlgebra>(*step.primitive) ||
           composites::IsNamed(*step.primitive, composites::kQuantizeRows);
  }
  return std::ranges::any_of(program->instructions, [&](const Instruction& instruction) {
    if (instruction.opcode == Opcode::kCast) {
      return !IsFloat(instruction.dtype) && IsFloat(program->instructions[instruction.a].dtype);
    }
    return TraitsOf(instruction.opcode).quirk == scalar::Quirk::kJumps &&
           IsFloat(instruction.dtype);
  });
}

// What has happened to a value, on all the paths that lead to it.
struct History {
  double tolerance = 0;  // The most that the nodes of one path are allowed together.
  double total_error = 0;
  bool has_guilty = false;
  bool has_sensitive = false;
  bool is_lost = false;  // The walk could not compute it in the reference's shape.
  bool is_out_of_range = false;
  std::shared_ptr<const Candidate> candidate;
};

class Comparer {
 public:
  explicit Comparer(const Subject& subject)
      : subject_(subject),
        engine_(subject.engine),
        network_(subject.network),
        host_(engine_.reference().device()),
        stops_(WalkTo(network_, network_.spec().outputs)) {}

  absl::StatusOr<Comparison> Run() && {
    ASSIGN_OR_RETURN(result_.backend, engine_.FindBackend(subject_.options.backend));
    // First, so that a bad request fails at once, and as a run would word it.
    const absl::StatusOr<RunResult> real = RunWhole(subject_.options);
    if (!real.ok()) RETURN_IF_ERROR(CheckIsDivergence(real.status()));
    result_.precision = real.ok() ? real->compiled.precision : subject_.options.precision;
    if (real.ok()) result_.plan = real->compiled;

    ASSIGN_OR_RETURN(reference_, ScopeOf(network_, subject_.inputs, subject_.options.vmap, host_));
    chain_ = reference_;
    for (const Stop& stop : stops_) {
      const absl::Status status = Visit(stop);
      if (!status.ok()) return network_.Blame(WithContext(status, "by itself"), {stop.node});
    }
    ExcuseHarmlessMasks();
    NoteKernels();
    RETURN_IF_ERROR(AuditRealPlan());
    RETURN_IF_ERROR(real.ok() ? CompareOutputs(*real) : NoteFailure(real.status()));
    SortFindings();
    result_.is_self_comparison = IsSelfComparison();
    return std::move(result_);
  }

 private:
  absl::StatusOr<RunResult> RunWhole(const RunOptions& options) const {
    ASSIGN_OR_RETURN(std::vector<Tensor> inputs, Clone(subject_.inputs));
    return engine_.Run(network_, std::move(inputs), options, {subject_.request_context});
  }

  RunOptions OnReference(std::optional<Vmap> vmap) const {
    return {.backend = std::string(engine_.reference().name()),
            .vmap = std::move(vmap),
            .seed = subject_.seed()};
  }

  // A wrong value can become an index or a shape that fails the run, where the reference's do not.
  absl::Status CheckIsDivergence(const absl::Status& failure) const {
    const bool is_divergence =
        absl::IsInvalidArgument(failure) && RunWhole(OnReference(subject_.options.vmap)).ok();
    return is_divergence ? absl::OkStatus() : failure;
  }

  History HistoryBefore(const NodeSpec& node) {
    History merged;
    for (const std::string& name : node.inputs) {
      const History& input = histories_[name];
      merged.tolerance = std::max(merged.tolerance, input.tolerance);
      merged.total_error = std::max(merged.total_error, input.total_error);
      merged.has_guilty |= input.has_guilty;
      merged.has_sensitive |= input.has_sensitive;
      merged.is_lost |= input.is_lost;
      merged.is_out_of_range |= input.is_out_of_range;
      if (merged.candidate == nullptr) merged.candidate = input.candidate;
    }
    return merged;
  }

  // The node's outputs when the nodes before it feed it. None, if those have given it no chance.
  absl::StatusOr<std::vector<Tensor>> RunInChain(const Subnetwork& subnetwork, const Trial& trial,
                                                 const History& before) const {
    std::vector<Tensor> outputs;
    if (before.is_lost) return outputs;
    if (before.total_error == 0) {
      for (const Judgement& output : trial.outputs) outputs.push_back(output.got);
      return outputs;
    }
    absl::StatusOr<RunResult> run = subnetwork.Run(chain_, subject_.options);
    if (absl::IsInvalidArgument(run.status())) return outputs;
    RETURN_IF_ERROR(run.status());
    return std::move(run->outputs);
  }

  absl::Status Visit(const Stop& stop) {
    const History before = HistoryBefore(network_.spec().nodes[stop.node]);
    ASSIGN_OR_RETURN(const Subnetwork subnetwork,
                     Subnetwork::Cut(subject_, {&stop.node, 1}, stop.outputs, reference_));
    ASSIGN_OR_RETURN(Trial trial, Try(subject_, subnetwork, reference_, before.is_out_of_range));
    ASSIGN_OR_RETURN(const std::vector<Tensor> chained, RunInChain(subnetwork, trial, before));
    std::vector<Tensor> wanted;
    for (size_t i = 0; i < stop.outputs.size(); ++i) {
      wanted.push_back(trial.outputs[i].want);
      Record(stop.node, stop.outputs[i], trial.outputs[i], trial,
             chained.empty() ? nullptr : &chained[i], before);
    }
    subnetwork.Store(wanted, reference_);
    subnetwork.Store(chained, chain_);
    for (const std::string& name : stop.last_read) {
      reference_.erase(name);
      chain_.erase(name);
    }
    return absl::OkStatus();
  }

  void Record(int node, const std::string& name, const Judgement& judged, const Trial& trial,
              const Tensor* chained, History history) {
    history.tolerance += judged.own.tolerance;
    const Allowance allowance =
        subject_.tolerance ? judged.allowance : Allowance{.normwise = history.tolerance};
    NodeComparison row{node, name, judged.verdict, judged.own,
                       chained != nullptr ? Measure(*chained, judged.want, allowance)
                                          : OfAnotherShape(judged.want)};
    Finding finding{row.verdict, name, {node}, trial.kernels, judged.explanation, row.own};
    const Tensor* culprit = &judged.got;
    const bool magnifies =
        row.verdict == Verdict::kOk && !history.has_guilty && IsInexact(row.total.type.dtype) &&
        row.total.error > kMagnification * (history.total_error + row.own.tolerance);
    if (magnifies && history.candidate != nullptr) {
      Confirm(*history.candidate, name);
      history.has_guilty = true;
    }
    if (row.verdict == Verdict::kOk && history.has_guilty) {
      if (row.total.error > row.own.tolerance) row.verdict = Verdict::kInherited;
    } else if (row.verdict == Verdict::kOk && row.total.non_finite_count > 0 &&
               !history.has_sensitive) {
      row.verdict = finding.verdict = Verdict::kOverflow;
      finding.explanation = "the rounding of the nodes before it makes it an infinity or a NaN";
      finding.difference = row.total;
      culprit = chained;
    } else if (magnifies && !history.has_sensitive) {
      row.verdict = Verdict::kSensitive;
    }
    if (history.candidate == nullptr || chained == nullptr ||
        !history.candidate->Persists(*chained, judged.want)) {
      history.candidate =
          subject_.tolerance ? nullptr : CandidateOf(node, name, judged, trial, result_.precision);
    }
    const bool is_new = result_.findings.empty() || result_.findings.back().nodes[0] != node;
    if (IsGuilty(row.verdict) && is_new) AddFinding(std::move(finding), *culprit, judged.want);

    if (result_.first_non_finite.empty() && row.total.non_finite_count > 0) {
      result_.first_non_finite = name;
    }
    if (result_.first_non_finite_in_reference.empty() && !IsFinite(judged.want)) {
      result_.first_non_finite_in_reference = name;
    }
    history.total_error = row.total.error;
    history.has_guilty |= IsGuilty(row.verdict);
    history.has_sensitive |= row.verdict == Verdict::kSensitive;
    history.is_lost = row.total.shapes_differ;
    history.is_out_of_range = judged.is_out_of_range;
    histories_[name] = history;
    result_.nodes.push_back(std::move(row));
  }

  void Confirm(const Candidate& candidate, const std::string& magnified) {
    NodeComparison& row =
        *std::ranges::find(result_.nodes, candidate.finding.output, &NodeComparison::output);
    if (IsGuilty(std::exchange(row.verdict, candidate.finding.verdict))) return;
    result_.findings.emplace_back(candidate.finding).explanation +=
        fmt::format(", and that spoils {:?}", magnified);
  }

  void AddFinding(Finding finding, const Tensor& got, const Tensor& want) {
    if (result_.findings.size() < kMaxHeatMaps && !finding.difference.shapes_differ) {
      finding.heat_map = HeatMapOf(got, want);
    }
    result_.findings.push_back(std::move(finding));
  }

  // A mask's lowest float32 becomes minus infinity in float16, and a softmax gives 0 for both.
  void ExcuseHarmlessMasks() {
    const auto is_mask = [](const Finding& finding) {
      return finding.verdict == Verdict::kOverflow && finding.difference.got == -INFINITY;
    };
    const auto is_right = [&](const std::string& output) {
      return histories_[output].total_error <= histories_[output].tolerance;
    };
    if (result_.findings.empty() || !std::ranges::all_of(result_.findings, is_mask) ||
        !std::ranges::all_of(network_.spec().outputs, is_right)) {
      return;
    }
    result_.findings.clear();
    for (NodeComparison& row : result_.nodes) {
      if (row.verdict == Verdict::kOverflow || row.verdict == Verdict::kInherited) {
        row.verdict = Verdict::kOk;
      }
    }
  }

  void NoteKernels() {
    if (!result_.plan) return;
    std::vector<std::vector<std::string>> kernels(network_.spec().nodes.size());
    for (const Plan* stage : result_.plan->Stages()) {
      for (const Step& step : stage->steps) {
        if (!step.primitive) continue;
        const std::string kernel = KernelOf(step);
        for (const int node : step.origins) {
          if (std::ranges::count(kernels[node], kernel) == 0) kernels[node].push_back(kernel);
        }
      }
    }
    for (NodeComparison& row : result_.nodes) row.kernels = kernels[row.node];
  }

  // Nodes that only make views have no kernel, so they are no check of the back end either.
  bool IsSelfComparison() const {
    if (!result_.findings.empty()) return false;
    const auto is_unchecked = [](const NodeComparison& row) {
      return row.verdict == Verdict::kUnchecked;
    };
    const auto is_checked = [&](const NodeComparison& row) {
      return !is_unchecked(row) && !row.kernels.empty();
    };
    return (result_.backend == &engine_.reference() && result_.precision != Precision::kForceFp16 &&
            !OperandDTypeOf(result_.precision)) ||
           (std::ranges::any_of(result_.nodes, is_unchecked) &&
            std::ranges::none_of(result_.nodes, is_checked));
  }

  absl::Status AuditRealPlan() {
    if (result_.backend == &engine_.reference()) return absl::OkStatus();
    ASSIGN_OR_RETURN(std::vector<Tensor> inputs, Clone(subject_.inputs));
    absl::StatusOr<Audit> audit = AuditPlan(engine_, network_, std::move(inputs), subject_.options,
                                            subject_.GivenAllowance(), subject_.request_context);
    if (!result_.plan && absl::IsInvalidArgument(audit.status())) return absl::OkStatus();
    RETURN_IF_ERROR(audit.status());

    std::set<int> known;  // The nodes that a finding has called wrong.
    for (const Finding& finding : result_.findings) {
      if (finding.verdict == Verdict::kWrong) known.insert(finding.nodes[0]);
    }
    for (WrongStep& step : audit->wrong_steps) {
      if (std::ranges::any_of(step.origins, [&](int node) { return known.contains(node); }))
        continue;
      known.insert(step.origins.begin(), step.origins.end());
      AddFindingOf(std::move(step));
    }
    return absl::OkStatus();
  }

  void AddFindingOf(WrongStep step) {
    Finding finding{.verdict = Verdict::kWrong,
                    .output = network_.spec().outputs[0],
                    .kernels = {step.kernel},
                    .difference = step.difference,
                    .heat_map = std::move(step.heat_map)};
    for (NodeComparison& row : result_.nodes) {
      if (!std::ranges::binary_search(step.origins, row.node)) continue;
      if (step.origins.size() == 1) row.verdict = Verdict::kWrong;
      if (!finding.nodes.empty() && finding.nodes.back() == row.node) continue;
      finding.nodes.push_back(row.node);
      finding.output = row.output;
    }
    finding.explanation =
        finding.nodes.size() > 1
            ? fmt::format("each node is right by itself, but their fused step {} is wrong",
                          step.name)
            : fmt::format("the real plan's step {} gives a wrong result for its inputs", step.name);
    result_.findings.push_back(std::move(finding));
  }

  // The reference's value of an output, with its slices where the request wants them.
  absl::StatusOr<Tensor> WantedOutput(size_t index) const {
    const Held& value = reference_.at(network_.spec().outputs[index]);
    const std::optional<Vmap>& vmap = subject_.options.vmap;
    if (!vmap) return value.tensor;
    Types types(subject_.inputs.size());
    std::ranges::transform(subject_.inputs, types.begin(), &Tensor::type);
    ASSIGN_OR_RETURN(const Slicing slicing, Slicing::Of(*vmap, types));
    ASSIGN_OR_RETURN(const auto identity,
                     Network::Create({.inputs = {{"x", value.slice_type()}}, .outputs = {"x"}}));
    const Vmap stacking{{value.mapped_axis}, {vmap->out_axes[index]}, slicing.count};
    ASSIGN_OR_RETURN(
        const RunResult stacked,
        engine_.Run(*identity, {value.tensor}, OnReference(stacking), {subject_.request_context}));
    return stacked.outputs[0];
  }

  absl::StatusOr<Difference> MeasureOutput(size_t index, const Tensor& got, const Tensor& want,
                                           double expected) {
    if (subject_.tolerance) return Measure(got, want, subject_.GivenAllowance());
    // A tensor of zeros has no scale, so its errors are absolute.
    const auto within = [&](double error) {
      return Measure(got, want,
                     PeakOf(want) > 0 ? Allowance{.normwise = error} : Allowance{.atol = error});
    };
    Difference difference = within(expected);
    if (!difference.is_over() || !result_.findings.empty()) return difference;
    // The walk rounds 16-bit floats just where the reference does, so its error says nothing of
    // what a fused step changes by skipping a rounding.
    if (!nudged_) {
      ASSIGN_OR_RETURN(nudged_, NudgedOutputs(subject_, OnReference(subject_.options.vmap)));
    }
    const double noise = nudged_->empty() ? 0 : Measure((*nudged_)[index], want, {}).error;
    return std::isfinite(noise) ? within(expected + kNudgeMargin * noise) : difference;
  }

  // What no single node or step shows: a fault of the compiler's, or errors that add up.
  absl::Status CompareOutputs(const RunResult& real) {
    const bool jumps = std::ranges::any_of(real.compiled.Stages(), [](const Plan* stage) {
      return std::ranges::any_of(stage->steps, Jumps);
    });
    for (size_t i = 0; i < real.outputs.size(); ++i) {
      const std::string& name = network_.spec().outputs[i];
      const History& history = histories_[name];
      ASSIGN_OR_RETURN(const Tensor want, WantedOutput(i));
      ASSIGN_OR_RETURN(const Tensor got, real.outputs[i].To(host_));
      // An input or a parameter that is an output has no node to bring an allowance.
      const bool is_narrowed = result_.precision == Precision::kForceFp16;
      const double least = UnitRoundoff(is_narrowed ? DType::kFloat16 : want.dtype());
      const bool has_measure = std::isfinite(history.total_error);
      const double expected = std::max(history.tolerance, least) +
                              (has_measure ? kFusionMargin * history.total_error : 0);
      ASSIGN_OR_RETURN(const Difference difference, MeasureOutput(i, got, want, expected));
      result_.outputs.push_back(difference);
      if (!difference.is_over() || !result_.findings.empty()) continue;
      if (subject_.tolerance) {
        AddFinding({Verdict::kImprecise,
                    name,
                    {},
                    {},
                    "each node is within the given tolerance, but their errors add up",
                    difference},
                   got, want);
      } else if (is_narrowed && !FitsFloat16(difference.peak)) {
        AddFinding({difference.non_finite_count > 0 ? Verdict::kOverflow : Verdict::kImprecise,
                    name,
                    {},
                    {},
                    "float16 cannot hold this output",
                    difference},
                   got, want);
      } else if (!jumps && !history.has_sensitive && has_measure) {
        AddFinding({Verdict::kWrong,
                    name,
                    {},
                    {},
                    "each node and each step is right, but the plan as a whole is not",
                    difference},
                   got, want);
      }
    }
    return absl::OkStatus();
  }

  absl::Status NoteFailure(const absl::Status& failure) {
    if (!result_.findings.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Tensor want, WantedOutput(0));
    result_.findings.push_back(
        {.verdict = Verdict::kImprecise,
         .output = network_.spec().outputs[0],
         .explanation = fmt::format("no node is guilty, but the run fails: {}", failure.message()),
         .difference = OfAnotherShape(want)});
    return absl::OkStatus();
  }

  void SortFindings() {
    absl::flat_hash_map<std::string_view, size_t> places;
    for (const NodeComparison& row : result_.nodes) places.emplace(row.output, places.size());
    std::ranges::stable_sort(result_.findings, {}, [&](const Finding& finding) {
      return places.contains(finding.output) ? places.at(finding.output) : places.size();
    });
  }

  const Subject& subject_;
  Engine& engine_;
  const Network& network_;
  Device& host_;
  const std::vector<Stop> stops_;

  Scope reference_, chain_;
  absl::flat_hash_map<std::string, History> histories_;
  std::optional<std::vector<Tensor>> nudged_;  // Once an output looks wrong.
  Comparison result_{};
};

}  // namespace

absl::StatusOr<Comparison> Compare(const Subject& subject) {
  Subject seeded = subject;
  seeded.options.seed = subject.seed();
  return Comparer(seeded).Run();
}

}  // namespace opserve::diagnosis
