#pragma once

#include <absl/status/status.h>

#include <string>

#include "kernels/core/status.h"

namespace opserve::rpc {

// Calls `add` on the items of the page that `request` asks for. `key_of` gives strings in ascending
// order, and a token is the key to go on from, so it holds when items come and go.
template <typename Request, typename Response, typename Items, typename KeyOf, typename Add>
absl::Status FillPage(const Request& request, Response& response, const Items& items, KeyOf key_of,
                      Add add) {
  if (request.page_size() < 0) {
    return Error(Reason::kInvalidRequest, "page_size is negative: {}", request.page_size());
  }
  int count = 0;
  for (const auto& item : items) {
    const std::string key(key_of(item));
    if (key < request.page_token()) continue;
    if (request.page_size() > 0 && count == request.page_size()) {
      response.set_next_page_token(key);
      break;
    }
    add(item);
    ++count;
  }
  return absl::OkStatus();
}

}  // namespace opserve::rpc
