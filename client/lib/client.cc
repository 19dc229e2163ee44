#include "opserve/client.h"

#include <absl/strings/strip.h>

#include <algorithm>

#include "client/lib/balancer.h"
#include "client/lib/handles.h"
#include "client/lib/messages.h"
#include "client/lib/operand_encoder.h"
#include "client/lib/transfer.h"
#include "kernels/core/network_spec.h"

namespace opserve::client {

using internal::Access;
using internal::CallScope;
using internal::Decode;
using internal::Encode;
using internal::PendingReply;
using internal::Stub;
using internal::TensorState;
using internal::Throw;

namespace {

const TensorState* StateIfResident(const Operand& operand) {
  const auto* tensor = std::get_if<Tensor>(&operand);
  return tensor == nullptr ? nullptr : &Access::StateOf(*tensor);
}

// The axes that run an op on every slice of those `inputs` that stand for slices. `axis_size` is
// unset if none does.
Vmap AxesOfSlices(const std::vector<Operand>& inputs, std::vector<int64_t> out_axes) {
  Vmap axes{.out_axes = std::move(out_axes)};
  for (const Operand& input : inputs) {
    const TensorState* state = StateIfResident(input);
    const bool is_mapped = state != nullptr && state->slice_count;
    axes.in_axes.push_back(is_mapped ? std::optional(0) : std::nullopt);
    if (is_mapped) axes.axis_size = state->slice_count;
  }
  return axes;
}

// If a stream broke, the server never learnt why its ops failed, so it cannot pass that on.
std::optional<PendingReply> KnownFailure(const std::vector<Operand>& inputs) {
  for (const Operand& input : inputs) {
    const TensorState* state = StateIfResident(input);
    if (state != nullptr &&
        state->reply.wait_until(internal::Deadline()) == std::future_status::ready &&
        !state->reply.get().ok()) {
      return state->reply;
    }
  }
  return std::nullopt;
}

std::vector<Tensor> Submit(const CallScope& scope, const std::string& op,
                           const std::vector<Operand>& inputs, size_t output_count,
                           const Attrs& attrs) {
  if (op.empty()) Throw(Reason::kUnknownOp, "the op has no name");
  v1::RunOpsRequest::Entry request;
  v1::RunOpRequest& call = *request.mutable_op();
  call.set_session_id(scope.session->id());
  call.set_op(internal::Utf8(op));
  call.set_output_count(output_count);
  Encode(attrs, *call.mutable_attrs());
  Encode(scope.options, *call.mutable_options());
  internal::OperandEncoder encoder(scope);
  for (const Operand& input : inputs) encoder.EncodePipelined(input, *call.add_inputs());

  std::vector<uint64_t> ids(output_count);
  std::ranges::generate(ids, [&] { return scope.session->NewTensorId(); });
  request.mutable_output_ids()->Assign(ids.begin(), ids.end());
  const std::chrono::duration<double> time_left = scope.deadline - internal::Clock::now();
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

// Identity under vmap moves the mapped axes, and has the server check them.
std::vector<Tensor> MoveAxes(CallScope scope, const std::vector<Operand>& inputs, Vmap axes) {
  if (inputs.empty()) Throw(Reason::kInvalidVmap, "vmap: it needs an input and an output");
  scope.options.vmap = std::move(axes);
  return Submit(scope, "Identity", inputs, inputs.size(), {});
}

// Words the error of a network of one node as the server words that of an eager call.
[[noreturn]] void ThrowAsEager(const Error& error, const Node& node) {
  const std::string prefix = DescribeNode(0, {node.op, {}, node.outputs});
  std::string_view message = error.what();
  if (!absl::ConsumePrefix(&message, prefix)) throw error;
  Error::Details details = error.details();
  details.erase("node");
  throw Error(error.code(), fmt::format("{}{}", node.op, message), std::move(details));
}

}  // namespace

Client::Client(const std::string& address, ClientOptions options)
    : session_(internal::Balancer(address, std::move(options)).OpenSession()) {}

ServerInfo Client::Info(const CallOptions& options) const {
  const CallScope scope(session_, options);
  session_->FlushReleases(scope.deadline);
  return Decode(scope.Invoke(&Stub::AsyncGetServerInfo, v1::GetServerInfoRequest()));
}

std::vector<OpInfo> Client::Ops(const CallOptions& options) const {
  const CallScope scope(session_, options);
  std::vector<OpInfo> ops;
  v1::ListOpsRequest request;  // It leaves the size of a page to the server.
  do {
    const v1::ListOpsResponse page = scope.Invoke(&Stub::AsyncListOps, request);
    for (const v1::OpInfo& op : page.ops()) ops.push_back(Decode(op));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return ops;
}

Tensor Client::Upload(const Operand& value, const CallOptions& options) const {
  const CallScope scope(session_, options);
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    if (Access::StateOf(*tensor).session == session_) return *tensor;
    return Adopt(scope, CreateResident(scope, tensor->Download(scope.options)));
  }
  const auto* array = std::get_if<Array>(&value);
  return Adopt(scope, array != nullptr ? CreateResident(scope, *array)
                                       : CreateResident(scope, std::get<Init>(value)));
}

Tensor Client::Call(const std::string& op, const std::vector<Operand>& inputs, const Attrs& attrs,
                    const CallOptions& options) const {
  return CallMany(op, inputs, 1, attrs, options).front();
}

std::vector<Tensor> Client::CallMany(const std::string& op, const std::vector<Operand>& inputs,
                                     int output_count, const Attrs& attrs,
                                     const CallOptions& options) const {
  if (output_count < 1) {
    Throw(Reason::kInvalidRequest, "{}: output_count must be at least 1, got {}", op, output_count);
  }
  CallScope scope(session_, options);
  const Vmap axes = AxesOfSlices(inputs, std::vector<int64_t>(output_count, 0));
  if (axes.axis_size) {
    if (options.vmap) Throw(Reason::kInvalidVmap, "vmap: it cannot be nested");
    scope.options.vmap = axes;
  }
  std::vector<Tensor> outputs = Submit(scope, op, inputs, output_count, attrs);
  for (const Tensor& output : outputs) Access::StateOf(output).slice_count = axes.axis_size;
  return outputs;
}

std::vector<Tensor> Client::CallNode(Node node, const std::vector<Tensor>& inputs,
                                     const CallOptions& options) const {
  CallOptions run_options = options;
  const Vmap axes =
      AxesOfSlices({inputs.begin(), inputs.end()}, std::vector<int64_t>(node.outputs.size(), 0));
  if (axes.axis_size) {
    if (options.vmap) Throw(Reason::kInvalidVmap, "vmap: it cannot be nested");
    run_options.vmap = axes;
  }
  NetworkBuilder network;
  Inputs given;
  node.inputs.clear();
  for (size_t i = 0; i < inputs.size(); ++i) {
    TensorType type = inputs[i].Type(options);
    // Under the caller's own vmap, a network declares the type of one slice.
    if (options.vmap && i < options.vmap->in_axes.size() && options.vmap->in_axes[i] &&
        !type.shape.empty()) {
      type.shape.assign(type.shape.size() - 1, kDynamic);
    }
    const std::string& name =
        node.inputs.emplace_back(network.Input(fmt::format("input {}", i), std::move(type)));
    // A network takes the whole tensor that the slices belong to.
    given.emplace(name, axes.in_axes[i] ? MoveAxes({session_, options}, {inputs[i]},
                                                   {.in_axes = {0}, .out_axes = {0}})[0]
                                        : inputs[i]);
  }
  network.Add(node);
  for (const std::string& name : node.outputs) network.Output(name);

  std::map<std::string, Tensor> results;
  try {
    results = Build(network, options).RunResident(given, run_options);
  } catch (const Error& error) {
    ThrowAsEager(error, node);
  }
  std::vector<Tensor> outputs;
  outputs.reserve(node.outputs.size());
  for (const std::string& name : node.outputs) {
    Access::StateOf(outputs.emplace_back(results.at(name))).slice_count = axes.axis_size;
  }
  return outputs;
}

std::vector<Tensor> Client::Map(const Vmap& axes, const std::vector<Tensor>& inputs,
                                const Body& body, const CallOptions& options) const {
  const auto is_shared = [&](size_t i) { return i < axes.in_axes.size() && !axes.in_axes[i]; };

  // Identity would repeat a shared input for each slice, so a scalar stands in for it.
  std::vector<Operand> mapped;
  for (size_t i = 0; i < inputs.size(); ++i) {
    internal::RequireUnmapped(inputs[i], "be mapped again");
    mapped.push_back(is_shared(i) ? Operand(Init{.kind = "zero"}) : inputs[i]);
  }
  std::vector<Tensor> slices =
      MoveAxes({session_, options}, mapped,
               {axes.in_axes, std::vector<int64_t>(inputs.size(), 0), axes.axis_size});
  const int64_t slice_count = slices.front().Type(options).shape.at(0);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Access::StateOf(slices[i]).slice_count = slice_count;
    if (is_shared(i)) slices[i] = inputs[i];
  }

  const std::vector<Tensor> results = body(slices);
  const std::vector<Operand> operands(results.begin(), results.end());
  Vmap stacking = AxesOfSlices(operands, axes.out_axes);
  stacking.axis_size = slice_count;
  return MoveAxes({session_, options}, operands, std::move(stacking));
}

}  // namespace opserve::client
