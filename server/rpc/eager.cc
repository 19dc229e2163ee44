#include "proto/wire/convert.h"
#include "server/rpc/handlers.h"
#include "server/rpc/run_codec.h"
#include "server/rpc/tensor_codec.h"

namespace opserve::rpc {
namespace {

absl::StatusOr<RunResult> Run(const Call& call, const v1::RunOpRequest& request) {
  ASSIGN_OR_RETURN(const RunOptions options, ReadOptions(request.options()));
  const absl::StatusOr<Attrs> attrs = wire::FromProto(request.attrs());
  if (!attrs.ok()) return WithContext(attrs.status(), request.op());
  std::vector<Tensor> inputs;
  for (const v1::Tensor& proto : request.inputs()) {
    absl::StatusOr<Tensor> input = ReadTensor(call, proto);
    // An error that an earlier op left under an id is passed on as it is.
    if (!input.ok() && proto.has_id()) return input.status();
    if (!input.ok()) {
      return WithContext(input.status(), fmt::format("{}: input {}", request.op(), inputs.size()));
    }
    inputs.push_back(*std::move(input));
  }
  return call.engine().RunOp(request.op(), *attrs, std::move(inputs), options,
                             {call.interruption()});
}

// Releases before it stores the outputs, so that a chain of ops needs the quota for one link.
absl::Status RunAndRelease(const Call& call, const v1::RunOpRequest& request, v1::Delivery delivery,
                           std::optional<std::span<const uint64_t>> output_ids,
                           v1::RunOpResponse& response) {
  const absl::StatusOr<RunResult> result = Run(call, request);
  if (!request.release_ids().empty()) {
    ASSIGN_OR_RETURN(Session * session, call.session());
    session->DeleteTensors(request.release_ids());
  }
  RETURN_IF_ERROR(result.status());
  if (output_ids && output_ids->size() != result->outputs.size()) {
    return Error(Reason::kInvalidRequest, "{}: the call names {} outputs, but the op gives {}",
                 request.op(), output_ids->size(), result->outputs.size());
  }
  *response.mutable_stats() = StatsOf(*result);
  return WriteOutputs(call, result->outputs, delivery,
                      output_ids.value_or(std::span<const uint64_t>()),
                      *response.mutable_outputs());
}

}  // namespace

absl::Status Handle(Call& call, const v1::RunOpRequest& request, v1::RunOpResponse& response) {
  return RunAndRelease(call, request, request.delivery(), std::nullopt, response);
}

absl::Status Handle(Call& call, const v1::RunOpsRequest& request, v1::RunOpResponse& response) {
  const v1::RunOpRequest& op = request.op();
  RETURN_IF_ERROR(call.Join(op.session_id()));
  ASSIGN_OR_RETURN(Session * session, call.session());
  absl::Status status = session->CheckFree(request.output_ids());
  if (!status.ok() || (op.op().empty() && request.output_ids().empty())) {
    session->DeleteTensors(op.release_ids());
    return status;
  }
  status = RunAndRelease(call, op, v1::DELIVERY_RESIDENT, request.output_ids(), response);
  if (!status.ok()) {
    for (const uint64_t id : request.output_ids()) session->AddFailure(id, status);
  }
  return status;
}

}  // namespace opserve::rpc
