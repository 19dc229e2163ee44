// What a name in a MindIR graph stands for while it is translated. The graph is a functional
// program, in which tuples and functions are values too. Only symbols reach the network.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/core/network_spec.h"

namespace opserve::mindir_import {

class Value;
using Values = std::vector<Value>;

// Immutable, and cheap to copy.
class Value {
 public:
  enum class Kind {
    kNone,
    kState,    // A token that orders side effects.
    kBoolean,  // These five are Python's constants.
    kInteger,
    kReal,
    kText,
    kDType,
    kSymbol,   // The tensor of the network that text() names. A computed number is a scalar.
    kTuple,    // Or a list.
    kClosure,  // The function integer(), whose first arguments are the items.
    kChoice,   // Its items are a condition, and the functions for true and for false.
    // A tail call in a loop, still to be made. The first item is the number of its function. The
    // others are closures, by rising number, of all functions that it may be.
    kJump,
    kRaised,   // No value: the node that gives text() fails.
    kForeign,  // A constant of a type that means nothing here.
    kRefused,  // The result of something that has been refused.
  };

  Value() : Value(Kind::kNone) {}
  explicit Value(Kind kind, Values items = {}) : Value(kind, {}, std::move(items)) {}

  static Value Boolean(bool value) { return {Kind::kBoolean, int64_t{value}, {}}; }
  static Value Integer(int64_t value) { return {Kind::kInteger, value, {}}; }
  static Value Real(double value) { return {Kind::kReal, value, {}}; }
  static Value Text(std::string text) { return {Kind::kText, std::move(text), {}}; }
  static Value OfDType(DType dtype) { return {Kind::kDType, dtype, {}}; }
  static Value Symbol(std::string name) { return {Kind::kSymbol, std::move(name), {}}; }
  static Value Raised(std::string name) { return {Kind::kRaised, std::move(name), {}}; }
  static Value Tuple(Values items) { return Value(Kind::kTuple, std::move(items)); }
  static Value Closure(int64_t function, Values arguments) {
    return {Kind::kClosure, function, std::move(arguments)};
  }

  Kind kind() const { return contents_->kind; }
  bool Is(Kind other) const { return kind() == other; }
  bool is_whole() const { return Is(Kind::kBoolean) || Is(Kind::kInteger); }
  bool is_number() const { return is_whole() || Is(Kind::kReal); }
  bool has_items() const { return kind() >= Kind::kTuple && kind() <= Kind::kJump; }

  // Each is only for the kinds that have it.
  int64_t integer() const { return std::get<int64_t>(contents_->scalar); }
  double number() const;
  const std::string& text() const { return std::get<std::string>(contents_->scalar); }
  DType dtype() const { return std::get<DType>(contents_->scalar); }
  const Values& items() const { return contents_->items; }

  // Items are shared, so a few nodes can make a value of any size. These bound the work on one.
  int64_t expanded_bytes() const { return contents_->expanded_bytes; }
  int depth() const { return contents_->depth; }

  // Whether the two are the same, apart from what their items are.
  bool HasFormOf(const Value& other) const;
  Value WithItems(Values items) const { return {kind(), contents_->scalar, std::move(items)}; }

 private:
  using Scalar = std::variant<int64_t, double, std::string, DType>;

  struct Contents {
    Kind kind;
    Scalar scalar;
    Values items;
    int64_t expanded_bytes;
    int depth;
  };

  Value(Kind kind, Scalar scalar, Values items);

  std::shared_ptr<const Contents> contents_;
};

// For errors: "a tuple".
std::string_view Describe(const Value& value);

// The leaves are the values that have no items, from left to right.
Value MapLeaves(const Value& value, absl::FunctionRef<Value(const Value&)> map);
Values LeavesOf(const Value& value);
// Whether they differ only in their leaves.
bool HaveSameStructure(const Value& a, const Value& b);

// Unset unless it consists of Python's constants.
std::optional<Attr> AsAttr(const Value& value);

}  // namespace opserve::mindir_import
