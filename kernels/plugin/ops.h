// The two ways in which plugins' kernels become an op.
#pragma once

#include <memory>

#include "kernels/ops/op.h"
#include "kernels/plugin/kernel_set.h"

namespace opserve::plugin {

// `built_in`, except that a call goes to a kernel that accepts it.
OpDef ReplaceKernels(const OpDef& built_in, KernelSet kernels);

// An op that has only these kernels. `declared` has been checked, and lives as long as the process.
OpDef DefineNewOp(std::string_view plugin, const OpserveOp& declared, KernelSet kernels);

}  // namespace opserve::plugin
