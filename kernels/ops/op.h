// Ops: MindSpore's and ONNX's names and rules, lowered to primitives.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/ir/builder.h"
#include "kernels/ops/schema.h"

namespace opserve {

// A graph in the making, and what the op that is being lowered may ask about it.
class Lowering : public Builder {
 public:
  virtual ~Lowering() = default;

  // The contents of a value that decides shapes, on the host. The op passes an error on as it is:
  // it may only mean that the run has to compute the value first.
  virtual absl::StatusOr<Tensor> Known(Value value) = 0;

  // How many outputs the caller wants of the op. 0 leaves that to the op.
  virtual size_t output_count() const = 0;

  // The name of the back end that will run the op. Empty if all its inputs are constants, since
  // that work may be done while compiling.
  virtual std::string_view backend() const = 0;

  // True in Op::Infer, which reads the outputs' types and drops the graph. Sizes may then be
  // kDynamic, and an op that would build tables from them, or combine operands whose sizes
  // it could not compare, returns any value of the right type, such as a Placeholder.
  virtual bool types_only() const { return false; }
};

// An op with its attributes set. Immutable.
class Op {
 public:
  virtual ~Op() = default;

  virtual const OpSchema& schema() const = 0;

  // For inputs that the schema accepts. Checks the op's other rules, and gives its outputs. The
  // same call adds the same nodes.
  virtual absl::StatusOr<Values> Lower(Lowering& lowering, std::span<const Value> inputs) const = 0;

  // Checks what can be checked before a run, on sizes that may be kDynamic. Gives the outputs'
  // types, or nothing if only compiling can tell them. By default they come from Lower.
  virtual absl::StatusOr<std::optional<Types>> Infer(std::span<const TensorType> inputs,
                                                     size_t output_count) const;
};

// An op's record in the registry.
struct OpDef {
  OpSchema schema;
  std::function<absl::StatusOr<std::unique_ptr<const Op>>(const Attrs&)> create;
  // Attributes that `create` accepts, as the op reads them: with the defaults, in one spelling.
  std::function<Attrs(const Attrs&)> resolve;
};

}  // namespace opserve
