#include "server/transport/http/json_source.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "kernels/core/shape.h"

namespace opserve::http {
namespace {

// The parser keeps all that it has read since a string or a number began, in two buffers that
// double as they grow. To report an error it copies that several times more.
constexpr int64_t kBytesPerBufferedCharacter = 8;

bool IsSpace(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }
bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsOfWord(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '+' || c == '.'; }

// Says whether there were any.
template <bool (*matches)(char)>
bool SkipAll(std::string_view& text) {
  size_t count = 0;
  while (count < text.size() && matches(text[count])) ++count;
  text.remove_prefix(count);
  return count > 0;
}

bool Skip(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

// By the grammar of RFC 8259, section 6.
bool SkipNumber(std::string_view& text) {
  Skip(text, '-');
  if (!Skip(text, '0') && !SkipAll<IsDigit>(text)) return false;
  if (Skip(text, '.') && !SkipAll<IsDigit>(text)) return false;
  if (!Skip(text, 'e') && !Skip(text, 'E')) return true;
  if (!Skip(text, '-')) Skip(text, '+');
  return SkipAll<IsDigit>(text);
}

// After a failure, `text` is of no use.
bool SkipScalar(std::string_view& text) {
  const std::string_view whole = text;
  if (!SkipNumber(text)) {
    text = whole;
    constexpr std::string_view kWords[] = {"true", "false", "NaN", "Infinity", "-Infinity"};
    const auto skip = [&](std::string_view word) { return absl::ConsumePrefix(&text, word); };
    if (std::ranges::none_of(kWords, skip)) return false;
  }
  return text.empty() || !IsOfWord(text.front());
}

}  // namespace

std::string_view FirstLexeme(std::string_view text) {
  if (text.front() == '"') {
    size_t at = 1;
    while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
    return text.substr(0, at + 1);
  }
  std::string_view rest = text;
  if (!SkipAll<IsOfWord>(rest) && !SkipAll<IsSpace>(rest)) rest.remove_prefix(1);
  return text.substr(0, text.size() - rest.size());
}

std::string_view JsonSource::consumed() const {
  const size_t taken = text_.size() - rest_.size();
  return text_.substr(0, taken - std::min(taken, lexeme_.size()));
}

bool JsonSource::Charge(int64_t bytes) {
  charged_bytes_ += bytes;
  if (charged_bytes_ > kMaxParsedJsonBytes) {
    return Fail(Error(Reason::kLimitExceeded,
                      "apart from its tensors' numbers and its files, the JSON would take over the "
                      "fixed limit of {} once parsed",
                      FormatBytes(kMaxParsedJsonBytes)));
  }
  absl::Status status = account_.Charge(bytes);
  return status.ok() || Fail(std::move(status));
}

int64_t JsonSource::StopOmittingScalars() {
  omits_scalars_ = false;
  return std::exchange(omitted_scalars_, 0);
}

bool JsonSource::Next() {
  if (rest_.empty() || !status_.ok()) return false;
  const std::string_view lexeme = TakeLexeme();
  if (depth_ > kMaxJsonDepth) {
    return Fail(Error(Reason::kInvalidRequest, "the JSON is nested over the limit of {} deep",
                      kMaxJsonDepth));
  }
  if (values_ > kMaxJsonValues) {
    return Fail(Error(Reason::kLimitExceeded,
                      "the JSON has over the limit of {} values; send tensors as binary data",
                      kMaxJsonValues));
  }
  buffered_ += std::ssize(lexeme);
  if (const int64_t more = buffered_ * kBytesPerBufferedCharacter - buffer_bytes_; more > 0) {
    if (!Charge(more)) return false;
    buffer_bytes_ += more;
  }
  lexeme_ = lexeme;
  return true;
}

std::string_view JsonSource::TakeLexeme() {
  if (omits_scalars_ && IsOfWord(rest_.front()) && OmitScalars()) {
    buffered_ = 0;
    return "0";
  }
  const std::string_view lexeme = FirstLexeme(rest_);
  rest_.remove_prefix(lexeme.size());
  if (IsSpace(lexeme.front())) return " ";
  if (lexeme.front() == ':') return lexeme;
  const bool omits_string = std::exchange(omits_string_, false);
  switch (lexeme.front()) {
    case '"':
      buffered_ = 0;
      if (!omits_string) return lexeme;
      omitted_string_ = lexeme;
      return R"("")";
    case '[':
    case '{': ++depth_, ++values_; return lexeme;
    case ']':
    case '}': --depth_; return lexeme;
    case ',': ++values_; return lexeme;
    default: break;
  }
  for (const std::string_view quoted : {R"("NaN")", R"("Infinity")", R"("-Infinity")"}) {
    if (lexeme == quoted.substr(1, quoted.size() - 2)) return quoted;
  }
  return lexeme;
}

// Whatever is malformed ends the run, and is left for the parser to report.
bool JsonSource::OmitScalars() {
  int64_t count = 0;
  for (std::string_view text = rest_; SkipScalar(text);) {
    ++count;
    rest_ = text;
    SkipAll<IsSpace>(text);
    if (!Skip(text, ',')) break;
    SkipAll<IsSpace>(text);
  }
  if (count == 0) return false;
  values_ += count - 1;
  omitted_scalars_ += count - 1;
  return true;
}

bool JsonSource::Fail(absl::Status status) {
  status_ = std::move(status);
  return false;
}

}  // namespace opserve::http
