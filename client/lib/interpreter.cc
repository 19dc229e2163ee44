#include "client/lib/interpreter.h"

#include <algorithm>
#include <atomic>

#include "client/lib/messages.h"
#include "client/lib/operand_encoder.h"

namespace opserve::client::internal {
namespace {

std::atomic<uint64_t> next_level;

const TensorState* StateIfResident(const Operand& operand) {
  const auto* tensor = std::get_if<Tensor>(&operand);
  return tensor == nullptr ? nullptr : &Access::StateOf(*tensor);
}

// If a stream broke, the server never learnt why its ops failed, so it cannot pass that on.
std::optional<PendingReply> KnownFailure(const std::vector<Operand>& inputs) {
  for (const Operand& input : inputs) {
    const TensorState* state = StateIfResident(input);
    if (state != nullptr && state->reply.wait_until(Deadline()) == std::future_status::ready &&
        !state->reply.get().ok()) {
      return state->reply;
    }
  }
  return std::nullopt;
}

std::vector<Tensor> Submit(const CallScope& scope, const OpCall& given) {
  const auto& [op, attrs, inputs, output_count] = given;
  if (op.empty()) Throw(Reason::kUnknownOp, "the op has no name");
  v1::RunOpsRequest::Entry request;
  v1::RunOpRequest& call = *request.mutable_op();
  call.set_session_id(scope.session->id());
  call.set_op(Utf8(op));
  call.set_output_count(output_count);
  Encode(attrs, *call.mutable_attrs());
  Encode(scope.options, *call.mutable_options());
  OperandEncoder encoder(scope);
  for (const Operand& input : inputs) encoder.EncodePipelined(input, *call.add_inputs());

  std::vector<uint64_t> ids(output_count);
  std::ranges::generate(ids, [&] { return scope.session->NewTensorId(); });
  request.mutable_output_ids()->Assign(ids.begin(), ids.end());
  const std::chrono::duration<double> time_left = scope.deadline - Clock::now();
  if (time_left.count() <= 0) Throw(scope.session->channel().TimedOut());
  request.set_timeout_seconds(time_left.count());

  std::optional<PendingReply> reply = KnownFailure(inputs);
  if (!reply) reply = scope.session->pipeline().Submit(std::move(request), scope.deadline);
  std::vector<Tensor> outputs;
  outputs.reserve(output_count);
  for (const uint64_t id : ids) {
    outputs.push_back(
        Access::Wrap(std::make_shared<TensorState>(scope.session, id, *reply, outputs.size())));
  }
  return outputs;
}

}  // namespace

OpCall OpCall::Inside(std::string transform) const {
  OpCall outer{std::move(transform), {{"op", op}, {"outputs", output_count}}, inputs, output_count};
  for (const auto& [name, value] : attrs) outer.attrs.emplace("op." + name, value);
  return outer;
}

Interpreter::Interpreter() : level_(next_level++) {}

Tensor Interpreter::Wrap(const Tensor& inner, int mapped_axes, int slot) {
  const TensorState& of = Access::StateOf(inner);
  auto state = std::make_shared<TensorState>(of.session, of.id, of.reply, of.output_index);
  state->wrapped = {inner, shared_from_this(), slot};
  state->mapped_rank = of.mapped_rank + mapped_axes;
  return Access::Wrap(std::move(state));
}

const Tensor* Interpreter::Unwrap(const Operand& operand) const {
  const TensorState* state = StateIfResident(operand);
  const bool is_own =
      state != nullptr && state->wrapped && state->wrapped->interpreter.get() == this;
  return is_own ? &state->wrapped->inner : nullptr;
}

Tensor Current(const Tensor& tensor) {
  const std::optional<TensorState::Wrapped>& wrapped = Access::StateOf(tensor).wrapped;
  return wrapped && !wrapped->interpreter->is_running() ? Current(wrapped->inner) : tensor;
}

Interpreter* NewestInterpreter(const std::vector<Operand>& inputs) {
  Interpreter* newest = nullptr;
  for (const Operand& input : inputs) {
    const TensorState* state = StateIfResident(input);
    if (state == nullptr || !state->wrapped) continue;
    Interpreter* owner = state->wrapped->interpreter.get();
    if (newest == nullptr || owner->level() > newest->level()) newest = owner;
  }
  return newest;
}

std::vector<Tensor> Apply(const CallScope& scope, OpCall call) {
  Interpreter* const newest = NewestInterpreter(call.inputs);
  if (newest == nullptr) return Submit(scope, call);
  if (scope.options.vmap) {
    Throw(Reason::kInvalidVmap,
          "vmap: the option cannot be nested in a Map or a gradient; use Map");
  }
  // The inputs may be all that holds it, and it unwraps them.
  return newest->shared_from_this()->Apply(scope, std::move(call));
}

}  // namespace opserve::client::internal
