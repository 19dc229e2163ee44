#include <set>

#include "kernels/compiler/network_limits.h"
#include "proto/wire/convert.h"
#include "server/native/handlers.h"
#include "server/native/run_codec.h"
#include "server/native/tensor_codec.h"

namespace opserve::rpc {
namespace {

absl::StatusOr<std::vector<Tensor>> ReadInputs(const Call& call, const v1::RunOpRequest& request) {
  RETURN_IF_ERROR(CheckNameCount(request.inputs_size()));
  std::vector<Tensor> inputs;
  for (const v1::Tensor& proto : request.inputs()) {
    absl::StatusOr<Tensor> input = ReadInput(call, proto);
    // An error that an earlier op left under an id is passed on as it is.
    if (!input.ok() && proto.has_id()) return input.status();
    if (!input.ok()) {
      return WithContext(input.status(), fmt::format("{}: input {}", request.op(), inputs.size()));
    }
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

absl::Status Run(const Call& call, const v1::RunOpRequest& request, v1::Delivery delivery,
                 std::optional<std::span<const uint64_t>> output_ids, v1::RunOpResponse& response) {
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs, ReadAndRelease(call, request));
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

}  // namespace

absl::Status Handle(Call& call, const v1::RunOpRequest& request, v1::RunOpResponse& response) {
  return Run(call, request, request.delivery(), std::nullopt, response);
}

absl::Status Handle(Call& call, const v1::RunOpsRequest::Entry& request,
                    v1::RunOpResponse& response) {
  const v1::RunOpRequest& op = request.op();
  RETURN_IF_ERROR(call.Join(op.session_id()));
  ASSIGN_OR_RETURN(Session * session, call.session());
  absl::Status status = session->CheckFree(request.output_ids());
  if (!status.ok() || (op.op().empty() && request.output_ids().empty())) {
    session->DeleteTensors(op.release_ids());
    return status;
  }
  status = Run(call, op, v1::DELIVERY_RESIDENT, request.output_ids(), response);
  if (!status.ok()) {
    for (const uint64_t id : request.output_ids()) session->AddFailure(id, status);
  }
  return status;
}

}  // namespace opserve::rpc
