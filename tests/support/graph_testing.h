// Runs graphs of primitives on a back end, and compares them with the reference.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/ir/builder.h"

namespace opserve::testing {

// Floats are standard normal, integers span their whole range, and bools are even odds.
Tensor RandomTensor(const TensorType& type, uint64_t seed);

// A value passes when |got - want| <= atol + rtol * |want|. NaN equals NaN, and integers are exact.
struct Tolerance {
  double rtol = 0, atol = 0;
};

// A few roundings of the dtype, with room for the cancellation in a sum of `terms` products.
Tolerance ToleranceFor(DType dtype, int64_t terms = 1);

::testing::AssertionResult TensorsMatch(const Tensor& got, const Tensor& want, Tolerance tolerance);

// Its name and its attributes, for the message of a failure.
std::string Describe(const Primitive& primitive);

// For an epilogue, in any float dtype.
inline Program Activation(Opcode opcode) { return Program::Unary(opcode, DType::kFloat32); }
// From 0 to 3: none, ReLU, ReLU6 and hard-swish.
inline Program SimpleActivation(int64_t index) {
  constexpr std::array kOpcodes = {Opcode::kRelu, Opcode::kRelu6, Opcode::kHardSwish};
  return index == 0 ? Program() : Activation(kOpcodes[index - 1]);
}

// A builder that also holds the values of its inputs.
class TestGraph : public Builder {
 public:
  Value Feed(Tensor tensor);
  Value RandomInput(const TensorType& type);
  // The same, but lying channels-last in memory.
  Value RandomChannelsLastInput(const TensorType& type);
  Value RandomConstant(const TensorType& type);

  const std::vector<Tensor>& inputs() const { return inputs_; }

  bool allow_winograd = false;

 private:
  std::vector<Tensor> inputs_;
  uint64_t next_seed_ = 1;
};

struct GraphRun {
  std::vector<Tensor> outputs;       // On the host.
  std::vector<std::string> kernels;  // KernelSpec::name of each step.
};

// Compiles the graph as it is written, with no rewrites and no fallback, and runs it. On the host,
// every argument of every kernel ends at a guard page or starts after one, and outputs and scratch
// start as NaN.
absl::StatusOr<GraphRun> RunGraph(const Backend& backend, const TestGraph& graph, Values outputs);

// If `kernel` is given, some step's kernel must have that in its name.
::testing::AssertionResult MatchesReference(const Backend& backend, const TestGraph& graph,
                                            Value output, Tolerance tolerance,
                                            std::string_view kernel = "");

}  // namespace opserve::testing
