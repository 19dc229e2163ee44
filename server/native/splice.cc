#include "server/native/splice.h"

#include <absl/container/flat_hash_map.h>

namespace opserve::rpc {

absl::Status Splice(const NetworkSpec& called, const std::string& prefix,
                    std::span<const std::string> inputs, std::span<const std::string> outputs,
                    NetworkSpec& caller) {
  if (inputs.size() != called.inputs.size() || outputs.size() != called.outputs.size()) {
    return Error(Reason::kInvalidNetwork, "it has {} inputs and {} outputs, got {} and {}",
                 called.inputs.size(), called.outputs.size(), inputs.size(), outputs.size());
  }
  absl::flat_hash_map<std::string, std::string> given;
  for (size_t i = 0; i < inputs.size(); ++i) given[called.inputs[i].name] = inputs[i];
  const auto rename = [&](const std::string& name) {
    if (const auto found = given.find(name); found != given.end()) return found->second;
    return name.empty() ? name : prefix + name;  // An empty name leaves an optional value out.
  };
  for (const auto& [name, tensor] : called.parameters) {
    caller.parameters.push_back({rename(name), tensor});
  }
  for (const NodeSpec& node : called.nodes) {
    NodeSpec& copy = caller.nodes.emplace_back(node);
    for (std::string& name : copy.inputs) name = rename(name);
    for (std::string& name : copy.outputs) name = rename(name);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    caller.nodes.push_back({"Identity", {rename(called.outputs[i])}, {outputs[i]}});
  }
  return absl::OkStatus();
}

}  // namespace opserve::rpc
