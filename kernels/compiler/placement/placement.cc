#include "kernels/compiler/placement/placement.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "kernels/compiler/memory_plan/memory_plan.h"
#include "kernels/compiler/placement/layout_choice.h"
#include "kernels/compiler/placement/rebuild.h"
#include "kernels/ir/composites.h"
#include "kernels/ir/fused_product.h"
#include "kernels/ir/key.h"
#include "kernels/runtime/step_work.h"

namespace opserve {
namespace {

using Kind = Storage::Kind;

bool SharesMemory(const Device& a, const Device& b) {
  return &a == &b || (a.is_host() && b.is_host());
}

bool IsWeight(const Primitive& reader, size_t input) {
  return input == 1 &&
         (Is<prim::Conv, prim::DeformConv>(reader) || composites::IsFusedConv(reader));
}

bool IsCast(const Node& node) {
  const auto* map = std::get_if<prim::Map>(&node.primitive);
  return map != nullptr && map->program.instructions.size() == 2 &&
         map->program.instructions[1].opcode == Opcode::kCast;
}

// The values that a convolution reads as its weights, directly or through views.
std::vector<bool> FindWeights(const Graph& graph) {
  std::vector<bool> weights(graph.size());
  for (Value value = graph.size() - 1; value >= 0; --value) {
    const Node& node = graph[value];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (IsWeight(node.primitive, i) || (weights[value] && IsView(node.primitive))) {
        weights[node.inputs[i]] = true;
      }
    }
  }
  return weights;
}

// Leaves out leading axes of size 1. A vmap adds them to a weight, whose forms must still be found.
void WriteForm(const Layout& layout, KeyWriter& writer) {
  int first = 0;
  while (first + 1 < layout.rank() && layout.dim(first) == 1) ++first;
  const Dims strides = layout.BroadcastStrides();
  writer.Write(layout.dtype, std::span(layout.shape).subspan(first),
               std::span(strides).subspan(first));
}

class Placer {
 public:
  Placer(const Graph& graph, const Placement& placement, Counters& counters)
      : graph_(graph),
        placement_(placement),
        counters_(counters),
        layouts_(graph),
        weights_(FindWeights(graph)) {
    operands_.reserve(graph.size());
    plan_.steps.reserve(graph.size());
    for (const TensorType& type : graph.input_types) {
      AddStorage(Kind::kInput, placement.backends.front()->device(), type.byte_size());
    }
  }

  absl::Status PlaceNode(Value value) {
    RETURN_IF_ERROR(CheckSizeFits(graph_[value].type));
    origins_ = graph_[value].origins;
    ASSIGN_OR_RETURN(Operand operand, OperandOf(value));
    operands_.push_back(std::move(operand));
    return absl::OkStatus();
  }

  absl::Status PlaceOutput(Value value) {
    origins_ = graph_[value].origins;
    Operand output = operands_[value];
    if (!output.layout.is_row_major() || output.layout.byte_size() != storage(output).bytes) {
      ASSIGN_OR_RETURN(output, Copy(output, Layout::RowMajor(output.layout), Reuse::kThisRun));
    }
    if (storage(output).kind == Kind::kIntermediate) storage(output).kind = Kind::kOutput;
    plan_.outputs.push_back(std::move(output));
    return absl::OkStatus();
  }

  absl::StatusOr<Plan> Finish() && {
    static std::atomic<uint64_t> next_id = 1;
    plan_.id = next_id++;
    for (const Derivation& derivation : plan_.derivations) {
      storage(derivation.step.inputs[0]).is_only_a_source = true;
    }
    for (const Step& step : plan_.steps) {
      for (const Operand& input : step.inputs) storage(input).is_only_a_source = false;
    }
    for (const Operand& output : plan_.outputs) storage(output).is_only_a_source = false;
    RETURN_IF_ERROR(AssignArenas(plan_));
    plan_.steps.shrink_to_fit();
    plan_.storages.shrink_to_fit();
    plan_.derivations.shrink_to_fit();
    return std::move(plan_);
  }

 private:
  // How long the result of a conversion is kept.
  enum class Reuse { kThisRun, kWithSource };

  Storage& storage(const Operand& operand) { return plan_.storages[operand.storage]; }

  int AddStorage(Kind kind, Device& device, int64_t bytes) {
    plan_.storages.push_back({kind, &device, bytes});
    return static_cast<int>(plan_.storages.size()) - 1;
  }

  absl::StatusOr<Operand> OperandOf(Value value) {
    const Node& node = graph_[value];
    if (const auto* input = std::get_if<prim::Input>(&node.primitive)) {
      return Operand{input->index, 0, Layout::RowMajor(node.type)};
    }
    if (const auto* constant = std::get_if<prim::Constant>(&node.primitive)) {
      const int index =
          AddStorage(Kind::kConstant, constant->tensor.device(), node.type.byte_size());
      plan_.storages[index].constant = constant->tensor.buffer();
      if (constant->tensor.buffer()->is_stand_in()) stand_ins_.insert(index);
      return Operand{index, 0, Layout::RowMajor(node.type)};
    }
    if (const auto* result = std::get_if<prim::Result>(&node.primitive)) {
      return extra_results_.at(node.inputs[0])[result->index - 1];
    }
    if (IsView(node.primitive)) return View(node, operands_[node.inputs[0]]);

    std::vector<Operand> inputs;
    std::vector<Layout> layouts;
    inputs.reserve(node.inputs.size());
    layouts.reserve(node.inputs.size());
    for (const Value input : node.inputs) {
      layouts.push_back(inputs.emplace_back(operands_[input]).layout);
    }
    const Reuse reuse =
        weights_[value] && IsCast(node) ? ReuseOf(inputs[0], true) : Reuse::kThisRun;
    std::vector<Operand> extra_outputs;
    for (const TensorType& type : node.extra_types) {
      extra_outputs.push_back({.layout = Layout::RowMajor(type)});
    }
    ASSIGN_OR_RETURN(Operand first,
                     Compute(node.primitive, std::move(inputs), layouts_.OutputOf(value, layouts),
                             reuse, layouts_.is_output_bound(value), extra_outputs));
    if (!extra_outputs.empty()) extra_results_[value] = std::move(extra_outputs);
    return first;
  }

  absl::StatusOr<Operand> View(const Node& node, Operand base) {
    if (const auto* slice = std::get_if<prim::Slice>(&node.primitive)) {
      base.byte_offset +=
          slice->start * base.layout.strides[slice->axis] * ByteSize(node.type.dtype);
    }
    const std::optional<Layout> layout = LayoutOfView(node, base.layout);
    if (!layout) {
      ASSIGN_OR_RETURN(base, Copy(base, Layout::RowMajor(base.layout), ReuseOf(base, false)));
    }
    base.layout = layout ? *layout : Layout::RowMajor(node.type);
    return base;
  }

  // An eager call's weights are inputs, yet as lasting as a network's. A broadcast is never kept,
  // since its size follows the plan and not the source.
  Reuse ReuseOf(const Operand& operand, bool is_weight) {
    const Kind kind = storage(operand).kind;
    const bool lasts =
        kind == Kind::kConstant || kind == Kind::kDerived || (kind == Kind::kInput && is_weight);
    return lasts && !RepeatsElements(operand.layout) ? Reuse::kWithSource : Reuse::kThisRun;
  }

  absl::StatusOr<Operand> Compute(const Primitive& primitive, std::vector<Operand> inputs,
                                  const Layout& output, Reuse reuse, bool is_last = false,
                                  std::span<Operand> extra_outputs = {}) {
    KernelRequest request{
        primitive, {}, output, {}, placement_.allow_tf32, placement_.allow_winograd, is_last};
    if (composites::WorkOf(primitive) == Traits::Work::kContraction) {
      request.operand_dtype = placement_.operand_dtype;
    }
    request.inputs.reserve(inputs.size());
    request.byte_offsets.reserve(inputs.size());
    for (const Operand& input : inputs) {
      request.inputs.push_back(input.layout);
      request.byte_offsets.push_back(input.byte_offset);
      request.is_constant.push_back(ReuseOf(input, false) == Reuse::kWithSource);
    }
    for (const Operand& extra : extra_outputs) request.extra_outputs.push_back(extra.layout);
    ASSIGN_OR_RETURN(Step step, PrepareStep(request));
    step.inputs.reserve(inputs.size());
    for (Operand& extra : extra_outputs) {
      extra.storage =
          AddStorage(Kind::kIntermediate, step.backend->device(), extra.layout.byte_size());
      step.extra_outputs.push_back(extra);
    }
    const KernelSpec& spec = step.kernel->spec();
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_weight = reuse == Reuse::kWithSource || IsWeight(primitive, i);
      ASSIGN_OR_RETURN(step.inputs.emplace_back(),
                       Conform(inputs[i], spec.inputs[i], step, is_weight));
    }
    if (spec.scratch_bytes > 0) {
      step.scratch = AddStorage(Kind::kIntermediate, step.backend->device(), spec.scratch_bytes);
    }
    const Backend& backend = *step.backend;
    Operand result = Emit(std::move(step), backend.device(), reuse, backend.name());
    if (result.layout.dtype == output.dtype) return result;
    const Layout narrowed{output, output.is_row_major() ? output.strides : result.layout.strides};
    return Copy(result, narrowed, Reuse::kThisRun);
  }

  absl::StatusOr<Step> PrepareStep(const KernelRequest& request) {
    ASSIGN_OR_RETURN(const KernelCache::Shared prepared, KernelFor(request));
    plan_.has_fallbacks |= !prepared->fallback_reason.empty();
    return Step{.name = prepared->step_name,
                .backend = prepared->backend,
                .kernel = {prepared, prepared->kernel.get()},
                .fallback_reason = prepared->fallback_reason,
                .primitive = {prepared, &prepared->primitive}};
  }

  absl::StatusOr<KernelCache::Shared> KernelFor(const KernelRequest& request) {
    if (placement_.kernels == nullptr) return Prepare(request);
    KeyWriter writer = StartKey();
    writer.Write(reinterpret_cast<uintptr_t>(placement_.backends.front()),
                 placement_.forbid_fallback);
    WriteKey(request, writer);
    if (KernelCache::Shared found = placement_.kernels->Find(key_)) return found;
    ASSIGN_OR_RETURN(KernelCache::Shared prepared, Prepare(request));
    placement_.kernels->Add(key_, prepared);
    return prepared;
  }

  absl::StatusOr<KernelCache::Shared> Prepare(const KernelRequest& request) const {
    RETURN_IF_ERROR(placement_.request_context.Check());
    std::string name = NameOf(request.primitive), fallback_reason;
    for (const Backend* backend : placement_.backends) {
      KernelOr kernel = backend->Prepare(request);
      if (kernel.ok()) {
        RETURN_IF_ERROR(CheckStepWork(request, *backend, placement_.max_step_work));
        ++counters_.kernels_prepared;
        return std::make_shared<PreparedKernel>(request.primitive, *std::move(kernel), backend,
                                                std::move(name), std::move(fallback_reason));
      }
      if (!HasReason(kernel.status(), Reason::kUnsupported)) return kernel.status();
      if (fallback_reason.empty()) {
        fallback_reason =
            fmt::format("{} declines {}: {}", backend->name(), name, kernel.status().message());
      }
      if (placement_.forbid_fallback) break;
    }
    return Error(Reason::kUnsupported, "{}, and there is no fallback", fallback_reason);
  }

  KeyWriter StartKey() {
    key_.clear();
    return KeyWriter(key_);
  }

  // Makes an operand what the kernel of `reader` asks for.
  absl::StatusOr<Operand> Conform(Operand operand, const InputSpec& wanted, const Step& reader,
                                  bool is_weight) {
    const Backend& backend = *reader.backend;
    operand = Transfer(operand, backend.device(), is_weight);
    if (!operand.layout.SameAs(wanted.layout) || operand.byte_offset % wanted.alignment != 0) {
      if (!wanted.layout.is_dense()) {
        return Error(Reason::kInternal, "a kernel asks for a copy into {}", wanted.layout);
      }
      ASSIGN_OR_RETURN(operand, Copy(operand, wanted.layout, ReuseOf(operand, is_weight)));
      operand = Transfer(operand, backend.device(), is_weight);
    }
    return wanted.packing ? Pack(operand, *wanted.packing, reader, is_weight) : operand;
  }

  absl::StatusOr<Operand> Copy(const Operand& source, const Layout& layout, Reuse reuse) {
    std::string key;
    KeyWriter(key).Write(reuse, source.storage, source.byte_offset, source.layout.dtype,
                         source.layout.shape, source.layout.BroadcastStrides(), layout.dtype,
                         layout.BroadcastStrides());
    if (const auto found = conversions_.find(key); found != conversions_.end())
      return found->second;
    const prim::Map copy{Program::Copy(source.layout.dtype, layout.dtype)};
    ASSIGN_OR_RETURN(Operand result, Compute(copy, {source}, layout, reuse));
    if (Derivation* made = FromStandIn(result)) {
      made->rebuild = UndoCopy(made->step, storage(made->step.inputs[0]).bytes);
    }
    return conversions_[key] = std::move(result);
  }

  Operand Pack(const Operand& source, const Packing& packing, const Step& reader, bool is_weight) {
    const Backend& backend = *reader.backend;
    // Only a matrix means the same whatever its rank.
    const int rank = Is<prim::MatMul>(*reader.primitive) ? 2 : source.layout.rank();
    std::shared_ptr<const Kernel>& kernel = packers_[&packing];
    if (kernel == nullptr) {
      kernel = MakeKernel({.name = packing.format, .output = Bytes(packing.bytes)},
                          [pack = packing.pack](const KernelArgs& args, Stream& stream) {
                            return pack(args.inputs[0], args.output, stream);
                          });
    }
    Step step{.name = "Pack",
              .backend = &backend,
              .kernel = kernel,
              .inputs = {source},
              .packs_weights = true};
    Operand packed = Emit(std::move(step), backend.device(), ReuseOf(source, is_weight),
                          absl::StrCat(backend.name(), " ", rank, " ", packing.format, ":"));
    if (Derivation* made = FromStandIn(packed)) {
      made->rebuild = UndoPacking(packing, source, storage(source).bytes, backend.device());
    }
    packed.layout = source.layout;
    return packed;
  }

  // Moves the whole storage, so that every view of it holds on the other side.
  Operand Transfer(Operand operand, Device& to, bool is_weight) {
    Device& from = *storage(operand).device;
    if (SharesMemory(from, to)) return operand;
    const Operand whole{operand.storage, 0, Bytes(storage(operand).bytes)};
    const Reuse reuse = ReuseOf(whole, is_weight);
    const auto [entry, is_new] =
        conversions_.try_emplace(fmt::format("{} {} moved", fmt::underlying(reuse), whole.storage));
    if (is_new) {
      // As a step of the host, it runs only once the device has finished the steps before it.
      Step step{.name = "Transfer", .backend = placement_.backends.back(), .inputs = {whole}};
      step.kernel = MakeKernel(
          {.name = fmt::format("{} to {}", from.name(), to.name()), .output = whole.layout},
          [&from, &to, bytes = whole.layout.byte_size()](const KernelArgs& args, Stream&) {
            return from.is_host() ? to.Upload(args.inputs[0], args.output, bytes)
                                  : from.Download(args.inputs[0], args.output, bytes);
          });
      entry->second = Emit(std::move(step), to, reuse, to.name());
      if (Derivation* made = FromStandIn(entry->second)) {
        made->rebuild = UndoTransfer(from, to, whole.layout.byte_size());
      }
    }
    operand.storage = entry->second.storage;
    return operand;
  }

  // Gives the step its output. `how` tells apart derivations of equal layouts.
  Operand Emit(Step step, Device& device, Reuse reuse, std::string_view how) {
    const Layout& layout = step.kernel->spec().output;
    const Kind kind = reuse == Reuse::kWithSource ? Kind::kDerived : Kind::kIntermediate;
    Operand output{AddStorage(kind, device, layout.byte_size()), 0, layout};
    step.output = output;
    step.origins = origins_;
    if (kind == Kind::kDerived) {
      const Operand& source = step.inputs[0];
      std::string form(how);
      KeyWriter writer(form);
      WriteForm(source.layout, writer);
      WriteForm(layout, writer);
      writer.Write(source.byte_offset);
      step.packs_weights = true;
      if (stand_ins_.contains(source.storage)) stand_ins_.insert(output.storage);
      plan_.derivations.push_back({std::move(form), std::move(step)});
    } else {
      plan_.steps.push_back(std::move(step));
    }
    return output;
  }

  // The derivation that has just been emitted for `result`, if its source is a stand-in.
  Derivation* FromStandIn(const Operand& result) {
    return stand_ins_.contains(result.storage) ? &plan_.derivations.back() : nullptr;
  }

  static Layout Bytes(int64_t count) { return Layout::RowMajor({DType::kUint8, {count}}); }

  const Graph& graph_;
  const Placement& placement_;
  Counters& counters_;
  const LayoutChoice layouts_;
  const std::vector<bool> weights_;

  Plan plan_;
  std::vector<Operand> operands_;                          // By value.
  absl::flat_hash_map<std::string, Operand> conversions_;  // So that none is made twice.
  absl::flat_hash_map<Value, std::vector<Operand>> extra_results_;
  absl::flat_hash_map<const Packing*, std::shared_ptr<const Kernel>> packers_;
  std::string key_;
  absl::flat_hash_set<int> stand_ins_;  // Storages.
  Origins origins_;                     // Of the node being placed.
};

}  // namespace

absl::StatusOr<Plan> Place(const Graph& graph, const Placement& placement, Counters& counters,
                           const Blame& blame) {
  const auto blamed = [&](const absl::Status& status, Value value) {
    return status.ok() || !blame ? status : blame(status, graph[value].origins);
  };
  Placer placer(graph, placement, counters);
  for (Value value = 0; value < graph.size(); ++value) {
    RETURN_IF_ERROR(blamed(placer.PlaceNode(value), value));
  }
  for (const Value output : graph.outputs) {
    RETURN_IF_ERROR(blamed(placer.PlaceOutput(output), output));
  }
  return std::move(placer).Finish();
}

}  // namespace opserve
