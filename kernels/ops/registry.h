// Every op, by name.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "kernels/ops/op.h"

namespace opserve {

// Sorted by name.
const std::vector<OpDef>& AllOps();

// Null if there is none of that name.
const OpDef* FindOp(std::string_view name);

absl::StatusOr<std::unique_ptr<const Op>> CreateOp(std::string_view name, const Attrs& attrs);

// Adds an op, or takes the place of the one of its name. Only for the start of a process: it is not
// thread-safe, and what the functions above have returned by reference is no longer valid.
void RegisterOp(OpDef op);

}  // namespace opserve
