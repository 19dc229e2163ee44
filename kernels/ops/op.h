// Ops: MindSpore's and ONNX's names and rules, lowered to primitives.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/ir/builder.h"
#include "kernels/ops/attributes.h"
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
};

// An op with its attributes set. Immutable.
class Op {
 public:
  virtual ~Op() = default;

  virtual const OpSignature& signature() const = 0;

  // Checks the inputs and gives the outputs' types, or none if only lowering can tell them. Sizes
  // may be kDynamic; if so, it runs again once they are known.
  virtual absl::StatusOr<Types> Infer(std::span<const TensorType> inputs) const = 0;

  // For inputs of static sizes that Infer has accepted. The same call adds the same nodes.
  virtual absl::StatusOr<Values> Lower(Lowering& lowering, std::span<const Value> inputs) const = 0;
};

struct OpDef {
  OpSignature signature;
  std::vector<AttrInfo> attributes;
  std::function<absl::StatusOr<std::unique_ptr<const Op>>(const Attrs&)> create;
  // Attributes that `create` accepts, as the op reads them: with the defaults, in one spelling.
  std::function<Attrs(const Attrs&)> resolve;
};

}  // namespace opserve
