// Runs parts of a network by themselves.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/diagnosis/comparison.h"

namespace opserve::diagnosis {

// A value of the network, on the host.
struct Held {
  Tensor tensor;
  std::optional<int> mapped_axis;  // Under vmap, the one that counts the slices.
  bool is_constant = false;        // The compiler knows it, so a subnetwork has it as a parameter.

  TensorType slice_type() const;
};

using Scope = absl::flat_hash_map<std::string, Held>;

// Copies of those on the host, for a run whose kernels may be faulty enough to write to their
// inputs.
absl::StatusOr<std::vector<Tensor>> Clone(std::span<const Tensor> tensors);

// The network's inputs and parameters.
absl::StatusOr<Scope> ScopeOf(const Network& network, std::span<const Tensor> inputs,
                              const std::optional<Vmap>& vmap, Device& host);

// One node of a walk through a network.
struct Stop {
  int node;
  std::vector<std::string> outputs;    // Those that are read.
  std::vector<std::string> last_read;  // What the walk can drop afterwards.
};

// The nodes that `wanted` depends on, in the order of execution.
std::vector<Stop> WalkTo(const Network& network, std::span<const std::string> wanted);

// What `nodes` read and do not compute, each once.
std::vector<std::string> BoundaryOf(const Network& network, std::span<const int> nodes);

// Some nodes as a network of their own, with copies of their parameters. What kernels derive from
// those then dies with the subnetwork, where it would otherwise stay as long as the whole network
// does.
class Subnetwork {
 public:
  // `scope` holds their boundary, or with no nodes the outputs. `subject` outlives the subnetwork.
  static absl::StatusOr<Subnetwork> Cut(const Subject& subject, std::span<const int> nodes,
                                        std::vector<std::string> outputs, const Scope& scope);

  const Network& network() const { return *network_; }
  bool is_constant() const { return is_constant_; }

  // The arguments of Engine::Run. The inputs are clones. Mapped outputs have their slices on axis
  // 0.
  absl::StatusOr<std::vector<Tensor>> InputsFrom(const Scope& scope) const;
  RunOptions Adapt(RunOptions options) const;

  // These leave the outputs on the host.
  absl::StatusOr<RunResult> Run(std::vector<Tensor> inputs, const RunOptions& options) const;
  absl::StatusOr<RunResult> Run(const Scope& scope, const RunOptions& options) const;
  absl::StatusOr<RunResult> RunReference(const Scope& scope,
                                         Precision precision = Precision::kStrict) const;

  // Puts the outputs of a run into `scope`.
  void Store(std::span<const Tensor> outputs, Scope& scope) const;

 private:
  Subnetwork(Engine& engine, const RequestContext& request_context)
      : engine_(&engine), request_context_(&request_context) {}

  Engine* engine_;
  const RequestContext* request_context_;
  std::shared_ptr<const Network> network_;
  std::optional<Vmap> vmap_;
  bool is_constant_ = false;      // As Shape is: it reads no more than the types of its inputs.
  std::optional<uint64_t> seed_;  // If it draws.
};

}  // namespace opserve::diagnosis
