#include "kernels/compiler/lower/infer.h"

#include <map>

#include "kernels/compiler/lower/stage_graph.h"

namespace opserve {
namespace {

// The positions of the `inputs` on which `value` depends.
std::vector<int> SourcesOf(const Graph& graph, Value value, const NetworkValues& inputs) {
  std::vector<bool> is_needed(graph.size());
  is_needed[value] = true;
  for (; value >= 0; --value) {
    if (!is_needed[value]) continue;
    for (const Value input : graph[value].inputs) is_needed[input] = true;
  }
  std::vector<int> positions;
  for (int position = 0; position < std::ssize(inputs); ++position) {
    if (is_needed[inputs[position].produced]) positions.push_back(position);
  }
  return positions;
}

absl::StatusOr<Inferred> Infer(const Network& network, InputContents contents,
                               const LowerOptions& options, CompileReservation& reservation) {
  const Call& call = network.schedule().calls[0];
  Inferred inferred;
  // Each round lowers the op again, with more of its inputs as constants.
  for (std::map<int, Tensor> given;;) {
    StageGraph graph(network, options);
    NetworkValues inputs;
    for (const NamedType& input : network.spec().inputs) {
      const auto found = given.find(static_cast<int>(inputs.size()));
      const Value value =
          found != given.end() ? graph.Constant(found->second) : graph.Input(input.type);
      inputs.push_back(graph.Define(value, input.type.dtype));
    }
    ASSIGN_OR_RETURN(const CallOutcome outcome, graph.Apply(call, inputs, {}));
    RETURN_IF_ERROR(reservation.GrowTo(graph.graph().size(), graph.table_bytes()));
    if (const auto* outputs = std::get_if<NetworkValues>(&outcome)) {
      RETURN_IF_ERROR(network.CheckOutputCount(call, outputs->size()));
      Types& types = inferred.outputs.emplace();
      for (const NetworkValue& output : *outputs) types.push_back(graph.type(output.produced));
      return inferred;
    }
    const size_t given_before = given.size();
    for (const int position :
         SourcesOf(graph.graph(), std::get<ShapeRequest>(outcome).value, inputs)) {
      if (!inferred.shape_inputs.insert(position).second) continue;
      ASSIGN_OR_RETURN(std::optional<Tensor> tensor, contents(position));
      if (tensor) given.emplace(position, *std::move(tensor));
    }
    if (given.size() == given_before || given.size() < inferred.shape_inputs.size()) {
      return inferred;
    }
  }
}

}  // namespace

absl::StatusOr<Inferred> InferCall(const Network& network, InputContents contents,
                                   const LowerOptions& options, CompileReservation& reservation) {
  absl::StatusOr<Inferred> inferred = Infer(network, contents, options, reservation);
  if (inferred.ok()) return inferred;
  return network.BlameCall(inferred.status(), network.schedule().calls[0]);
}

}  // namespace opserve
