#include "kernels/core/network_spec.h"

#include <absl/container/flat_hash_map.h>

#include "kernels/core/any_rank.h"
#include "kernels/core/op_label.h"

namespace opserve {
namespace {

// For each name, the node that defines it, or kGiven.
using Producers = absl::flat_hash_map<std::string_view, size_t>;
constexpr size_t kGiven = SIZE_MAX;

absl::Status NodeError(size_t index, const NodeSpec& node, std::string_view message) {
  return WithContext(MakeError(Reason::kInvalidNetwork, message), DescribeNode(index, node));
}

absl::StatusOr<Producers> FindProducers(std::span<const std::string> given,
                                        std::span<const NodeSpec> nodes) {
  Producers producers;
  for (const std::string& name : given) {
    if (name.empty()) return Error(Reason::kInvalidNetwork, "an input or parameter has no name");
    if (!producers.emplace(name, kGiven).second) {
      return Error(Reason::kInvalidNetwork, "{:?} names two inputs or parameters", name);
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].outputs.empty()) return NodeError(i, nodes[i], "it has no outputs");
    for (const std::string& name : nodes[i].outputs) {
      if (name.empty()) return NodeError(i, nodes[i], "an output has no name");
      if (!producers.emplace(name, i).second) {
        return NodeError(i, nodes[i], fmt::format("{:?} is defined twice", name));
      }
    }
  }
  return producers;
}

}  // namespace

std::string format_as(const Attr& attr) {
  return std::visit(
      []<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, std::string>) {
          return fmt::format("{:?}", value);
        } else if constexpr (std::is_same_v<T, Attr::List>) {
          std::string items;
          for (const Attr& item : value) items += (items.empty() ? "" : ", ") + format_as(item);
          return "[" + items + "]";
        } else {
          return fmt::format("{}", value);
        }
      },
      attr.value);
}

std::string DescribeNode(size_t index, const NodeSpec& node) {
  if (node.outputs.empty()) return fmt::format("node {} ({})", index, OpLabel(node));
  return fmt::format("node {} ({}, output {:?})", index, OpLabel(node), node.outputs.front());
}

absl::StatusOr<std::vector<size_t>> ExecutionOrder(std::span<const std::string> given,
                                                   std::span<const NodeSpec> nodes,
                                                   std::span<const std::string> outputs) {
  ASSIGN_OR_RETURN(const Producers producers, FindProducers(given, nodes));
  if (outputs.empty()) return Error(Reason::kInvalidNetwork, "the network has no outputs");
  for (const std::string& name : outputs) {
    if (!producers.contains(name)) {
      return Error(Reason::kInvalidNetwork, "the network's output {:?} is not defined", name);
    }
  }

  // Depth first, on a stack of our own, since a chain may be as long as the network.
  enum class State { kUnseen, kOnPath, kDone };
  struct Visit {
    size_t node, next_input;
  };
  std::vector<State> states(nodes.size(), State::kUnseen);
  std::vector<size_t> order;
  std::vector<Visit> path;
  for (size_t root = 0; root < nodes.size(); ++root) {
    if (states[root] == State::kUnseen) path.push_back({root, 0});
    while (!path.empty()) {
      const size_t index = path.back().node;
      const NodeSpec& node = nodes[index];
      states[index] = State::kOnPath;
      if (path.back().next_input == node.inputs.size()) {
        states[index] = State::kDone;
        order.push_back(index);
        path.pop_back();
        continue;
      }
      const std::string& name = node.inputs[path.back().next_input++];
      const auto producer = producers.find(name);
      if (producer == producers.end()) {
        return NodeError(index, node, fmt::format("its input {:?} is not defined", name));
      }
      if (producer->second == kGiven || states[producer->second] == State::kDone) continue;
      if (states[producer->second] == State::kOnPath) {
        return NodeError(index, node,
                         fmt::format("its input {:?} depends on its own output: a cycle", name));
      }
      path.push_back({producer->second, 0});
    }
  }
  return order;
}

absl::Status CheckInput(const NamedType& declared, const TensorType& actual) {
  const bool same_dtype = declared.type.dtype == actual.dtype;
  if (same_dtype && Admits(declared.type.shape, actual.shape)) return absl::OkStatus();
  return Error(same_dtype ? Reason::kShapeMismatch : Reason::kDtypeMismatch,
               "input {:?} has the wrong {}: it is declared {}, got {}", declared.name,
               same_dtype ? "shape" : "dtype", declared.type, actual);
}

}  // namespace opserve
