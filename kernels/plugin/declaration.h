// Reads what a plugin says about a new op.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/ops/attributes.h"
#include "kernels/ops/schema.h"
#include "opserve/plugin.h"

namespace opserve::plugin {

// Names go into logs and messages, so they have only letters, digits, '_', '.' and '-'.
absl::Status CheckName(std::string_view what, const char* name);

// One of the interface's arrays.
template <typename T>
absl::StatusOr<std::span<const T>> ItemsOf(std::string_view what, const T* items, int32_t count) {
  if (count >= 0 && (items != nullptr || count == 0)) return std::span<const T>(items, count);
  return Error(Reason::kInvalidFile, "its count of {} is {}{}", what, count,
               count > 0 ? ", but they are NULL" : "");
}

// The rest of this file is for ops that have passed this.
absl::Status CheckDeclaration(const OpserveOp& op);

// Without the attributes.
OpSchema SchemaOf(const OpserveOp& op);

class DeclaredAttrs {
 public:
  explicit DeclaredAttrs(const OpserveOp& op);

  void Attrs(AttrVisitor& visitor) const;

 private:
  std::span<const OpserveAttrDef> attrs_;
  std::vector<std::optional<Attr>> defaults_;
};

}  // namespace opserve::plugin
