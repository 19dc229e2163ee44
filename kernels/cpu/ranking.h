// How a primitive with several kernels chooses one: each in turn takes the request or declines it.
#pragma once

#include <string_view>

#include "kernels/backend/backend.h"

namespace opserve::cpu {

inline absl::Status Decline(std::string_view reason) {
  return MakeError(Reason::kUnsupported, reason);
}

// The first result of `prepare(choice)` that is no refusal, or else the last refusal.
KernelOr FirstOf(const auto& choices, const auto& prepare) {
  absl::Status declined;
  for (const auto& choice : choices) {
    KernelOr kernel = prepare(choice);
    if (kernel.ok() || !HasReason(kernel.status(), Reason::kUnsupported)) return kernel;
    declined = std::move(kernel).status();
  }
  return declined;
}

}  // namespace opserve::cpu
