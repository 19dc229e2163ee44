// A network as its author describes it: ops joined by the names of their values.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "kernels/core/tensor.h"

namespace opserve {

// A JSON value other than null or an object.
struct Attr {
  using List = std::vector<Attr>;
  std::variant<bool, double, std::string, List> value;
};
using Attrs = std::map<std::string, Attr, std::less<>>;

// As JSON.
std::string format_as(const Attr& attr);

struct NodeSpec;

// A branch of onnx.If, or the body of onnx.Loop. Its names are its own, so whatever it reads from
// outside is an input of its node. See docs/ops.md.
struct Subgraph {
  std::string name;  // then_branch, else_branch or body.
  std::vector<std::string> inputs;
  std::vector<NodeSpec> nodes;  // In any order.
  std::vector<std::string> outputs;
};

struct NodeSpec {
  std::string op;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attrs attrs;
  std::vector<Subgraph> subgraphs;
};

struct NamedType {
  std::string name;
  TensorType type;  // Sizes may be kDynamic.
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

struct NetworkSpec {
  std::vector<NamedType> inputs;
  std::vector<NamedTensor> parameters;
  std::vector<NodeSpec> nodes;  // In any order.
  std::vector<std::string> outputs;
  // What the author says of those outputs whose types show only once the network is compiled.
  std::vector<NamedType> output_types;
};

// Maps a network over an axis of its inputs. Axes are those of whole tensors, and may be negative.
struct Vmap {
  std::vector<std::optional<int64_t>> in_axes;  // Unset gives every slice the whole tensor.
  std::vector<int64_t> out_axes;
  std::optional<int64_t> axis_size;  // With a size, no input need be mapped.
};

// `node 2 (Conv2D, output "c")`
std::string DescribeNode(size_t index, const NodeSpec& node);

// The indices of `nodes`, each after those that it reads from. `given` names the inputs and the
// parameters. Fails on a name that is undefined or defined twice, and on a cycle.
absl::StatusOr<std::vector<size_t>> ExecutionOrder(std::span<const std::string> given,
                                                   std::span<const NodeSpec> nodes,
                                                   std::span<const std::string> outputs);

// Whether a tensor of type `actual` may be fed to the input `declared`.
absl::Status CheckInput(const NamedType& declared, const TensorType& actual);

}  // namespace opserve
