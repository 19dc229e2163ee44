// The op reference as Markdown.
#pragma once

#include <string>

#include "kernels/core/status.h"

namespace opserve::op_reference {

inline constexpr char kPagePath[] = "docs/op-reference.md";
inline constexpr char kUpdateCommand[] = "./dev bazel run //tests/kernels/ops:update";

// Has a row for every op in the registry. A back end's dtypes are those in which it runs the op's
// sample with no fallback. Any other failure of a sample is an error: the sample is wrong, or the
// op does not take a dtype that it declares.
absl::StatusOr<std::string> Page();

}  // namespace opserve::op_reference
