// One call of one of MindSpore's primitives, on its way into the network.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>

#include "server/import/mindir/network_writer.h"

namespace opserve::mindir_import {

// Its methods never fail. They refuse an operand that does not suit, and give something harmless.
class OpCall {
 public:
  using Attributes = std::map<std::string_view, Value>;

  // All but the arguments outlive it.
  OpCall(std::string_view op, Values arguments, const Attributes& attributes,
         const file::Attribute& result_type, NetworkWriter& writer);

  // Adds its nodes, and gives its result.
  Value Apply();

  std::string_view op() const { return op_; }
  const Values& arguments() const { return arguments_; }
  const Attributes& attributes() const { return attributes_; }
  const file::Attribute& result_type() const { return result_type_; }
  NetworkWriter& writer() const { return writer_; }

  // None if there are too few.
  Value operator[](size_t index) const;
  // None if there is no such attribute.
  Value Attribute(std::string_view name) const;
  // Later releases make arguments of many attributes.
  Value ArgumentOr(size_t index, std::string_view attribute) const;

  // Of a tensor or a number, or of the first item of a tuple.
  std::optional<DType> ResultDType() const;
  // The name of a tensor with this value.
  std::string Input(const Value& value, std::optional<DType> dtype = std::nullopt) const;
  // For an operand that must be a constant. None gives `otherwise`.
  int64_t Integer(const Value& value, int64_t otherwise = 0) const;
  // Of a tuple, or of a short vector whose length is declared.
  Values Items(const Value& value) const;
  Value Refuse(std::string_view why) const;

  // Adds one of our ops on these values. Its dtype is by default the first input's.
  Value Op(std::string_view op, const Values& inputs, Attrs attrs = {},
           std::optional<DType> dtype = std::nullopt) const;
  Value Cast(const Value& value, std::optional<DType> dtype) const;
  // Adds a call of another primitive, with the same type of result.
  Value As(std::string_view op, Values arguments, const Attributes& attributes = {}) const;

 private:
  std::string_view op_;
  Values arguments_;
  const Attributes& attributes_;
  const file::Attribute& result_type_;
  NetworkWriter& writer_;
};

bool IsKnownOp(std::string_view op);

// Gives `callee` its next arguments.
Value Bind(const Value& callee, const Values& arguments, NetworkWriter& writer);

// The ways to translate a call. A rewrite is for a primitive that is none of our ops.
using Rewrites = absl::flat_hash_map<std::string_view, Value (*)(OpCall&)>;
// Those for Python's tuples, numbers and functions.
const Rewrites& PythonRewrites();
// Those for what later releases call in place of our ops.
const Rewrites& LaterRewrites();
// Those for our ops with a computed value, such as a shape, in the place of an attribute.
const Rewrites& ComputedSizeRewrites();
// For the op of that name, which exists.
Value ApplyBySchema(OpCall& call);

}  // namespace opserve::mindir_import
