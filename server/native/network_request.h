// What the calls on a network share.
#pragma once

#include <memory>
#include <vector>

#include "server/native/tensor_codec.h"

namespace opserve::rpc {

// Says in an error which input or parameter it is about.
template <typename T>
absl::StatusOr<T> About(std::string_view role, const v1::Tensor& proto, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return WithContext(result.status(), fmt::format("{} {:?}", role, proto.name()));
}

struct NetworkToRun {
  std::shared_ptr<const Network> network;
  RunOptions options;  // The request's, and else the network's own.
};

absl::StatusOr<NetworkToRun> FindNetwork(const Call& call, uint64_t id,
                                         const v1::RunOptions& options);

// A served model keeps its weights only as they are packed. This is for work that reads them all.
absl::StatusOr<std::shared_ptr<const Network>> WithPlainWeights(
    std::shared_ptr<const Network> network);

// The options that a saved network keeps, or an error if it cannot keep them.
absl::StatusOr<RunOptions> OptionsToSave(const v1::RunOptions& options, const RunOptions& defaults);

// The inputs that `given` names, in the network's order.
absl::StatusOr<std::vector<Tensor>> ReadInputs(const Call& call, const Network& network,
                                               const TensorProtos& given);

struct TimedPlan {
  CompiledPlan compiled{};
  std::vector<double> step_times;  // Each step's fastest, or none.
};

// Without `profile`, nothing runs and the inputs need only their types.
absl::StatusOr<TimedPlan> PlanFor(const Call& call, const Network& network,
                                  const TensorProtos& given, const RunOptions& options,
                                  bool profile);

}  // namespace opserve::rpc
