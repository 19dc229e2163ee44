// An op that wraps another, and so takes its inputs by that op's rules.
#pragma once

#include <memory>

#include "kernels/ops/op.h"

namespace opserve {

class Transform : public Op {
 public:
  // Which input is which may depend on how many there are, so schema() cannot tell their roles.
  virtual absl::StatusOr<OpSchema> SchemaOfCall(size_t input_count) const = 0;
};

// The schema that a call of any op must meet. It refers to the op.
class CallSchema {
 public:
  static absl::StatusOr<CallSchema> Of(const Op& op, size_t input_count);

  const OpSchema& operator*() const { return own_ ? *own_ : op_->schema(); }
  const OpSchema* operator->() const { return &**this; }

 private:
  explicit CallSchema(const Op& op) : op_(&op) {}

  const Op* op_;
  std::shared_ptr<const OpSchema> own_;
};

}  // namespace opserve
