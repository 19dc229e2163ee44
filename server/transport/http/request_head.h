// The HTTP library departs from RFC 9112 in places, and has no switches for them. So it reads each
// line of a request's head in a form that it gets right.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace opserve::http {

inline constexpr size_t kMaxHeaderLineBytes = 32 << 10;
// What such a line can grow to.
inline constexpr size_t kMaxRewrittenLineBytes = 3 * kMaxHeaderLineBytes;

// For one request.
class HeadRewriter {
 public:
  // Takes the next line, with its ending. Gives what stands in its place, which may be no text, or
  // nullopt if the line is malformed or too long.
  std::optional<std::string> Rewrite(std::string_view line);
  // Whether the empty line has come.
  bool is_done() const { return is_done_; }

 private:
  bool has_begun_ = false, is_done_ = false;
  bool is_version_1_0_ = false;
};

}  // namespace opserve::http
