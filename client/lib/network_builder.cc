#include "opserve/network.h"

namespace opserve::client {

std::string NetworkBuilder::Input(std::string name, TensorType type) {
  return inputs_.emplace_back(std::move(name), std::move(type)).name;
}

std::string NetworkBuilder::Parameter(std::string name, Operand value) {
  return parameters_.emplace_back(std::move(name), std::move(value)).first;
}

std::string NetworkBuilder::Op(std::string op, std::vector<std::string> inputs, Attrs attrs,
                               std::string output) {
  if (output.empty()) output = op + "#" + std::to_string(nodes_.size());
  Add({std::move(op), std::move(inputs), {output}, std::move(attrs)});
  return output;
}

void NetworkBuilder::Add(Node node) { nodes_.push_back(std::move(node)); }

void NetworkBuilder::Output(std::string name, std::optional<TensorType> type) {
  if (type) output_types_.emplace_back(name, *std::move(type));
  outputs_.push_back(std::move(name));
}

}  // namespace opserve::client
