#include "server/import/onnx/graph.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "server/import/onnx/network_writer.h"

namespace opserve::onnx_import {

Interface InterfaceOf(const onnx::GraphProto& graph) {
  Interface interface;
  std::vector<std::string>& given = interface.given;
  for (const auto& tensor : graph.initializer()) given.push_back(tensor.name());
  for (const auto& sparse : graph.sparse_initializer()) given.push_back(sparse.values().name());
  const absl::flat_hash_set<std::string> weights(given.begin(), given.end());
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (weights.contains(input.name())) continue;
    interface.inputs.push_back(&input);
    given.push_back(input.name());
  }
  for (const auto& output : graph.output()) interface.outputs.push_back(output.name());
  return interface;
}

std::vector<std::string_view> OuterReads(const onnx::GraphProto& graph) {
  const std::vector<std::string> given = InterfaceOf(graph).given;
  absl::flat_hash_set<std::string_view> known(given.begin(), given.end());
  for (const onnx::NodeProto& node : graph.node()) {
    known.insert(node.output().begin(), node.output().end());
  }
  std::vector<std::string_view> reads;
  const auto read = [&](std::string_view name) {
    if (!name.empty() && known.insert(name).second) reads.push_back(name);
  };
  for (const onnx::NodeProto& node : graph.node()) {
    std::ranges::for_each(node.input(), read);
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) std::ranges::for_each(OuterReads(attribute.g()), read);
    }
  }
  for (const onnx::ValueInfoProto& output : graph.output()) read(output.name());
  return reads;
}

int64_t NameBytesOf(const onnx::GraphProto& graph) {
  int64_t bytes = 0;
  const auto add = [&](std::string_view name) { bytes += 1 + std::ssize(name); };
  for (const auto* values : {&graph.input(), &graph.output(), &graph.value_info()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      add(value.name());
      bytes += value.type().tensor_type().shape().dim_size();
    }
  }
  for (const auto& tensor : graph.initializer()) add(tensor.name());
  for (const auto& sparse : graph.sparse_initializer()) add(sparse.values().name());
  for (const onnx::NodeProto& node : graph.node()) {
    add(node.op_type());
    add(node.domain());
    std::ranges::for_each(node.input(), add);
    std::ranges::for_each(node.output(), add);
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      bytes += 1 + (attribute.has_g() ? NameBytesOf(attribute.g()) : 0);
    }
  }
  return bytes;
}

Dims SizesOf(const onnx::TensorShapeProto& shape) {
  Dims sizes;
  for (const onnx::TensorShapeProto::Dimension& dim : shape.dim()) {
    sizes.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : kDynamic);
  }
  return sizes;
}

void DeclareShapes(const onnx::GraphProto& graph, const Names& names, NetworkWriter& writer) {
  for (const auto* values : {&graph.input(), &graph.output(), &graph.value_info()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      const onnx::TypeProto::Tensor& type = value.type().tensor_type();
      if (!type.has_shape() || !names.contains(value.name())) continue;
      writer.DeclareShape(names.at(value.name()), SizesOf(type.shape()));
    }
  }
}

}  // namespace opserve::onnx_import
