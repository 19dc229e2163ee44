// Turns a Program into straight-line CUDA.
#pragma once

#include <string>
#include <vector>

#include "kernels/backend/layout.h"
#include "kernels/cuda/program/code.h"
#include "kernels/ir/program.h"

namespace opserve::cuda {

// Defines `Evaluator`, which gives the bits that Interpreter gives for `code`, the program as it
// was assembled. With `has_whole_vectors`, no lane lies past the last element.
std::string EvaluatorSource(const Program& program, const Code& code, bool has_whole_vectors);

// A small domain, and inputs for it that give the same evaluator as `code` did with `inputs`.
struct SampleInputs {
  SampleInputs(std::span<const Layout> originals, const Code& code, bool has_whole_vectors);

  Dims domain = {6, 264};
  std::vector<Layout> inputs;
};

}  // namespace opserve::cuda
