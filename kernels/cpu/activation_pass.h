// An epilogue's activation as a pass of its own, after a kernel that does not apply it.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// The activations that a kernel applies by itself. It ignores the others.
enum class Fuses {
  kNothing,
  kHardSwish,  // As oneDNN does, whose ReLU would turn NaN into 0.
  kSimple,     // Those of Epilogue::is_simple().
  kAnything,
};

// Returns `kernel` itself if it leaves nothing to do.
std::unique_ptr<Kernel> WithActivationPass(std::unique_ptr<Kernel> kernel, const Epilogue& epilogue,
                                           Fuses fuses, ThreadPool& pool);

}  // namespace opserve::cpu
