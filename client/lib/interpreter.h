// Every eager op passes through a stack of interpreters, one for each running vmap or gradient.
// An op goes to the newest that owns one of its inputs. That unwraps them, applies an op for those
// below, and wraps the results. The stack is implied by the tensors, so threads share no state.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/lib/handles.h"

namespace opserve::client::internal {

struct OpCall {
  std::string op;
  Attrs attrs;
  std::vector<Operand> inputs;
  int output_count = 1;

  // As a call of the op `transform`, such as Vjp, which takes another op as its attribute.
  OpCall Inside(std::string transform) const;
};

class Interpreter : public std::enable_shared_from_this<Interpreter> {
 public:
  Interpreter();
  virtual ~Interpreter() = default;

  uint64_t level() const { return level_; }
  // Once it is not, its tensors are just those that they wrap. Slices never are.
  virtual bool is_running() const { return true; }

  // No input belongs to a newer interpreter.
  virtual std::vector<Tensor> Apply(const CallScope& scope, OpCall call) = 0;

  Tensor Wrap(const Tensor& inner, int mapped_axes, int slot = 0);
  // Null unless the operand is one of this interpreter's.
  const Tensor* Unwrap(const Operand& operand) const;

 private:
  const uint64_t level_;
};

// Without the wrappers of transforms that have returned.
Tensor Current(const Tensor& tensor);

// Null if there is none.
Interpreter* NewestInterpreter(const std::vector<Operand>& inputs);

std::vector<Tensor> Apply(const CallScope& scope, OpCall call);

}  // namespace opserve::client::internal
