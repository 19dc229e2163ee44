// A request's JSON as a tree, but for its bulk, which stays in the body as text. A tree takes many
// times the memory of its text.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "server/transport/http/account.h"
#include "server/transport/http/json.h"

namespace opserve::http {

enum class Bulk {
  kNone,
  kTensorData,  // The array "data" of each of the "inputs".
  kFiles,       // Each string among the "parameters" whose name starts with "file:".
};

// A value that is left as text, without its outer brackets or quotes.
struct Excerpt {
  std::string_view text;
  int64_t count = 0;  // Of an array: the values in it at any depth, other than arrays.
};

struct Document {
  Json root;
  // By their places in the tree, where each is an empty array or string. An array's text is valid.
  std::map<const Json*, Excerpt> excerpts;
};

// An empty text is an empty object. In the tree, NaN, Infinity and -Infinity are strings. `account`
// is charged for the tree, and for the messages and errors that are made from it.
absl::StatusOr<Document> ParseObject(std::string_view text, Account& account,
                                     Bulk bulk = Bulk::kNone);

// The excerpt of an ASCII string with its escapes undone, unless one is malformed.
std::optional<std::string> Unescape(std::string_view text);

}  // namespace opserve::http
