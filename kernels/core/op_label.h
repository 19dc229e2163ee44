// How people are told which op a node runs.
#pragma once

#include <string>

#include "kernels/core/network_spec.h"

namespace opserve {

// "Conv2D", or for ops that transform another, "Vmap(Vjp(Conv2D))".
inline std::string OpLabel(const NodeSpec& node) {
  std::string label = node.op, closing;
  for (std::string key = "op";; key += ".op") {
    const auto found = node.attrs.find(key);
    if (found == node.attrs.end() || !(label.ends_with("Vjp") || label.ends_with("Vmap"))) break;
    const auto* inner = std::get_if<std::string>(&found->second.value);
    if (inner == nullptr) break;
    label += "(" + *inner;
    closing += ")";
  }
  return label + closing;
}

}  // namespace opserve
