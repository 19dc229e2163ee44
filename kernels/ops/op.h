// Ops: MindSpore's names and rules, lowered to primitives.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/ir/builder.h"
#include "kernels/ops/attributes.h"

namespace opserve {

using Types = std::vector<TensorType>;
using Values = std::vector<Value>;

// An op with its attributes set. Immutable.
class Op {
 public:
  virtual ~Op() = default;

  // Checks the inputs and gives the outputs' types. Sizes may be kDynamic; if so, it runs again
  // once they are known.
  virtual absl::StatusOr<Types> Infer(std::span<const TensorType> inputs) const = 0;

  // For inputs of static sizes that Infer has accepted.
  virtual Values Lower(Builder& builder, std::span<const Value> inputs) const = 0;
};

struct OpSignature {
  std::string_view name;
  // "[bias]" is optional, and "x..." is one or more.
  std::vector<std::string_view> inputs;
  std::vector<DType> dtypes;  // Of the first input.
  std::string_view doc;
  // Unless this is set, all inputs must have the first one's dtype.
  bool mixes_dtypes = false;

  // Checks the number of inputs and their dtypes.
  absl::Status Check(std::span<const TensorType> types) const;
};

struct OpDef {
  OpSignature signature;
  std::vector<AttrInfo> attributes;
  std::function<absl::StatusOr<std::unique_ptr<const Op>>(const Attrs&)> create;
};

std::vector<DType> FloatDTypes();
std::vector<DType> NumberDTypes();
std::vector<DType> AnyDTypes();

}  // namespace opserve
