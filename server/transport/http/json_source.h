// What the JSON parser reads of a body. The parser takes a character at a time and keeps copies of
// what it has read, so the bulk of a body, such as a tensor's numbers, is left out of its input.
#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>
#include <utility>

#include "server/transport/http/account.h"

namespace opserve::http {

inline constexpr int64_t kMaxJsonValues = int64_t{1} << 24;
inline constexpr int kMaxJsonDepth = 32;
// Of the parser's buffers and the tree together. It is the same as for a gRPC request.
inline constexpr int64_t kMaxParsedJsonBytes = int64_t{256} << 20;

// The string, word, white space or single character that `text` starts with. It is not empty.
std::string_view FirstLexeme(std::string_view text);

// It also checks the limits, charges what parsing takes, and puts quotes around NaN, Infinity and
// -Infinity, which Python writes although JSON lacks them. If it fails, the input ends early.
class JsonSource {
 public:
  // The default one is the end, and the only one that another may be compared with.
  class Iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    explicit Iterator(JsonSource* source = nullptr) : source_(source) {}

    bool operator==(const Iterator&) const { return source_->lexeme_.empty() && !source_->Next(); }
    char operator*() const { return source_->lexeme_.front(); }
    Iterator& operator++() {
      source_->lexeme_.remove_prefix(1);
      return *this;
    }

   private:
    JsonSource* source_;
  };

  JsonSource(std::string_view text, Account& account)
      : text_(text), rest_(text), account_(account) {}
  JsonSource(const JsonSource&) = delete;
  JsonSource& operator=(const JsonSource&) = delete;
  ~JsonSource() { account_.Refund(buffer_bytes_); }

  const absl::Status& status() const { return status_; }
  // The text as far as the parser has come.
  std::string_view consumed() const;

  // For what is made of the parser's events. It stays charged once the source is gone.
  bool Charge(int64_t bytes);

  // Between these two, the parser sees "0" for each run of numbers and booleans, such as "1, 2, 3".
  // The second says how many values it has missed that way.
  void StartOmittingScalars() { omits_scalars_ = true; }
  int64_t StopOmittingScalars();

  // If the next value is a string, the parser sees an empty one.
  void OmitNextString() { omits_string_ = true; }
  // That string with its quotes, once. Otherwise it is empty.
  std::string_view TakeOmittedString() { return std::exchange(omitted_string_, {}); }

 private:
  bool Next();
  std::string_view TakeLexeme();
  bool OmitScalars();
  bool Fail(absl::Status status);

  const std::string_view text_;
  std::string_view rest_;
  std::string_view lexeme_;  // What the parser reads before the rest.
  Account& account_;
  absl::Status status_;

  int depth_ = 0;
  int64_t values_ = 0;
  int64_t buffered_ = 0;  // At least what the parser keeps of the text.
  int64_t charged_bytes_ = 0;
  int64_t buffer_bytes_ = 0;  // Of those.

  bool omits_scalars_ = false, omits_string_ = false;
  int64_t omitted_scalars_ = 0;
  std::string_view omitted_string_;
};

}  // namespace opserve::http
