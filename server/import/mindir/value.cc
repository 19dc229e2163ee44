#include "server/import/mindir/value.h"

#include <algorithm>
#include <bit>

namespace opserve::mindir_import {

using Kind = Value::Kind;

Value::Value(Kind kind, Scalar scalar, Values items) {
  constexpr int64_t kBytesPerValue = 64, kMostBytes = INT64_MAX / 2;
  const auto* text = std::get_if<std::string>(&scalar);
  int64_t bytes = kBytesPerValue + (text != nullptr ? std::ssize(*text) : 0);
  int depth = 0;
  for (const Value& item : items) {
    bytes = std::min(bytes + item.expanded_bytes(), kMostBytes);
    depth = std::max(depth, item.depth() + 1);
  }
  contents_ = std::make_shared<const Contents>(
      Contents{kind, std::move(scalar), std::move(items), bytes, depth});
}

double Value::number() const {
  return is_whole() ? static_cast<double>(integer()) : std::get<double>(contents_->scalar);
}

bool Value::HasFormOf(const Value& other) const {
  if (kind() != other.kind() || items().size() != other.items().size()) return false;
  // NaN is itself, and -0 is not 0.
  return Is(Kind::kReal)
             ? std::bit_cast<uint64_t>(number()) == std::bit_cast<uint64_t>(other.number())
             : contents_->scalar == other.contents_->scalar;
}

std::string_view Describe(const Value& value) {
  switch (value.kind()) {
    case Kind::kNone: return "None";
    case Kind::kBoolean:
    case Kind::kInteger:
    case Kind::kReal: return "a number";
    case Kind::kText: return "a string";
    case Kind::kDType: return "a dtype";
    case Kind::kSymbol: return "a computed value";
    case Kind::kTuple: return "a tuple";
    case Kind::kClosure:
    case Kind::kChoice: return "a function";
    default: return "a value of another type";
  }
}

Value MapLeaves(const Value& value, absl::FunctionRef<Value(const Value&)> map) {
  if (!value.has_items()) return map(value);
  Values items;
  for (const Value& item : value.items()) items.push_back(MapLeaves(item, map));
  return value.WithItems(std::move(items));
}

Values LeavesOf(const Value& value) {
  Values leaves;
  MapLeaves(value, [&](const Value& leaf) { return leaves.emplace_back(leaf); });
  return leaves;
}

bool HaveSameStructure(const Value& a, const Value& b) {
  if (!a.has_items() && !b.has_items()) return true;
  return a.HasFormOf(b) && std::ranges::equal(a.items(), b.items(), HaveSameStructure);
}

std::optional<Attr> AsAttr(const Value& value) {
  switch (value.kind()) {
    case Kind::kBoolean: return Attr{value.integer() != 0};
    case Kind::kInteger:
    case Kind::kReal: return Attr{value.number()};
    case Kind::kText: return Attr{value.text()};
    case Kind::kDType: return Attr{std::string(NameOf(value.dtype()))};
    case Kind::kTuple: break;
    default: return std::nullopt;
  }
  Attr::List items;
  for (const Value& item : value.items()) {
    std::optional<Attr> attr = AsAttr(item);
    if (!attr) return std::nullopt;
    items.push_back(*std::move(attr));
  }
  return Attr{std::move(items)};
}

}  // namespace opserve::mindir_import
