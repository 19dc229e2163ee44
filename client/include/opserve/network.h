// Graph mode: describe a network, build it once on the server, and run it whole.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "opserve/api.h"
#include "opserve/attr.h"
#include "opserve/tensor.h"

namespace opserve::client {
namespace internal {
struct NetworkState;
}  // namespace internal

class Network;
struct Comparison;
struct Tuning;
struct Node;

// A branch of onnx.If, or the body of onnx.Loop. Its names are its own, so whatever it reads from
// outside, a parameter too, is an input of its node.
struct Subgraph {
  std::string name;  // then_branch, else_branch or body.
  std::vector<std::string> inputs;
  std::vector<Node> nodes;  // In any order.
  std::vector<std::string> outputs;
};

// One op of a network, joined to the others by the names of its values.
struct Node {
  std::string op;
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  Attrs attrs = {};
  std::vector<Subgraph> subgraphs = {};
};

// A description for Client::Build, which checks it. Methods that define a value return its name.
class OPSERVE_API NetworkBuilder {
 public:
  // Sizes may be kDynamic. Under vmap, `type` is that of one slice.
  std::string Input(std::string name, TensorType type);
  std::string Parameter(std::string name, Operand value);
  // A node with one output, whose name is made up unless `output` gives it.
  std::string Op(std::string op, std::vector<std::string> inputs, Attrs attrs = {},
                 std::string output = {});
  // A node with any number of outputs, or with subgraphs. Nodes may come in any order.
  void Add(Node node);
  // Makes the nodes of another network of the same client part of this one, so that both compile to
  // one plan and share their weights. From the names of its inputs to values of this network, it
  // gives the same for its outputs.
  std::map<std::string, std::string> Call(const Network& network,
                                          const std::map<std::string, std::string>& inputs);
  // The result of an `onnx.` op shows its type only in a run. Until then, Network::outputs repeats
  // `type`, which is not checked.
  void Output(std::string name, std::optional<TensorType> type = {});

  const std::vector<NamedType>& inputs() const { return inputs_; }
  const std::vector<std::pair<std::string, Operand>>& parameters() const { return parameters_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<std::string>& outputs() const { return outputs_; }
  // Of those outputs that were given one.
  const std::vector<NamedType>& output_types() const { return output_types_; }

 private:
  friend class Client;

  struct NetworkCall {
    std::shared_ptr<const internal::NetworkState> network;
    std::vector<std::string> inputs, outputs;
  };

  std::vector<NetworkCall> calls_;
  std::vector<NamedType> inputs_;
  std::vector<std::pair<std::string, Operand>> parameters_;
  std::vector<Node> nodes_;
  std::vector<std::string> outputs_;
  std::vector<NamedType> output_types_;
};

struct OutputInfo {
  std::string name;
  std::optional<TensorType> type;  // Unset if only a run can tell.
};

using Inputs = std::map<std::string, Operand>;

struct RunResult {
  std::map<std::string, Array> outputs;
  RunStats stats;
};

// A network on the server. Copies share it, and the last one frees it. It may outlive its Client.
// Thread-safe. The first run on each set of input types compiles a plan, which later runs reuse.
class OPSERVE_API Network {
 public:
  // Sizes may be kDynamic.
  const std::vector<NamedType>& inputs() const;
  const std::vector<OutputInfo>& outputs() const;

  RunResult Run(const Inputs& inputs, const CallOptions& options = {}) const;
  // Leaves the outputs on the server. Their Wait() gives the run's statistics.
  std::map<std::string, Tensor> RunResident(const Inputs& inputs,
                                            const CallOptions& options = {}) const;
  // Computes the outputs and drops them, for benchmarks and warm-ups.
  RunStats Time(const Inputs& inputs, const CallOptions& options = {}) const;

  // The plan for inputs of these types. Nothing runs.
  Plan Explain(const std::map<std::string, TensorType>& inputs,
               const CallOptions& options = {}) const;
  // The plan, with the time of each step.
  Plan Profile(const Inputs& inputs, const CallOptions& options = {}) const;
  // The same two, as graphs in Graphviz's language.
  std::string Draw(const std::map<std::string, TensorType>& inputs,
                   const CallOptions& options = {}) const;
  std::string DrawProfile(const Inputs& inputs, const CallOptions& options = {}) const;

  // Finds the nodes where the back end or the precision of `options` departs from the reference.
  Comparison Compare(const Inputs& inputs, const CallOptions& options = {},
                     const CompareOptions& how = {}) const;

  // Makes the fastest mix of precisions whose outputs are each within `max_error` of `strict`'s on
  // these samples, as a relative L2 norm.
  Tuning Tune(const std::vector<Inputs>& samples, double max_error, const CallOptions& options = {},
              const TuneOptions& how = {}) const;
  // Writes it as an .opserve file, with the precision and `exact` that a run would have.
  void Export(const std::filesystem::path& path, const CallOptions& options = {}) const;

 private:
  friend struct internal::Access;
  friend class NetworkBuilder;
  explicit Network(std::shared_ptr<const internal::NetworkState> state)
      : state_(std::move(state)) {}

  std::shared_ptr<const internal::NetworkState> state_;
};

}  // namespace opserve::client
