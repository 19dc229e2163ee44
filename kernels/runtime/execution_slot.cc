#include "kernels/runtime/execution_slot.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <bit>
#include <functional>

#include "kernels/backend/yield_point.h"
#include "kernels/runtime/run_clock.h"
#include "kernels/runtime/step_work.h"

namespace opserve {
namespace {

// So that the plans for nearby sizes reuse one cached block, and not fresh pages each.
int64_t ArenaBlockBytes(int64_t bytes, const Device& device) {
  constexpr int64_t kSmallest = 256 << 10, kLargest = 256 << 20, kPartOfLimit = 128;
  const auto rounded = static_cast<int64_t>(std::bit_ceil<uint64_t>(bytes));
  const bool is_worth_it = device.is_host() && bytes >= kSmallest &&
                           rounded <= std::min(kLargest, device.limit_bytes() / kPartOfLimit);
  return is_worth_it ? rounded : bytes;
}

}  // namespace

// The state of one run.
class ExecutionSlot::Execution {
 public:
  Execution(ExecutionSlot& slot, const Plan& plan, const RunControl& control)
      : slot_(slot),
        plan_(plan),
        control_(control),
        buffers_(plan.storages.size()),
        addresses_(plan.storages.size()) {}

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs) {
    absl::Status status = Enqueue(inputs);
    // Even after an error: the memory must not be reused while the device still writes it.
    absl::Status waited = Wait();
    if (HasReason(waited, Reason::kDeviceLost)) return waited;
    status.Update(waited);
    RETURN_IF_ERROR(status);
    if (IsStopped()) return yield_point_->status();

    std::vector<Tensor> outputs;
    outputs.reserve(plan_.outputs.size());
    for (const Operand& output : plan_.outputs) {
      outputs.emplace_back(output.layout, buffers_[output.storage]);
    }
    return outputs;
  }

 private:
  absl::Status Enqueue(std::span<const Tensor> inputs) {
    RETURN_IF_ERROR(Prepare(inputs));
    if (control_.step_times != nullptr) return TimeSteps();
    if (plan_.id == 0 || plan_.steps.size() < 2 || plan_.has_fallbacks) return RunSegments();
    RETURN_IF_ERROR(UseStreamOf(plan_.steps.front()));
    Recorder* recorder = stream_->recorder();
    if (recorder == nullptr) return RunSegments();
    const auto yield = [&] {
      RETURN_IF_ERROR(FinishSegment());
      return control_.request_context.Check();
    };
    ASSIGN_OR_RETURN(
        const bool was_replayed,
        slot_.replayer_.TryReplay(plan_, addresses_, *recorder,
                                  std::bind_front(&Execution::RunSteps, this), yield, staging_));
    return was_replayed ? absl::OkStatus() : RunSegments();
  }

  absl::Status Prepare(std::span<const Tensor> inputs) {
    // Weights are packed and rebuilt under their buffer's lock, and kept for other runs. So that
    // work is neither suspended nor cut short, and the run yields only between two weights.
    const YieldPoint::Scope uninterrupted(nullptr);
    if (const absl::Status bound = Bind(inputs); !bound.ok()) {
      const auto output_bytes = [](const Step& step) { return step.output.layout.byte_size(); };
      const auto largest = std::ranges::max_element(plan_.steps, {}, output_bytes);
      return largest == plan_.steps.end() ? bound : Blamed(bound, *largest);
    }
    for (const Derivation& derivation : plan_.derivations) {
      RETURN_IF_ERROR(Derive(derivation));
      RETURN_IF_ERROR(WaitWhileSuspended());
    }
    return absl::OkStatus();
  }

  // The arenas too come from the device's cache of freed blocks, so an idle slot holds no memory.
  // An accelerator keeps them for this slot, whose recordings need the same addresses again.
  absl::Status Bind(std::span<const Tensor> inputs) {
    for (const auto [device, bytes] : plan_.arenas) {
      ASSIGN_OR_RETURN(
          arenas_.emplace_back(),
          device->Allocate(ArenaBlockBytes(bytes, *device), device->is_host() ? nullptr : &slot_));
    }
    for (size_t i = 0; i < plan_.storages.size(); ++i) {
      const Storage& storage = plan_.storages[i];
      switch (storage.kind) {
        case Storage::Kind::kInput: Hold(i, inputs[i].buffer()); break;
        case Storage::Kind::kConstant: RETURN_IF_ERROR(HoldLasting(i, storage.constant)); break;
        case Storage::Kind::kDerived: break;
        case Storage::Kind::kIntermediate:
          addresses_[i] = arenas_[storage.arena]->data() + storage.arena_offset;
          break;
        case Storage::Kind::kOutput: RETURN_IF_ERROR(Allocate(i));
      }
    }
    return absl::OkStatus();
  }

  void Hold(size_t storage, std::shared_ptr<const Buffer> buffer) {
    addresses_[storage] = buffer->data();
    buffers_[storage] = std::move(buffer);
  }

  // For a constant or a derived form, which may be a stand-in.
  absl::Status HoldLasting(size_t storage, Buffer::Shared buffer) {
    if (buffer->is_stand_in() && !plan_.storages[storage].is_only_a_source) {
      ASSIGN_OR_RETURN(Buffer::Shared contents,
                       Buffer::Contents(buffer, Buffer::Reading::kInEveryRun));
      stand_ins_[storage] = std::exchange(buffer, std::move(contents));
    }
    Hold(storage, std::move(buffer));
    return absl::OkStatus();
  }

  absl::Status Allocate(size_t index) {
    const Storage& storage = plan_.storages[index];
    ASSIGN_OR_RETURN(std::shared_ptr<Buffer> buffer, storage.device->Allocate(storage.bytes));
    Hold(index, std::move(buffer));
    return absl::OkStatus();
  }

  absl::Status Derive(const Derivation& derivation) {
    const Step& step = derivation.step;
    const int input = step.inputs[0].storage;
    const auto stand_in = stand_ins_.find(input);
    const Buffer& source = stand_in != stand_ins_.end() ? *stand_in->second : *buffers_[input];
    const auto derive = [&]() -> absl::StatusOr<Buffer::Shared> {
      ASSIGN_OR_RETURN(const Buffer::Shared contents, Buffer::Contents(buffers_[input]));
      addresses_[input] = contents->data();
      RETURN_IF_ERROR(Allocate(step.output.storage));
      absl::Status status = RunStep(step, addresses_);
      status.Update(Wait());  // Other slots will read the result, and `contents` may be freed.
      RETURN_IF_ERROR(status);
      return buffers_[step.output.storage];
    };
    ASSIGN_OR_RETURN(Buffer::Shared derived,
                     source.Derived(derivation.form, derive, derivation.rebuild));
    return HoldLasting(step.output.storage, std::move(derived));
  }

  absl::Status RunSegments() {
    for (std::span<const Step> left = plan_.steps; !left.empty();) {
      if (left.size() < plan_.steps.size()) RETURN_IF_ERROR(FinishSegment());
      const size_t length = SegmentLength(left);
      RETURN_IF_ERROR(RunSteps(left.first(length), addresses_));
      left = left.subspan(length);
    }
    return absl::OkStatus();
  }

  // Without the wait, the host would enqueue a whole plan long before the device had run it.
  absl::Status FinishSegment() {
    RETURN_IF_ERROR(Wait());
    return WaitWhileSuspended();
  }

  absl::Status WaitWhileSuspended() {
    if (yield_point_ == nullptr) return absl::OkStatus();
    if (yield_point_->is_suspended()) yield_point_->Pass();
    return yield_point_->status();
  }

  // If so, the last kernel may have left its output unfinished.
  bool IsStopped() const { return yield_point_ != nullptr && yield_point_->is_stopped(); }

  absl::Status RunSteps(std::span<const Step> steps, std::span<std::byte* const> addresses) {
    for (const Step& step : steps) RETURN_IF_ERROR(RunStep(step, addresses));
    return absl::OkStatus();
  }

  absl::Status TimeSteps() {
    for (const Step& step : plan_.steps) {
      const auto start = RunClock::Now();
      RETURN_IF_ERROR(RunStep(step, addresses_));
      RETURN_IF_ERROR(FinishSegment());
      control_.step_times->push_back(RunClock::MillisecondsSince(start));
    }
    return absl::OkStatus();
  }

  absl::Status RunStep(const Step& step, std::span<std::byte* const> addresses) {
    // Whoever lent the slot has just checked, which serves for the first step.
    if (&step != plan_.steps.data()) RETURN_IF_ERROR(control_.request_context.Check());
    RETURN_IF_ERROR(UseStreamOf(step));
    inputs_.clear();
    for (const Operand& input : step.inputs) {
      inputs_.push_back(addresses[input.storage] + input.byte_offset);
    }
    extra_outputs_.clear();
    for (const Operand& output : step.extra_outputs) {
      extra_outputs_.push_back(addresses[output.storage]);
    }
    if (step.packs_weights) {
      ++slot_.counters_.weights_packed;
      if (control_.has_packed_weights != nullptr) *control_.has_packed_weights = true;
    }
    const KernelArgs args{inputs_, addresses[step.output.storage],
                          step.scratch ? addresses[*step.scratch] : nullptr, extra_outputs_};
    return Blamed(step.kernel->Run(args, *stream_), step);
  }

  absl::Status Blamed(const absl::Status& status, const Step& step) const {
    return status.ok() || !control_.blame ? status : control_.blame(status, step.origins);
  }

  // Only one stream has work at a time, which orders the steps of different devices.
  absl::Status UseStreamOf(const Step& step) {
    ASSIGN_OR_RETURN(Stream * stream, slot_.StreamOn(step.backend->device()));
    if (stream != stream_) RETURN_IF_ERROR(Wait());
    stream_ = stream;
    return absl::OkStatus();
  }

  absl::Status Wait() { return stream_ == nullptr ? absl::OkStatus() : stream_->Synchronize(); }

  ExecutionSlot& slot_;
  const Plan& plan_;
  const RunControl& control_;
  YieldPoint* const yield_point_ = YieldPoint::Current();

  std::vector<std::shared_ptr<Buffer>> arenas_;
  std::shared_ptr<Buffer> staging_;
  std::vector<std::shared_ptr<const Buffer>> buffers_;     // By storage. Null for intermediates.
  absl::flat_hash_map<size_t, Buffer::Shared> stand_ins_;  // Of those that hold their contents.
  std::vector<std::byte*> addresses_;                      // By storage.
  std::vector<const std::byte*> inputs_;                   // Of the current step.
  std::vector<std::byte*> extra_outputs_;                  // Likewise.
  Stream* stream_ = nullptr;
};

absl::StatusOr<std::vector<Tensor>> ExecutionSlot::Run(const Plan& plan,
                                                       std::span<const Tensor> inputs,
                                                       const RunControl& control) {
  return Execution(*this, plan, control).Run(inputs);
}

absl::StatusOr<Stream*> ExecutionSlot::StreamOn(Device& device) {
  std::unique_ptr<Stream>& stream = streams_[&device];
  if (stream == nullptr) {
    ASSIGN_OR_RETURN(stream, device.NewStream());
  }
  return stream.get();
}

}  // namespace opserve
