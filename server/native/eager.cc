#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "kernels/compiler/network_limits.h"
#include "proto/wire/convert.h"
#include "server/native/handlers.h"
#include "server/native/run_codec.h"
#include "server/native/tensor_codec.h"

namespace opserve::rpc {
namespace {

absl::Status BlameInput(const absl::Status& status, std::string_view op, const v1::Tensor& proto,
                        size_t position) {
  // An error that an earlier op left under an id is passed on as it is.
  return proto.has_id() ? status : WithContext(status, fmt::format("{}: input {}", op, position));
}

absl::StatusOr<std::vector<Tensor>> ReadInputs(const Call& call, const v1::RunOpRequest& request) {
  RETURN_IF_ERROR(CheckNameCount(request.inputs_size()));
  std::vector<Tensor> inputs;
  for (const v1::Tensor& proto : request.inputs()) {
    absl::StatusOr<Tensor> input = ReadInput(call, proto);
    if (!input.ok()) return BlameInput(input.status(), request.op(), proto, inputs.size());
    inputs.push_back(*std::move(input));
  }
  return inputs;
}

// Releases each tensor as soon as the op can do without its id, so that its memory can be reused.
absl::StatusOr<std::vector<Tensor>> ReadAndRelease(const Call& call,
                                                   const v1::RunOpRequest& request) {
  if (request.release_ids().empty()) return ReadInputs(call, request);
  ASSIGN_OR_RETURN(Session * session, call.session());
  std::set<uint64_t> unread(request.release_ids().begin(), request.release_ids().end());
  for (const v1::Tensor& input : request.inputs()) unread.erase(input.id());
  session->DeleteTensors(std::vector(unread.begin(), unread.end()));
  absl::StatusOr<std::vector<Tensor>> inputs = ReadInputs(call, request);
  session->DeleteTensors(request.release_ids());
  return inputs;
}

// A stage ends where a shape needs a value. One that the op computes may come from any input.
std::set<int> ShapeInputs(const CompiledPlan& compiled, int input_count) {
  std::set<int> positions;
  for (const auto& stage : compiled.earlier_stages) {
    if (const int asked = stage->boundary.requested.value_or(input_count); asked < input_count) {
      positions.insert(asked);
      continue;
    }
    for (int position = 0; position < input_count; ++position) positions.insert(position);
  }
  return positions;
}

absl::Status Run(const Call& call, const v1::RunOpRequest& request, std::vector<Tensor> inputs,
                 v1::Delivery delivery, std::optional<std::span<const uint64_t>> output_ids,
                 v1::RunOpResponse& response) {
  ASSIGN_OR_RETURN(const RunOptions options, ReadOptions(request.options()));
  const absl::StatusOr<Attrs> attrs = wire::FromProto(request.attrs());
  if (!attrs.ok()) return WithContext(attrs.status(), request.op());
  const size_t output_count = output_ids ? output_ids->size() : request.output_count();
  ASSIGN_OR_RETURN(const RunResult result,
                   call.engine().RunOp(request.op(), *attrs, std::move(inputs), options,
                                       ControlFor(call, delivery), output_count));
  if (output_ids && output_ids->empty()) {
    return Error(Reason::kInvalidRequest, "{}: the call names 0 outputs, but the op gives {}",
                 request.op(), result.outputs.size());
  }
  *response.mutable_stats() = StatsOf(result);
  for (const int position : ShapeInputs(result.compiled, request.inputs_size())) {
    response.mutable_stats()->add_shape_inputs(position);
  }
  return WriteOutputs(call, result.outputs, delivery,
                      output_ids.value_or(std::span<const uint64_t>()),
                      *response.mutable_outputs());
}

absl::Status Pause(std::chrono::milliseconds length, const RequestContext& request_context) {
  for (; length.count() > 0; length -= RequestContext::kPoll) {
    std::this_thread::sleep_for(std::min(length, RequestContext::kPoll));
    RETURN_IF_ERROR(request_context.Check());
  }
  return absl::OkStatus();
}

// Pauses between attempts as the clients do: for 50 ms, doubling up to a second.
absl::Status RunWithRetries(const Call& call, const v1::RunOpsRequest::Entry& entry,
                            int max_attempts, v1::RunOpResponse& response) {
  const v1::RunOpRequest& request = entry.op();
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs, ReadAndRelease(call, request));
  const auto run = [&](std::vector<Tensor> operands) {
    response.Clear();
    return Run(call, request, std::move(operands), v1::DELIVERY_RESIDENT, entry.output_ids(),
               response);
  };
  constexpr std::chrono::milliseconds kLongestPause(1000);
  for (std::chrono::milliseconds pause(50); max_attempts > 1; --max_attempts) {
    const absl::Status status = run(inputs);
    if (!HasReason(status, Reason::kQueueFull) || !Pause(pause, call.request_context()).ok()) {
      return status;
    }
    pause = std::min(2 * pause, kLongestPause);
  }
  return run(std::move(inputs));
}

// The caller meets a shortage long after it sent the op, and through the ops that follow from it.
absl::Status NameOp(const absl::Status& status, const std::string& op) {
  if (!absl::IsResourceExhausted(status) || Details(status).contains("op")) return status;
  const absl::Status detailed = WithDetail(status, "op", op);
  return status.message().starts_with(op) ? detailed : WithContext(detailed, op);
}

}  // namespace

absl::Status Handle(Call& call, const v1::InferOpRequest& request, v1::InferOpResponse& response) {
  RETURN_IF_ERROR(CheckNameCount(request.inputs_size()));
  Types types;
  for (const v1::Tensor& proto : request.inputs()) {
    absl::StatusOr<TensorType> type = ReadType(call, proto);
    if (!type.ok()) return BlameInput(type.status(), request.op(), proto, types.size());
    types.push_back(*std::move(type));
  }
  const absl::StatusOr<Attrs> attrs = wire::FromProto(request.attrs());
  if (!attrs.ok()) return WithContext(attrs.status(), request.op());
  const auto contents = [&](int position) -> absl::StatusOr<std::optional<Tensor>> {
    const v1::Tensor& proto = request.inputs(position);
    if (proto.contents_case() == v1::Tensor::CONTENTS_NOT_SET) return std::nullopt;
    const absl::StatusOr<Tensor> tensor = ReadInput(call, proto);
    if (!tensor.ok()) return WithContext(tensor.status(), fmt::format("input {}", position));
    ASSIGN_OR_RETURN(Tensor on_host, tensor->To(call.host()));
    return on_host;
  };
  ASSIGN_OR_RETURN(const Inferred inferred,
                   call.engine().InferOp(request.op(), *attrs, types, contents,
                                         call.request_context(), request.output_count()));
  for (const TensorType& type : inferred.outputs.value_or(Types())) {
    wire::SetType(type, *response.add_outputs());
  }
  for (const int position : inferred.shape_inputs) response.add_shape_inputs(position);
  return absl::OkStatus();
}

absl::Status Handle(Call& call, const v1::RunOpRequest& request, v1::RunOpResponse& response) {
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs, ReadAndRelease(call, request));
  return Run(call, request, std::move(inputs), request.delivery(), std::nullopt, response);
}

absl::Status RunEntry(Call& call, const v1::RunOpsRequest::Entry& entry, int max_attempts,
                      v1::RunOpResponse& response) {
  const v1::RunOpRequest& op = entry.op();
  RETURN_IF_ERROR(call.Join(op.session_id()));
  ASSIGN_OR_RETURN(Session * session, call.session());
  absl::Status status = session->CheckFree(entry.output_ids());
  if (!status.ok() || (op.op().empty() && entry.output_ids().empty())) {
    session->DeleteTensors(op.release_ids());
    return status;
  }
  status = NameOp(RunWithRetries(call, entry, max_attempts, response), op.op());
  if (!status.ok()) {
    for (const uint64_t id : entry.output_ids()) session->AddFailure(id, status);
  }
  return status;
}

}  // namespace opserve::rpc
