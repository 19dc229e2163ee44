// Attributes that are written as JSON.
#pragma once

#include <nlohmann/json.hpp>

#include "client/lib/bridge.h"
#include "opserve/attr.h"

namespace opserve::client::cli {

// Throws Error for null, an object, or lists that nest too deeply.
template <typename Json>
Attr AttrFromJson(const Json& value, int depth = 0) {
  constexpr int kMaxDepth = 16;
  if (value.is_boolean()) return value.template get<bool>();
  if (value.is_number()) return value.template get<double>();
  if (value.is_string()) return value.template get<std::string>();
  if (!value.is_array() || depth == kMaxDepth) {
    internal::Throw(Reason::kInvalidAttribute,
                    "it must be a number, a boolean, a word or a JSON list");
  }
  Attr::List items;
  for (const Json& item : value) items.push_back(AttrFromJson(item, depth + 1));
  return items;
}

}  // namespace opserve::client::cli
