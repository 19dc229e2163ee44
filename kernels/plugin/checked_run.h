// Runs a plugin's kernel on the host so that its misuse of memory shows every time.
#pragma once

#include "kernels/plugin/call.h"

namespace opserve::plugin {

// The outputs and the scratch start as NaN, or -1. A write just outside them, or to an input, is a
// complaint. It works on copies, so tensors beyond a size go unchecked.
Complaint RunChecked(const KernelSpec& spec, std::span<const Layout> extra_outputs,
                     const KernelArgs& args, absl::FunctionRef<Complaint(const KernelArgs&)> run);

}  // namespace opserve::plugin
