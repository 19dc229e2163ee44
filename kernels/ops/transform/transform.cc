#include "kernels/ops/transform/transform.h"

namespace opserve {

absl::StatusOr<CallSchema> CallSchema::Of(const Op& op, size_t input_count) {
  CallSchema schema(op);
  if (const auto* transform = dynamic_cast<const Transform*>(&op)) {
    ASSIGN_OR_RETURN(OpSchema own, transform->SchemaOfCall(input_count));
    schema.own_ = std::make_shared<const OpSchema>(std::move(own));
  }
  return schema;
}

}  // namespace opserve
