#include "server/transport/http/body.h"

#include <absl/strings/str_join.h>

#include <algorithm>

namespace opserve::http {

absl::Status Body::Append(std::string_view text, Account& account) {
  RETURN_IF_ERROR(account.Charge(std::ssize(text)));
  text_bytes_ += std::ssize(text);
  while (!text.empty()) {
    const size_t spare = std::max<size_t>(kPieceBytes, tail_.capacity()) - tail_.size();
    if (spare == 0) {
      // Pieces double, since the heap would keep the pages of many small ones once they are freed.
      const size_t capacity = 2 * tail_.size();
      EndTail();
      tail_.reserve(capacity);
      continue;
    }
    const std::string_view part = text.substr(0, spare);
    tail_ += part;
    text.remove_prefix(part.size());
  }
  return absl::OkStatus();
}

void Body::Append(std::shared_ptr<const Buffer> tensor) {
  EndTail();
  tensor_bytes_ += tensor->size();
  pieces_.emplace_back(std::move(tensor));
}

std::vector<std::string_view> Body::Pieces() const {
  std::vector<std::string_view> views;
  views.reserve(pieces_.size() + 1);
  for (const auto& piece : pieces_) {
    const auto* text = std::get_if<std::string>(&piece);
    views.push_back(text != nullptr ? std::string_view(*text) : BytesOf(*std::get<1>(piece)));
  }
  views.emplace_back(tail_);
  std::erase(views, std::string_view());
  return views;
}

std::string Body::Join() const { return absl::StrJoin(Pieces(), ""); }

void Body::EndTail() { pieces_.emplace_back(std::exchange(tail_, {})); }

}  // namespace opserve::http
