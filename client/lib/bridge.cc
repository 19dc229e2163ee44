#include "client/lib/bridge.h"

#include <algorithm>

namespace opserve::client::internal {
namespace {

Attr ToPublic(const opserve::Attr& attr) {
  return std::visit(
      []<typename T>(const T& value) -> Attr {
        if constexpr (std::is_same_v<T, opserve::Attr::List>) {
          Attr::List items(value.size());
          std::ranges::transform(value, items.begin(), ToPublic);
          return items;
        } else {
          return value;
        }
      },
      attr.value);
}

}  // namespace

// The two enums list the dtypes in one order.
static_assert(static_cast<size_t>(DType::kComplex128) + 1 == kAllDTypes.size());
static_assert(static_cast<int>(Code::kUnauthenticated) ==
              static_cast<int>(absl::StatusCode::kUnauthenticated));

void Throw(const absl::Status& status) {
  const auto details = Details(status);
  throw Error(static_cast<Code>(status.code()), std::string(status.message()),
              {details.begin(), details.end()});
}

absl::Status ToStatus(const Error& error) {
  absl::Status status(static_cast<absl::StatusCode>(error.code()), error.what());
  for (const auto& [key, value] : error.details()) status = WithDetail(status, key, value);
  return status;
}

opserve::TensorType ToCore(const TensorType& type) {
  return {static_cast<opserve::DType>(type.dtype), {type.shape.begin(), type.shape.end()}};
}

TensorType FromCore(const opserve::TensorType& type) {
  return {static_cast<DType>(type.dtype), {type.shape.begin(), type.shape.end()}};
}

Array FromCore(const opserve::Tensor& tensor) {
  return {FromCore(tensor.type()), std::span(tensor.data(), tensor.type().byte_size()),
          tensor.buffer()};
}

Node FromCore(const NodeSpec& spec) {
  Node node{spec.op, spec.inputs, spec.outputs};
  for (const auto& [name, attr] : spec.attrs) node.attrs.emplace(name, ToPublic(attr));
  for (const opserve::Subgraph& subgraph : spec.subgraphs) {
    std::vector<Node> nodes;
    nodes.reserve(subgraph.nodes.size());
    for (const NodeSpec& inner : subgraph.nodes) nodes.push_back(FromCore(inner));
    node.subgraphs.push_back({subgraph.name, subgraph.inputs, std::move(nodes), subgraph.outputs});
  }
  return node;
}

}  // namespace opserve::client::internal
