// Turns a Program into Code.
#pragma once

#include <span>

#include "kernels/backend/layout.h"
#include "kernels/cuda/program/code.h"
#include "kernels/ir/program.h"

namespace opserve::cuda {

// The inputs broadcast to `domain`, whose elements are numbered with its axes in `order`, the
// outermost first. Fails with kUnsupported if `machine` cannot run the program, or the inputs have
// too many loops between them.
absl::StatusOr<Code> Assemble(Machine machine, const Program& program,
                              std::span<const Layout> inputs, const Dims& domain,
                              const Dims& order);

// Sets the addresses of a run's inputs.
void Bind(std::span<const std::byte* const> inputs, Code& code);

Format FormatOf(DType dtype);

// The bits of a lane that holds `value`, rounded to `dtype`.
uint64_t LaneBits(Machine machine, DType dtype, double value);

}  // namespace opserve::cuda
