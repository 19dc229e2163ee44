// Makes the nodes of one network part of another, so that the two compile to one plan.
#pragma once

#include <span>
#include <string>

#include "kernels/core/network_spec.h"

namespace opserve::rpc {

// `inputs` and `outputs` are values of `caller`, in the order of those of `called`. Its other
// values get `prefix` before their names, and its parameters are shared.
absl::Status Splice(const NetworkSpec& called, const std::string& prefix,
                    std::span<const std::string> inputs, std::span<const std::string> outputs,
                    NetworkSpec& caller);

}  // namespace opserve::rpc
