#include "kernels/compiler/network_limits.h"

#include <absl/functional/function_ref.h>

#include <algorithm>

#include "kernels/compiler/network.h"

namespace opserve {
namespace {

struct Extent {
  int64_t size = 0;
  int depth = 0;
};

void Measure(const Attr& attr, int depth, Extent& extent) {
  const auto* text = std::get_if<std::string>(&attr.value);
  extent.size += 1 + (text != nullptr ? std::ssize(*text) : 0);
  const auto* list = std::get_if<Attr::List>(&attr.value);
  if (list == nullptr) return;
  extent.depth = std::max(extent.depth, depth + 1);
  if (extent.depth > kMaxAttributeDepth) return;
  for (const Attr& item : *list) Measure(item, depth + 1, extent);
}

Extent ExtentOf(const Attrs& attrs) {
  Extent extent;
  for (const auto& [name, attr] : attrs) {
    extent.size += std::ssize(name);
    Measure(attr, 0, extent);
  }
  return extent;
}

// Visits the nodes of subgraphs too, with how deep they lie, as far as one level past the limit.
void ForEachNode(std::span<const NodeSpec> nodes,
                 absl::FunctionRef<void(const NodeSpec&, int depth)> visit, int depth = 0) {
  for (const NodeSpec& node : nodes) {
    visit(node, depth);
    if (depth > kMaxSubgraphDepth) continue;
    for (const Subgraph& subgraph : node.subgraphs) ForEachNode(subgraph.nodes, visit, depth + 1);
  }
}

void ForEachName(const NetworkSpec& spec, absl::FunctionRef<void(const std::string&)> visit) {
  for (const NamedType& input : spec.inputs) visit(input.name);
  for (const NamedTensor& parameter : spec.parameters) visit(parameter.name);
  ForEachNode(spec.nodes, [&](const NodeSpec& node, int) {
    std::ranges::for_each(node.inputs, visit);
    std::ranges::for_each(node.outputs, visit);
    for (const Subgraph& subgraph : node.subgraphs) {
      visit(subgraph.name);
      std::ranges::for_each(subgraph.inputs, visit);
      std::ranges::for_each(subgraph.outputs, visit);
    }
  });
  std::ranges::for_each(spec.outputs, visit);
  for (const NamedType& output : spec.output_types) visit(output.name);
}

}  // namespace

absl::Status CheckNodeCount(size_t count) {
  if (count <= Network::kMaxNodes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the network has {} nodes, and the fixed limit is {}", count,
               Network::kMaxNodes);
}

absl::Status CheckNameCount(size_t count) {
  if (count <= kMaxNames) return absl::OkStatus();
  return Error(Reason::kLimitExceeded,
               "there are {} inputs, parameters and outputs in all, and the fixed limit is {}",
               count, kMaxNames);
}

absl::Status CheckNameLength(std::string_view name) {
  if (name.size() <= kMaxNameBytes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the name {:?}... has {} bytes, and the fixed limit is {}",
               name.substr(0, 32), name.size(), kMaxNameBytes);
}

absl::Status CheckAttributeSizes(const Attrs& attrs) {
  const Extent extent = ExtentOf(attrs);
  if (extent.depth > kMaxAttributeDepth) {
    return Error(Reason::kLimitExceeded,
                 "an attribute nests lists deeper than the fixed limit of {}", kMaxAttributeDepth);
  }
  if (extent.size <= kMaxAttributeSize) return absl::OkStatus();
  return Error(
      Reason::kLimitExceeded,
      "the attributes hold {} values and characters, and the fixed limit is {}; pass large "
      "data as a tensor",
      extent.size, kMaxAttributeSize);
}

absl::Status CheckDescriptionSize(const NetworkSpec& spec) {
  size_t nodes = 0, count = 0;
  int depth = 0;
  ForEachNode(spec.nodes, [&](const NodeSpec& node, int its_depth) {
    ++nodes;
    if (!node.subgraphs.empty()) depth = std::max(depth, its_depth + 1);
  });
  RETURN_IF_ERROR(CheckNodeCount(nodes));
  if (depth > kMaxSubgraphDepth) {
    return Error(Reason::kLimitExceeded, "subgraphs nest deeper than the fixed limit of {}",
                 kMaxSubgraphDepth);
  }
  std::string_view longest;
  ForEachName(spec, [&](const std::string& name) {
    ++count;
    if (name.size() > longest.size()) longest = name;
  });
  RETURN_IF_ERROR(CheckNameCount(count));
  RETURN_IF_ERROR(CheckNameLength(longest));
  for (size_t i = 0; i < spec.nodes.size(); ++i) {
    RETURN_IF_ERROR(CheckNameLength(spec.nodes[i].op));
    absl::Status status;
    ForEachNode({&spec.nodes[i], 1}, [&](const NodeSpec& node, int) {
      status.Update(CheckNameLength(node.op));
      status.Update(CheckAttributeSizes(node.attrs));
    });
    if (!status.ok()) return WithContext(status, DescribeNode(i, spec.nodes[i]));
  }
  return absl::OkStatus();
}

int64_t MetadataBytes(const NetworkSpec& spec) {
  constexpr int64_t kNetworkBytes = 2048, kNodeBytes = 512, kTypeBytes = 256, kNameBytes = 48;
  // Each value of an attribute is in the description, and again in the op.
  constexpr int64_t kAttributeBytes = 2 * sizeof(Attr);
  int64_t bytes =
      kNetworkBytes + kTypeBytes * (std::ssize(spec.inputs) + std::ssize(spec.parameters) +
                                    std::ssize(spec.outputs) + std::ssize(spec.output_types));
  ForEachName(spec, [&](const std::string& name) { bytes += kNameBytes + std::ssize(name); });
  ForEachNode(spec.nodes, [&](const NodeSpec& node, int) {
    bytes += kNodeBytes;
    for (const auto& [name, attr] : node.attrs) {
      Extent extent;
      Measure(attr, 0, extent);
      bytes += kAttributeBytes * (1 + extent.size);
    }
  });
  return bytes;
}

}  // namespace opserve
