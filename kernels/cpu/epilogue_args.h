#pragma once

#include "kernels/backend/backend.h"

namespace opserve::cpu {

// Where the operands of an epilogue are among a kernel's inputs: they come last.
struct EpilogueArgs {
  EpilogueArgs(const Epilogue& epilogue, const KernelArgs& args) {
    size_t end = args.inputs.size();
    if (epilogue.residual) residual = args.inputs[--end];
    if (epilogue.bias) bias = args.inputs[--end];
  }

  const std::byte* bias = nullptr;
  const std::byte* residual = nullptr;
};

}  // namespace opserve::cpu
