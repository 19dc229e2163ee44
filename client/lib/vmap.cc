// Client::Map, and the eager call of a node with subgraphs, which is mapped as a network is.

#include <absl/strings/strip.h>

#include <algorithm>
#include <numeric>

#include "client/lib/interpreter.h"
#include "kernels/core/network_spec.h"

namespace opserve::client {
namespace {

using internal::Access;
using internal::CallScope;
using internal::OpCall;
using internal::Throw;

// Its tensors stand for one slice of a stack, whose first axis counts the slices.
class Mapping final : public internal::Interpreter {
 public:
  Tensor Slices(const Tensor& stack) { return Wrap(stack, /*mapped_axes=*/1); }

  std::vector<Tensor> Apply(const CallScope& scope, OpCall call) override {
    OpCall stacked = call.Inside("Vmap");
    std::vector<size_t> mapped;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (const Tensor* stack = Unwrap(call.inputs[i])) {
        stacked.inputs[i] = *stack;
        mapped.push_back(i);
      }
    }
    stacked.attrs.emplace("mapped", mapped);
    std::vector<Tensor> outputs = internal::Apply(scope, std::move(stacked));
    for (Tensor& output : outputs) output = Slices(output);
    return outputs;
  }
};

void CheckCount(std::string_view field, size_t given, size_t wanted, std::string_view things) {
  if (given == wanted) return;
  Throw(Reason::kInvalidVmap, "vmap: {} needs one entry for each of the {} {}, got {}", field,
        wanted, things, given);
}

int64_t ResolveAxis(std::string_view field, size_t index, int64_t axis, const TensorType& type) {
  const int64_t rank = std::ssize(type.shape);
  if (axis < -rank || axis >= rank) {
    Throw(Reason::kInvalidVmap, "vmap: {}[{}] must be an axis of {}, got {}", field, index,
          ToString(type), axis);
  }
  return axis < 0 ? axis + rank : axis;
}

// Moving data must not round it, whatever the caller's precision.
Tensor Move(CallScope scope, OpCall call) {
  scope.options.precision = "strict";
  scope.options.vmap.reset();
  return internal::Apply(scope, std::move(call)).front();
}

Tensor MoveAxis(const CallScope& scope, const Tensor& x, size_t rank, int64_t from, int64_t to) {
  if (from == to) return x;
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Move(scope, {"Transpose", {{"perm", order}}, {x}});
}

Tensor Repeated(const CallScope& scope, const Tensor& x, int64_t count) {
  Shape shape = x.Type(scope.options).shape;
  shape.insert(shape.begin(), count);
  return Move(scope, {"onnx.Expand", {}, {x, Array({std::ssize(shape)}, shape)}});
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

std::vector<Tensor> Client::Map(const Vmap& axes, const std::vector<Tensor>& inputs,
                                const Body& body, const CallOptions& options) const {
  CheckCount("in_axes", axes.in_axes.size(), inputs.size(), "inputs");
  const auto mapping = std::make_shared<Mapping>();
  std::optional<int64_t> count = axes.axis_size;
  std::vector<Tensor> slices = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<int64_t> given = axes.in_axes[i];
    if (!given) continue;
    const TensorType type = inputs[i].Type(options);
    const int64_t axis = ResolveAxis("in_axes", i, *given, type);
    if (count && *count != type.shape[axis]) {
      Throw(Reason::kInvalidVmap, "vmap: the mapped axes must have one size, got {} and {}", *count,
            type.shape[axis]);
    }
    count = type.shape[axis];
    slices[i] =
        mapping->Slices(MoveAxis({session_, options}, inputs[i], type.shape.size(), axis, 0));
  }
  if (!count || *count < 0) {
    Throw(Reason::kInvalidVmap, "vmap: in_axes must map an input, or axis_size be 0 or more");
  }

  std::vector<Tensor> results = body(slices);
  CheckCount("out_axes", axes.out_axes.size(), results.size(), "outputs");
  const CallScope scope(session_, options);
  for (size_t i = 0; i < results.size(); ++i) {
    const Operand result = internal::Current(results[i]);
    const Tensor* stack = mapping->Unwrap(result);
    results[i] = stack != nullptr ? *stack : Repeated(scope, results[i], *count);
    if (axes.out_axes[i] == 0) continue;
    const TensorType type = results[i].Type(options);
    results[i] = MoveAxis(scope, results[i], type.shape.size(), 0,
                          ResolveAxis("out_axes", i, axes.out_axes[i], type));
  }
  return results;
}

std::vector<Tensor> Client::CallNode(Node node, const std::vector<Tensor>& inputs,
                                     const CallOptions& options) const {
  std::vector<Operand> operands;
  std::ranges::transform(inputs, std::back_inserter(operands), internal::Current);
  auto* const mapping = dynamic_cast<Mapping*>(internal::NewestInterpreter(operands));
  CallOptions run_options = options;
  if (mapping != nullptr) {
    if (options.vmap) Throw(Reason::kInvalidVmap, "vmap: it cannot be nested");
    run_options.vmap = {.out_axes = std::vector<int64_t>(node.outputs.size(), 0)};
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
    const Tensor* stack = mapping != nullptr ? mapping->Unwrap(operands[i]) : nullptr;
    given.emplace(name, stack != nullptr ? *stack : inputs[i]);
    if (mapping != nullptr) {
      run_options.vmap->in_axes.push_back(stack != nullptr ? std::optional(0) : std::nullopt);
    }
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
    outputs.push_back(mapping != nullptr ? mapping->Slices(results.at(name)) : results.at(name));
  }
  return outputs;
}

}  // namespace opserve::client
