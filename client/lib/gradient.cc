// Reverse mode. A tape records which ops ran, and the server's Vjp op differentiates each.

#include <absl/cleanup/cleanup.h>

#include <atomic>
#include <mutex>
#include <ranges>

#include "client/lib/interpreter.h"

namespace opserve::client {
namespace {

using internal::Access;
using internal::CallScope;
using internal::OpCall;
using internal::Throw;

bool IsInexact(const TensorType& type) { return opserve::IsInexact(internal::ToCore(type).dtype); }

int SlotOf(const Tensor& watched) { return Access::StateOf(watched).wrapped.value().slot; }

class Tape final : public internal::Interpreter {
 public:
  using Gradients = std::map<int, Operand>;  // By slot.

  bool is_running() const override { return is_running_; }

  Tensor Watch(const Tensor& inner) { return Wrap(inner, /*mapped_axes=*/0, slot_count_++); }

  std::vector<Tensor> Apply(const CallScope& scope, OpCall call) override {
    Entry entry{.options = scope.options};
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      const Operand input = call.inputs[i];
      if (const Tensor* inner = Unwrap(input)) {
        if (is_running_) entry.watched.emplace(i, SlotOf(std::get<Tensor>(input)));
        call.inputs[i] = *inner;
      }
    }
    std::vector<Tensor> outputs = internal::Apply(scope, call);
    if (!is_running_ || call.op == "StopGradient") return outputs;
    for (Tensor& output : outputs) {
      output = Watch(output);
      entry.outputs.push_back(SlotOf(output));
    }
    entry.call = std::move(call);
    const std::lock_guard lock(mutex_);
    entries_.push_back(std::move(entry));
    return outputs;
  }

  // From those of some results, gives the gradients of the tensors that were watched first.
  Gradients Backward(const std::shared_ptr<internal::Session>& session, Gradients gradients) {
    for (std::vector<Entry> entries = Stop(); !entries.empty(); entries.pop_back()) {
      const Entry& entry = entries.back();
      const CallScope scope(session, entry.options);
      OpCall vjp = entry.call.Inside("Vjp");
      std::vector<size_t> of, wrt;
      for (size_t i = 0; i < entry.outputs.size(); ++i) {
        if (auto gradient = gradients.extract(entry.outputs[i])) {
          of.push_back(i);
          vjp.inputs.push_back(std::move(gradient.mapped()));
        }
      }
      if (of.empty()) continue;
      for (const size_t input : std::views::keys(entry.watched)) {
        if (IsInexact(std::get<Tensor>(vjp.inputs[input]).Type(entry.options)))
          wrt.push_back(input);
      }
      if (wrt.empty()) continue;
      vjp.attrs.insert({{"of", of}, {"wrt", wrt}});
      vjp.output_count = static_cast<int>(wrt.size());
      const std::vector<Tensor> parts = internal::Apply(scope, std::move(vjp));
      for (size_t i = 0; i < wrt.size(); ++i) {
        const auto [sum, is_first] = gradients.try_emplace(entry.watched.at(wrt[i]), parts[i]);
        if (!is_first)
          sum->second = internal::Apply(scope, {"Add", {}, {sum->second, parts[i]}})[0];
      }
    }
    return gradients;
  }

  void Discard() { Stop(); }

 private:
  struct Entry {
    OpCall call;  // On unwrapped inputs.
    CallOptions options;
    std::map<size_t, int> watched;  // Slots, by the input's position.
    std::vector<int> outputs;
  };

  std::vector<Entry> Stop() {
    const std::lock_guard lock(mutex_);
    is_running_ = false;
    return std::exchange(entries_, {});
  }

  std::mutex mutex_;
  std::atomic<bool> is_running_ = true;
  std::vector<Entry> entries_;
  std::atomic<int> slot_count_ = 0;
};

}  // namespace

void internal::RequireUnwatched(const Tensor& tensor, std::string_view verb) {
  const std::optional<TensorState::Wrapped>& wrapped = Access::StateOf(tensor).wrapped;
  if (!wrapped) return;
  const auto* tape = dynamic_cast<const Tape*>(wrapped->interpreter.get());
  if (tape != nullptr && tape->is_running()) {
    Throw(Reason::kInvalidRequest, "a tensor whose gradient is being taken cannot {}", verb);
  }
  RequireUnwatched(wrapped->inner, verb);
}

ValueAndGradients Client::Differentiate(const std::vector<Tensor>& inputs,
                                        const Objective& function,
                                        const CallOptions& options) const {
  const auto tape = std::make_shared<Tape>();
  const absl::Cleanup stop = [&] { tape->Discard(); };
  std::vector<Tensor> watched;
  watched.reserve(inputs.size());
  for (const Tensor& input : inputs) watched.push_back(tape->Watch(input));

  const Tensor result = internal::Current(function(watched));
  const Operand operand = result;
  const Tensor* const inner = tape->Unwrap(operand);
  const TensorType type = result.Type(options);
  if (!IsInexact(type)) {
    Throw(Reason::kDtypeMismatch, "grad: the result must be a float, got {}", ToString(type));
  }
  Tape::Gradients gradients;
  if (inner != nullptr) {
    gradients = tape->Backward(session_, {{SlotOf(result), Init{type, "one"}}});
  }

  ValueAndGradients found{inner != nullptr ? *inner : result};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType own = inputs[i].Type(options);
    if (!IsInexact(own)) {
      Throw(Reason::kDtypeMismatch, "grad: input {} must be a float, got {}", i, ToString(own));
    }
    const auto gradient = gradients.try_emplace(SlotOf(watched[i]), Init{own, "zero"}).first;
    found.gradients.push_back(Upload(gradient->second, options));
  }
  return found;
}

}  // namespace opserve::client
